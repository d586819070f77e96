package builtin

import (
	"errors"
	"fmt"

	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

const imageInput = "image_raw"

// decoder is the step that turns an image file into pixels and their layout.
type decoder struct {
	pool *tensor.Pool
	gpu  *decode.GPU
	fit  decode.Fit
}

func newDecoder(pool *tensor.Pool, gpu *decode.GPU, fit decode.Fit, parameters map[string]string) (infer.Executor, error) {
	if err := checkParameters(parameters); err != nil {
		return nil, err
	}
	return &decoder{pool: pool, gpu: gpu, fit: fit}, nil
}

// readDecodeFit has a classifier's pictures decoded in full, since a request may name any small region of one.
func readDecodeFit(versionDir string) (decode.Fit, error) {
	network, err := ReadNetwork(versionDir)
	if errors.Is(err, errOtherKind) {
		_, err = ReadClassifier(versionDir)
		return decode.Fit{}, err
	}
	return network.DecodeFit(), err
}

func pictureTensors() []infer.TensorInfo {
	return []infer.TensorInfo{
		{Name: steps.Pixels, Type: tensor.Uint8, Shape: []int64{-1}},
		{Name: steps.Layout, Type: tensor.Int32, Shape: []int64{-1}},
	}
}

func (d *decoder) Describe() infer.Description {
	description := describe([]infer.TensorInfo{{Name: imageInput, Type: tensor.Bytes, Shape: []int64{1}}}, pictureTensors())
	description.Instances += d.gpu.Capacity()
	return description
}

func (d *decoder) Execute(batch []*infer.Request) []infer.Result {
	return executeEach(batch, d.execute)
}

func (d *decoder) Close() error { return nil }

func (d *decoder) execute(request *infer.Request) (infer.Tensors, error) {
	picture, err := d.gpu.Image(request.Inputs[imageInput].Elements()[0], d.pool, d.fit)
	if err != nil {
		return nil, fmt.Errorf("input %s: %w", imageInput, err)
	}
	defer picture.Release()
	return steps.PictureInputs(picture)
}
