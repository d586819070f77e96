package yolo

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

const exportAgain = "export the checkpoint with `yolo export format=onnx` and no other option, or give the .pt itself if it is a YOLOv8 or YOLO11"

var nmsArgument = regexp.MustCompile(`['"]nms['"]:\s*[Tt]rue`)

// FromONNX converts an Ultralytics ONNX export of a detector. If its head is proved to be YOLOv8's, the graph is made FP32
// and free in batch and size. Any other graph that gives [batch, 4+classes, anchors] is kept, fixed where it is fixed.
// One that picks its own boxes is treated likewise, and comes out with the same output.
func FromONNX(path string) (*Network, error) {
	model, err := graph.Read(path)
	if err != nil {
		return nil, err
	}
	network, err := FromGraph(model)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return network, nil
}

// FromGraph is FromONNX for a graph that has been read. It changes the graph, even if it fails.
func FromGraph(model *graph.Model) (*Network, error) {
	if err := checkKind(model); err != nil {
		return nil, err
	}
	size, err := prepareInput(model)
	if err != nil {
		return nil, err
	}
	names, ok := parseNames(model.Metadata["names"])
	if !ok && model.Metadata["names"] != "" {
		return nil, fmt.Errorf("its metadata \"names\", %.60q, is not a Python dict or list of class names; %s", model.Metadata["names"], exportAgain)
	}
	if picksBoxes(model, len(names)) {
		return fromPicks(model, size, names)
	}
	var network *Network
	if trunk, head, whyNot := splitHead(model, size); whyNot == nil {
		network, err = rebuild(trunk, head, size, names)
	} else {
		network, err = keep(model, size, names, whyNot)
	}
	return network.choosing(Choice(model.Metadata[choiceKey])), err
}

// rebuild gives the trunk of an export a head that is free in batch and size.
func rebuild(trunk *graph.Model, head *graph.Head, size [2]int, names map[int]string) (*Network, error) {
	stride, err := trunk.Stride()
	if err != nil {
		return nil, err
	}
	if head.Classes > maxClasses {
		return nil, fmt.Errorf("it has %d classes, over the limit of %d", head.Classes, maxClasses)
	}
	trunk.Outputs = nil
	b := graph.Extend(trunk)
	network := finish(b, head, stride, size, labelsOf(head.Classes, func(class int) string { return names[class] }))
	b.Rename(trunk.Inputs[0].Name, inputName)
	return network, nil
}

// splitHead also serves a fixed export whose input was declared free afterwards, which works only at its own size.
func splitHead(model *graph.Model, size [2]int) (*graph.Model, *graph.Head, error) {
	trunk, head, err := model.SplitHead()
	input := model.Inputs[0]
	if err == nil || !slices.Contains(input.Shape, -1) {
		return trunk, head, err
	}
	input.Shape = []int64{max(input.Shape[0], 1), 3, int64(size[0]), int64(size[1])}
	fixed := *model
	fixed.Inputs = []graph.Value{input}
	return fixed.SplitHead()
}

// checkKind refuses what is plainly no detector that Gantry runs, by its metadata or, for want of that, its form.
func checkKind(model *graph.Model) error {
	has := func(op string) bool { return hasOperator(model, op) }
	task, outputs := model.Metadata["task"], model.Outputs
	switch {
	case task != "" && task != "detect":
		return wrongTask(task)
	case tasks[model.Metadata["head"]] != "":
		return wrongTask(tasks[model.Metadata["head"]])
	case model.Metadata["kpt_shape"] != "":
		return wrongTask("pose")
	case hasMaskPrototypes(model):
		return wrongTask("segment")
	case has("NonMaxSuppression") || has("EfficientNMS_TRT") || nmsArgument.MatchString(model.Metadata["args"]):
		return errors.New("exported with nms=True, and Gantry runs NMS itself; " + exportAgain)
	case model.Metadata["head"] == "RTDETRDecoder" || has("TopK") && has("GridSample"): // its boxes are fractions of the picture
		return errRTDETR
	case len(model.Inputs) != 1 || len(outputs) != 1:
		return fmt.Errorf("it has %d inputs and %d outputs, and a YOLO detector has one of each; %s", len(model.Inputs), len(outputs), exportAgain)
	case len(model.Inputs[0].Shape) == 4 && len(outputs[0].Shape) == 2:
		return wrongTask("classify")
	}
	return nil
}

// prepareInput makes the graph take RGB, and returns the height and width that it was exported for.
func prepareInput(model *graph.Model) ([2]int, error) {
	input := model.Inputs[0]
	if len(input.Shape) != 4 || !slices.Contains([]int64{-1, 1, 3}, input.Shape[1]) || input.Type != tensor.FP32 && input.Type != tensor.FP16 {
		return [2]int{}, fmt.Errorf("its input is %s %v, not FP32 or FP16 [batch, 3, height, width]; %s", input.Type, input.Shape, exportAgain)
	}
	size, err := heightAndWidth(parseSizes(model.Metadata["imgsz"]))
	if err != nil {
		return size, err
	}
	sides := []int64{int64(size[0]), int64(size[1])}
	for i, side := range input.Shape[2:] {
		if side >= 0 {
			sides[i] = side
		}
	}
	if input.Type != tensor.FP32 || input.Shape[1] == 1 {
		adaptInput(model)
	}
	model.Inputs[0].Shape[1] = 3
	return heightAndWidth(sides)
}

// adaptInput puts the steps from FP32 RGB to the FP16 or grey that a graph takes in front of it.
func adaptInput(model *graph.Model) {
	original, nodes := model.Inputs[0], model.Nodes
	b := graph.Extend(model)
	rgb := b.Name("rgb")
	model.Nodes = nil
	model.Inputs[0].Name, model.Inputs[0].Type = rgb, tensor.FP32
	x := rgb
	if original.Shape[1] == 1 {
		x = b.Op("Conv", graph.Attributes{"kernel_shape": []int{1, 1}}, x, b.Floats([]int64{1, 3, 1, 1}, grayWeights))
	}
	model.Nodes = append(model.Nodes, &graph.Node{
		Op: "Cast", Inputs: []string{x}, Outputs: []string{original.Name}, Attributes: graph.Attributes{"to": graph.TypeCode(original.Type)},
	})
	model.Nodes = append(model.Nodes, nodes...)
}

// keep takes a graph as it is. whyNot is why its head could not be replaced.
func keep(model *graph.Model, size [2]int, names map[int]string, whyNot error) (*Network, error) {
	input, output := model.Inputs[0], model.Outputs[0]
	classes, err := classesOf(output, len(names))
	if err != nil {
		return nil, fmt.Errorf("%w (%w); %s", err, whyNot, exportAgain)
	}
	if input.Shape[0] != -1 && input.Shape[0] != 1 {
		return nil, fmt.Errorf("its batch is fixed at %d and cannot be freed (%w); export it with batch=1 or dynamic=True", input.Shape[0], whyNot)
	}
	network := &Network{
		Graph: model, Labels: labelsOf(classes, func(class int) string { return names[class] }),
		Height: size[0], Width: size[1], FreeBatch: input.Shape[0] == -1,
	}
	if input.Shape[2] == -1 && input.Shape[3] == -1 {
		network.Stride = minStride
		if stride := parseSizes(model.Metadata["stride"]); len(stride) > 0 {
			network.Stride = int(min(max(slices.Max(stride), minStride), maxStride))
		}
		network.Height, network.Width = roundUp(size[0], network.Stride), roundUp(size[1], network.Stride)
	}

	b := graph.Extend(model)
	result := output.Name
	if output.Type != tensor.FP32 {
		result = b.Op("Cast", graph.Attributes{"to": graph.TypeCode(tensor.FP32)}, result)
	}
	model.Outputs = nil
	b.Output(graph.Value{
		Name: outputName, Type: tensor.FP32, FreeNames: []string{input.FreeNames[0], "", "anchors"},
		Shape: []int64{input.Shape[0], int64(4 + classes), output.Shape[2]},
	}, result)
	b.Rename(model.Inputs[0].Name, inputName)
	return network, nil
}

// classesOf reads the number of classes off an output of [batch, 4+classes, anchors]. named is 0 if the export has no names.
func classesOf(output graph.Value, named int) (int, error) {
	fault := fmt.Sprintf("its output is %s %v, not [batch, 4+classes, anchors]", output.Type, output.Shape)
	if len(output.Shape) != 3 || output.Type != tensor.FP32 && output.Type != tensor.FP16 {
		return 0, errors.New(fault)
	}
	rows, anchors := output.Shape[1], output.Shape[2]
	switch {
	case named > 0 && (rows == -1 || rows == int64(4+named)):
		return named, nil
	case named > 0:
		return 0, fmt.Errorf("%s for the %d classes that it names", fault, named)
	case rows <= 4 || rows > 4+maxClasses || anchors != -1 && anchors < rows: // YOLOv5's own exports have the axes swapped
		return 0, errors.New(fault)
	}
	return int(rows - 4), nil
}
