package engines

import (
	"bytes"
	"context"
	"image"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// The input that a 16:9 camera gives, for a network that leaves the size free, and that camera's picture.
const (
	usualWidth, usualHeight   = 640, 384
	cameraWidth, cameraHeight = 1280, 720
)

// trial is the seeded picture in the forms that a network takes, and the steps that would surround that network.
type trial struct {
	width, height int
	inputName     string
	// inputs are the network's own. For one that takes no picture they are made up, and nothing else is set.
	inputs infer.Tensors

	// The rest is only for a network with a detector's signature.
	letterbox, nms infer.Executor
	// Both are inputs of the letterbox step: exact comes out as that input, and camera is a JPEG that needs scaling.
	exact, camera infer.Tensors
}

func newTrial(ctx context.Context, pool *tensor.Pool, model infer.Description) (*trial, error) {
	if len(model.Inputs) != 1 || model.Inputs[0].Type != tensor.FP32 || len(model.Inputs[0].Shape) != 4 {
		inputs, err := madeUpInputs(pool, model.Inputs)
		if err != nil {
			return nil, err
		}
		return &trial{inputs: inputs}, nil
	}
	shape := []int64{1, 3, usualHeight, usualWidth}
	for axis, size := range model.Inputs[0].Shape {
		if size > 0 {
			shape[axis] = size
		}
	}
	t := &trial{height: int(shape[2]), width: int(shape[3]), inputName: model.Inputs[0].Name}
	images, err := tensor.New(pool, tensor.FP32, shape...)
	if err != nil {
		return nil, err
	}
	t.inputs = infer.Tensors{t.inputName: images}
	picture, area := scene(t.width, t.height), t.width*t.height
	for i, values := 0, tensor.Values[float32](images); i < len(values); i++ {
		values[i] = float32(picture.Pix[4*(i%area)+i/area%3]) / 255
	}
	if outputs := model.Outputs; shape[0] == 1 && shape[1] == 3 && len(outputs) == 1 && isPredictions(outputs[0].Type, outputs[0].Shape) {
		if err := t.surround(ctx, pool, picture); err != nil {
			t.close()
			return nil, err
		}
	}
	return t, nil
}

// isPredictions reports whether a tensor can be [batch, 4 + classes, anchors].
func isPredictions(dataType tensor.DataType, shape []int64) bool {
	return dataType == tensor.FP32 && len(shape) == 3 && shape[1] > boxRows
}

func (t *trial) surround(ctx context.Context, pool *tensor.Pool, picture image.Image) error {
	dir, err := os.MkdirTemp("", "gantry-trial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	settings := builtin.Network{Format: 1, Width: t.width, Height: t.height, Fit: builtin.FitLetterbox, Suppress: true}
	if err := writeJSON(filepath.Join(dir, builtin.NetworkFile), settings); err != nil {
		return err
	}
	var decoder infer.Executor // built-in steps hold nothing to close
	for name, step := range map[string]*infer.Executor{"decode": &decoder, "letterbox": &t.letterbox, "nms": &t.nms} {
		if *step, err = builtin.New(pool, nil).Load(ctx, infer.Spec{Dir: dir, Parameters: map[string]string{"step": name}}); err != nil {
			return err
		}
	}
	var exact, camera bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&exact, picture); err != nil {
		return err
	}
	if err := jpeg.Encode(&camera, scene(cameraWidth, cameraHeight), nil); err != nil {
		return err
	}
	if t.exact, err = decodeFile(decoder, exact.Bytes()); err != nil {
		return err
	}
	t.camera, err = decodeFile(decoder, camera.Bytes())
	return err
}

func decodeFile(decoder infer.Executor, data []byte) (infer.Tensors, error) {
	file := tensor.FromElements(data)
	defer file.Release()
	return call(decoder, &infer.Request{Inputs: infer.Tensors{"image_raw": file}})
}

func call(executor infer.Executor, request *infer.Request) (infer.Tensors, error) {
	result := executor.Execute([]*infer.Request{request})[0]
	return result.Outputs, result.Err
}

// direct is a call of the network itself.
func (t *trial) direct() *infer.Request {
	return &infer.Request{Inputs: t.inputs}
}

// fuse returns nil if the engine leaves letterbox and NMS to the CPU.
func (t *trial) fuse(executor infer.Executor) infer.Fusion {
	if fuser, ok := executor.(infer.Fuser); ok && t.nms != nil {
		return fuser.Fuse(t.letterbox, t.nms)
	}
	return nil
}

// close takes a nil trial too.
func (t *trial) close() {
	if t != nil {
		t.inputs.Release()
		t.exact.Release()
		t.camera.Release()
	}
}
