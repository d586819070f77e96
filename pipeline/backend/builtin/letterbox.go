package builtin

import (
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const imagesOutput = "images"

// letterbox is the step that turns a picture into the network's input.
type letterbox struct {
	pool    *tensor.Pool
	network Network
}

var _ steps.Letterboxer = (*letterbox)(nil)

func newLetterbox(pool *tensor.Pool, network Network, parameters map[string]string) (infer.Executor, error) {
	if err := checkParameters(parameters); err != nil {
		return nil, err
	}
	return &letterbox{pool: pool, network: network}, nil
}

func geometryTensor() infer.TensorInfo {
	return infer.TensorInfo{Name: steps.GeometryName, Type: tensor.Int32, Shape: []int64{8}}
}

func (l *letterbox) Describe() infer.Description {
	images := infer.TensorInfo{Name: imagesOutput, Type: tensor.FP32, Shape: []int64{1, 3, -1, -1}}
	return describe(pictureTensors(), []infer.TensorInfo{images, geometryTensor()})
}

func (l *letterbox) Execute(batch []*infer.Request) []infer.Result {
	return executeEach(batch, l.execute)
}

func (l *letterbox) Close() error { return nil }

func (l *letterbox) Bilinear() bool { return l.network.Fit == FitLetterbox }

func (l *letterbox) Place(request *infer.Request) (vision.Layout, steps.Geometry, error) {
	picture, err := steps.Picture(request.Inputs)
	if err != nil {
		return vision.Layout{}, steps.Geometry{}, err
	}
	return picture.Layout, l.network.place(picture.SourceWidth, picture.SourceHeight), nil
}

func (l *letterbox) execute(request *infer.Request) (infer.Tensors, error) {
	layout, g, err := l.Place(request)
	if err != nil {
		return nil, err
	}
	if err := request.Inputs[steps.Pixels].Fetch(); err != nil {
		return nil, err
	}
	images, err := tensor.New(l.pool, tensor.FP32, 1, 3, int64(g.InputHeight), int64(g.InputWidth))
	if err != nil {
		return nil, err
	}
	picture := &vision.Picture{Layout: layout, Pixels: request.Inputs[steps.Pixels]}
	if l.Bilinear() {
		drawPadded(tensor.Values[float32](images), picture, g)
	} else {
		drawAntialiased(tensor.Values[float32](images), picture, g.Width, g.Height)
	}
	geometry, err := g.Tensor()
	if err != nil {
		images.Release()
		return nil, err
	}
	return infer.Tensors{imagesOutput: images, steps.GeometryName: geometry}, nil
}

// drawPadded writes each value of the input once: the picture where it lies, and grey around it.
func drawPadded(input []float32, picture *vision.Picture, g steps.Geometry) {
	sampler := picture.Sampler(g.Width, g.Height)
	for y := range g.InputHeight {
		inside := y >= g.Top && y < g.Top+g.Height
		var rows [3][]float32
		for channel := range rows {
			row := input[(channel*g.InputHeight+y)*g.InputWidth:][:g.InputWidth]
			if !inside {
				pad(row)
				continue
			}
			pad(row[:g.Left])
			pad(row[g.Left+g.Width:])
			rows[channel] = row[g.Left : g.Left+g.Width]
		}
		if inside {
			sampler.Row(y-g.Top, rows[0], rows[1], rows[2])
		}
	}
}

func pad(values []float32) {
	for i := range values {
		values[i] = steps.PadValue / 255.0
	}
}
