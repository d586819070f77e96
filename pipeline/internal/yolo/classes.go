package yolo

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gantry/pipeline/internal/checkpoint"
)

var (
	lossClasses = []string{"v8DetectionLoss", "BboxLoss", "DFLoss"}

	// allowed lists, by module, the classes that a YOLOv8 or YOLO11 detection checkpoint may name besides those of plain data.
	allowed = map[string][]string{
		"ultralytics.nn.tasks":         {"DetectionModel"},
		"ultralytics.nn.modules.conv":  {"Conv", "DWConv", "Concat"},
		"ultralytics.nn.modules.block": {"C2f", "C2", "Bottleneck", "SPPF", "DFL", "C3k2", "C3k", "C2PSA", "PSABlock", "Attention"},
		"ultralytics.nn.modules.head":  {"Detect"},
		// One module held all three in the first releases.
		"ultralytics.nn.modules": {"Conv", "DWConv", "Concat", "C2f", "C2", "Bottleneck", "SPPF", "DFL", "Detect"},

		"torch.nn.modules.activation": {"SiLU", "ReLU", "LeakyReLU", "Hardswish"},
		"torch.nn.modules.batchnorm":  {"BatchNorm2d", "SyncBatchNorm"},
		"torch.nn.modules.container":  {"Sequential", "ModuleList"},
		"torch.nn.modules.conv":       {"Conv2d"},
		"torch.nn.modules.linear":     {"Identity"},
		"torch.nn.modules.pooling":    {"MaxPool2d"},
		"torch.nn.modules.upsampling": {"Upsample"},

		// Left over from training, and not read.
		"torch.nn.modules.loss":            {"BCEWithLogitsLoss"},
		"ultralytics.utils":                {"IterableSimpleNamespace"},
		"ultralytics.utils.loss":           lossClasses,
		"ultralytics.utils.tal":            {"TaskAlignedAssigner"},
		"ultralytics.yolo.utils":           {"IterableSimpleNamespace"},
		"ultralytics.yolo.utils.loss":      lossClasses,
		"ultralytics.yolo.utils.tal":       {"TaskAlignedAssigner"},
		"ultralytics.yolo.v8.detect.train": {"Loss"},
	}

	// tasks and families say what an Ultralytics class that is not allowed gives away.
	tasks = map[string]string{
		"SegmentationModel": "segment", "Segment": "segment", "Proto": "segment",
		"PoseModel": "pose", "Pose": "pose",
		"OBBModel": "obb", "OBB": "obb",
		"ClassificationModel": "classify", "Classify": "classify",
	}
	families = map[string]string{
		"C3": "YOLOv5", "SPP": "YOLOv3", "RepNCSPELAN4": "YOLOv9", "ELAN1": "YOLOv9", "Silence": "YOLOv9",
		"YOLOv10DetectionModel": "YOLOv10", "SCDown": "YOLOv10", "v10Detect": "YOLOv10",
		"E2ELoss": "YOLO26", "A2C2f": "YOLO12",
		"GhostConv": "YOLOv8-Ghost", "C3Ghost": "YOLOv8-Ghost", "WorldModel": "YOLO-World", "YOLOEModel": "YOLOE",
	}
)

var errRTDETR = errors.New("an RT-DETR model, which Gantry does not run; train a YOLOv8 or YOLO11 detector")

func otherFamily(family string) string {
	return "a " + family + " model, and only YOLOv8 and YOLO11 checkpoints are read; export it with `yolo export format=onnx` and give that file"
}

func allow(class checkpoint.Class) error {
	module, name := class.Module(), class.Name()
	if slices.Contains(allowed[module], name) {
		return nil
	}
	ultralytics := strings.HasPrefix(module, "ultralytics.")
	var reason string
	switch {
	case ultralytics && tasks[name] != "":
		reason = wrongTask(tasks[name]).Error()
	case ultralytics && families[name] != "":
		reason = otherFamily(families[name])
	case ultralytics && strings.HasPrefix(name, "RTDETR"):
		reason = errRTDETR.Error()
	case ultralytics && name == "YOLO":
		reason = "a YOLO object saved with torch.save; save it with its own save method, or give best.pt"
	case ultralytics && name == "DistillationModel":
		reason = "a distillation run that has not ended; give the best.pt that it writes at its end"
	case module == "models.yolo" || module == "models.common":
		reason = "a model from the YOLOv5 or YOLOv7 repository, which Gantry does not run; train a YOLOv8 or YOLO11 detector"
	default:
		reason = "not a stock YOLOv8 or YOLO11 detection checkpoint; if you trust the file, export it with `yolo export format=onnx` and give that"
	}
	return fmt.Errorf("refused class %q: %s", class, reason)
}
