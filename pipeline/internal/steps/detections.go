package steps

import (
	"fmt"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// Detections copies the outputs of the NMS step, which it borrows. The result is never nil, and has no labels.
func Detections(outputs infer.Tensors) ([]vision.Detection, error) {
	boxes, err := output[float32](outputs, Boxes, tensor.FP32)
	if err != nil {
		return nil, err
	}
	scores, err := output[float32](outputs, Scores, tensor.FP32)
	if err != nil {
		return nil, err
	}
	classes, err := output[int32](outputs, ClassIDs, tensor.Int32)
	if err != nil {
		return nil, err
	}
	if len(boxes) != 4*len(scores) || len(classes) != len(scores) {
		return nil, fmt.Errorf("outputs disagree: %s is %v, %s is %v and %s is %v",
			Boxes, outputs[Boxes].Shape, Scores, outputs[Scores].Shape, ClassIDs, outputs[ClassIDs].Shape)
	}
	detections := make([]vision.Detection, len(scores))
	for i := range detections {
		detections[i] = vision.Detection{ClassID: int(classes[i]), Score: scores[i], Box: [4]float32(boxes[4*i:])}
	}
	return detections, nil
}

func output[T float32 | int32](outputs infer.Tensors, name string, want tensor.DataType) ([]T, error) {
	t := outputs[name]
	if t == nil || t.Type != want {
		return nil, fmt.Errorf("a detector needs the output %s, of type %s", name, want)
	}
	return tensor.Values[T](t), nil
}

// DetectionOutputs is the reverse of Detections. The caller owns the result.
func DetectionOutputs(pool *tensor.Pool, detections []vision.Detection) (infer.Tensors, error) {
	count := int64(len(detections))
	outputs := make(infer.Tensors, 3)
	for _, info := range []infer.TensorInfo{
		{Name: Boxes, Type: tensor.FP32, Shape: []int64{count, 4}},
		{Name: Scores, Type: tensor.FP32, Shape: []int64{count}},
		{Name: ClassIDs, Type: tensor.Int32, Shape: []int64{count}},
	} {
		t, err := tensor.New(pool, info.Type, info.Shape...)
		if err != nil {
			outputs.Release()
			return nil, err
		}
		outputs[info.Name] = t
	}
	boxes, scores := tensor.Values[float32](outputs[Boxes]), tensor.Values[float32](outputs[Scores])
	classes := tensor.Values[int32](outputs[ClassIDs])
	for i, d := range detections {
		copy(boxes[4*i:], d.Box[:])
		scores[i], classes[i] = d.Score, int32(d.ClassID)
	}
	return outputs, nil
}
