package builtin

import (
	"image"
	"math"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// preprocessor is the step that turns a picture into a classifier's input, as torchvision does with a Pillow image.
type preprocessor struct {
	pool       *tensor.Pool
	classifier Classifier
	kernel     kernel
	// values has the input for each level of each channel.
	values [3][256]float32
}

func newPreprocessor(pool *tensor.Pool, spec infer.Spec) (infer.Executor, error) {
	if err := checkParameters(spec.Parameters); err != nil {
		return nil, err
	}
	classifier, err := ReadClassifier(spec.Dir)
	if err != nil {
		return nil, err
	}
	p := &preprocessor{pool: pool, classifier: classifier, kernel: triangle()}
	if classifier.Filter == FilterBicubic {
		p.kernel = cubic()
	}
	for channel := range p.values {
		for level := range p.values[channel] {
			p.values[channel][level] = (float32(level)/255 - float32(classifier.Mean[channel])) / float32(classifier.Std[channel])
		}
	}
	return p, nil
}

// Describe leaves the sizes free, so that one config.pbtxt serves every version.
func (p *preprocessor) Describe() infer.Description {
	return describe(pictureTensors(), []infer.TensorInfo{{Name: imagesOutput, Type: tensor.FP32, Shape: []int64{1, -1, -1, -1}}})
}

func (p *preprocessor) Execute(batch []*infer.Request) []infer.Result {
	return executeEach(batch, p.execute)
}

func (p *preprocessor) Close() error { return nil }

func (p *preprocessor) execute(request *infer.Request) (infer.Tensors, error) {
	picture, err := steps.Picture(request.Inputs)
	if err != nil {
		return nil, err
	}
	width, height := picture.Upright()
	region, err := regionOf(request, width, height)
	if err != nil {
		return nil, err
	}
	if err := picture.Pixels.Fetch(); err != nil {
		return nil, err
	}
	shape := []int64{1, 3, int64(p.classifier.Height), int64(p.classifier.Width)}
	if p.classifier.Order == OrderNHWC {
		shape = []int64{1, shape[2], shape[3], 3}
	}
	images, err := tensor.New(p.pool, tensor.FP32, shape...)
	if err != nil {
		return nil, err
	}
	p.draw(tensor.Values[float32](images), picture, region)
	return infer.Tensors{imagesOutput: images}, nil
}

// draw computes only what the crop keeps: a thin region would be millions of pixels long once resized.
func (p *preprocessor) draw(input []float32, picture *vision.Picture, region image.Rectangle) {
	c := &p.classifier
	centred := func(from, to, count int) filter {
		first := int(math.RoundToEven(float64(to-count) / 2)) // as Python rounds
		return newFilter(p.kernel, stretch{from, to, first, count}, pillowWeight)
	}
	width, height := c.resized(region.Dx(), region.Dy())
	perChannel, perPixel := c.Width*c.Height, 1
	if c.Order == OrderNHWC {
		perChannel, perPixel = 1, 3
	}
	across, down := centred(region.Dx(), width, c.Width), centred(region.Dy(), height, c.Height)
	resize(picture, region.Min, across, down, func(y, channel int, levels []int32) {
		out, values := input[channel*perChannel+y*c.Width*perPixel:], &p.values[channel]
		for x, level := range levels {
			out[x*perPixel] = values[uint8(level)]
		}
	})
}
