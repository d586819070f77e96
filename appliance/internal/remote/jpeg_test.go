package remote

import (
	"bytes"
	"errors"
	"image/jpeg"
	"slices"
	"testing"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func filled[T float32 | int32](t *testing.T, kind tensor.DataType, values []T, shape ...int64) *tensor.Tensor {
	buffer := tensor.Wrap(make([]byte, 4*len(values)))
	made, err := tensor.View(buffer, kind, shape...)
	if err != nil {
		t.Fatal(err)
	}
	copy(tensor.Values[T](made), values)
	return made
}

// The batch is a red picture, in which the server finds one box, and a blue one, in which it finds none.
func TestAServersBoxesBecomePredictions(t *testing.T) {
	request := &infer.Request{Inputs: infer.Tensors{"images": filled(t, tensor.FP32, []float32{1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1}, 2, 3, 1, 2)}}
	detect := func(anchors int64, class int32) (infer.Tensors, error) {
		network := infer.Description{Inputs: []infer.TensorInfo{{Name: "images"}}, Outputs: []infer.TensorInfo{{Name: "out", Shape: []int64{-1, 6, anchors}}}}
		return detectByJPEG(request, network, func(sent *infer.Request) (infer.Tensors, error) {
			picture, err := jpeg.Decode(bytes.NewReader(sent.Inputs[imageInput].Elements()[0]))
			if err != nil {
				return nil, err
			}
			red, _, _, _ := picture.At(1, 0).RGBA()
			n := int64(red / 0xf000)
			return infer.Tensors{
				"boxes":  filled(t, tensor.FP32, []float32{10, 20, 30, 60}[:4*n], n, 4),
				"scores": filled(t, tensor.FP32, []float32{0.5}[:n], n), "class_ids": filled(t, tensor.Int32, []int32{class}[:n], n),
			}, nil
		})
	}
	for anchors, first := range map[int64][]float32{-1: {20, 40, 20, 40, 0, 0.5}, 2: {20, 0, 40, 0, 20, 0, 40, 0, 0, 0, 0.5, 0}} {
		outputs, err := detect(anchors, 1)
		if err != nil {
			t.Fatal(err)
		}
		if got := tensor.Values[float32](outputs["out"]); !slices.Equal(got, append(first, make([]float32, len(first))...)) {
			t.Errorf("with %d anchors: %v", anchors, got)
		}
	}
	if _, err := detect(-1, 2); !errors.Is(err, v2client.ErrMalformed) {
		t.Errorf("a class that the model lacks gave %v", err)
	}
}
