package yolo

import "gantry/pipeline/internal/graph"

// IsExport reports whether a graph is Ultralytics' and no classifier, so that it is a detector or else a mistake.
func IsExport(model *graph.Model) bool {
	if IsClassifier(model) {
		return false
	}
	_, hasStride := model.Metadata["stride"]
	task := model.Metadata["task"]
	return task == "detect" || task == "segment" || task == "pose" || task == "obb" || hasStride && model.Metadata["names"] != "" ||
		tasks[model.Metadata["head"]] != "" || model.Metadata["kpt_shape"] != "" || hasMaskPrototypes(model)
}

// IsClassifier reports whether a graph is an export of one of Ultralytics' -cls models.
func IsClassifier(model *graph.Model) bool {
	return model.Metadata["task"] == "classify" || tasks[model.Metadata["head"]] == "classify"
}

// hasMaskPrototypes recognises a segmentation model with no metadata: a picture in, detections and prototypes out.
func hasMaskPrototypes(model *graph.Model) bool {
	inputs, outputs := model.Inputs, model.Outputs
	return len(inputs) == 1 && len(inputs[0].Shape) == 4 && len(outputs) == 2 && len(outputs[0].Shape) == 3 && len(outputs[1].Shape) == 4
}

// Labels reads a Python dict or list, as in the metadata "names". It returns nil unless that has every class from 0 up.
func Labels(literal string) []string {
	names, _ := parseNames(literal)
	for class := range max(len(names), 1) {
		if _, ok := names[class]; !ok {
			return nil
		}
	}
	return labelsOf(len(names), func(class int) string { return names[class] })
}

// ExportSize returns the picture size in a graph's metadata, or zeros.
func ExportSize(model *graph.Model) (width, height int) {
	sizes := parseSizes(model.Metadata["imgsz"])
	size, err := heightAndWidth(sizes)
	if err != nil || len(sizes) == 0 {
		return 0, 0
	}
	return size[1], size[0]
}
