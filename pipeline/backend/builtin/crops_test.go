package builtin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// loadCrops has a classifier that answers with the region it was given, or as answer changes that.
func loadCrops(t *testing.T, parameters map[string]string, answer func(infer.Tensors) error) (infer.Executor, error) {
	parameters["step"] = "crops"
	return New(tensor.NewPool(nil), nil).Load(t.Context(), infer.Spec{
		Parameters: parameters,
		Call: func(_ context.Context, name string, _ int64, request *infer.Request) (infer.Tensors, error) {
			outputs := infer.Tensors{
				"label":      tensor.FromElements(fmt.Append(nil, name, " ", request.Parameters["region"])),
				"confidence": tensorOf(t, tensor.FP32, []float32{0.5}), "class_id": tensorOf(t, tensor.Int32, []int32{4}),
			}
			return outputs, answer(outputs)
		},
	})
}

func cropsRequest(t *testing.T, classes []int32, boxes ...float32) *infer.Request {
	return &infer.Request{Inputs: infer.Tensors{
		"pixels": tensorOf(t, tensor.Uint8, make([]uint8, 8)), // grey, and decoded at half its size
		"layout": tensorOf(t, tensor.Int32, []int32{4, 2, 8, 4, 1, 0, 0, 4, 1, 1, 1, 0, 4, 1, 1, 1, 0, 4, 1, 1, 1}),
		"boxes":  tensorOf(t, tensor.FP32, boxes, int64(len(boxes)/4), 4), "class_ids": tensorOf(t, tensor.Int32, classes),
	}}
}

func TestCropsAnswersForEveryBoxInOrder(t *testing.T) {
	step, err := loadCrops(t, map[string]string{"classifier": "parts", "only_class_ids": "2, 7"}, func(infer.Tensors) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	outputs := run(t, step, cropsRequest(t, []int32{2, 3, 7, 7}, 2, 1, 4, 4, 0, 0, 8, 4, 8, 0, 9, 4, -5, -5, 99, 2))
	got := fmt.Sprintf("%q %v %v", outputs["crop_labels"].Elements(),
		tensor.Values[float32](outputs["crop_confidences"]), tensor.Values[int32](outputs["crop_class_ids"]))
	if want := `["parts_pipeline 0.25,0.25,0.5,1" "" "" "parts_pipeline 0,0,1,0.5"] [0.5 0 0 0.5] [4 -1 -1 4]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	refuses(t, step, cropsRequest(t, []int32{2, 2}, 0, 0, 1, 1), "1 boxes and 2 class ids")
	refuses(t, step, cropsRequest(t, []int32{2}, 0, 0, 1, float32(math.NaN())), "boxes of numbers")
}

func TestCropsNamesWhatIsWrong(t *testing.T) {
	for want, c := range map[string]struct {
		parameters map[string]string
		answer     func(infer.Tensors) error
	}{
		`classifier is ""`:           {map[string]string{}, nil},
		"with no version":            {map[string]string{"classifier": "a:2"}, nil},
		`only_class_ids is "car"`:    {map[string]string{"classifier": "a", "only_class_ids": "car"}, nil},
		"classifier a_pipeline: bad": {map[string]string{"classifier": "a"}, func(infer.Tensors) error { return errors.New("bad") }},
		"is no classifier":           {map[string]string{"classifier": "a"}, func(outputs infer.Tensors) error { delete(outputs, "label"); return nil }},
	} {
		step, err := loadCrops(t, c.parameters, c.answer)
		if err == nil {
			err = step.Execute([]*infer.Request{cropsRequest(t, []int32{0}, 0, 0, 1, 1)})[0].Err
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
