package builtin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

const (
	classifierParameter  = "classifier"
	onlyClassesParameter = "only_class_ids"

	cropLabelsOutput      = "crop_labels"
	cropConfidencesOutput = "crop_confidences"
	cropClassIDsOutput    = "crop_class_ids"

	// cropsAtOnce lets a GPU batch one picture's crops, and bounds the memory of their inputs.
	cropsAtOnce = 16
)

// crops is the step that has a classifier name what is in each box. An ensemble cannot loop, so it calls that model itself.
type crops struct {
	pool     *tensor.Pool
	ensemble string
	call     func(ctx context.Context, name string, version int64, request *infer.Request) (infer.Tensors, error)
	// only has the detector's classes whose boxes are classified, or is nil for all.
	only []int32
}

// verdict is a classifier's answer for one box.
type verdict struct {
	label      []byte
	confidence float32
	class      int32
}

func newCrops(pool *tensor.Pool, spec infer.Spec) (infer.Executor, error) {
	if err := checkParameters(spec.Parameters, classifierParameter, onlyClassesParameter); err != nil {
		return nil, err
	}
	name := strings.TrimSuffix(strings.TrimSpace(spec.Parameters[classifierParameter]), "_pipeline")
	if name == "" || strings.Contains(name, ":") {
		return nil, fmt.Errorf("parameter %s is %q, must be a classifier's name in this repository, with no version", classifierParameter, name)
	}
	if spec.Call == nil {
		return nil, errors.New("the crops step works only in a repository")
	}
	c := &crops{pool: pool, ensemble: name + "_pipeline", call: spec.Call}
	if list, given := spec.Parameters[onlyClassesParameter]; given {
		for field := range strings.SplitSeq(list, ",") {
			class, err := strconv.ParseUint(strings.TrimSpace(field), 10, 31)
			if err != nil {
				return nil, fmt.Errorf(`parameter %s is %.60q, must be the detector's class ids, as in "2,7"`, onlyClassesParameter, list)
			}
			c.only = append(c.only, int32(class))
		}
	}
	return c, nil
}

func (c *crops) Describe() infer.Description {
	return describe(append(pictureTensors(),
		infer.TensorInfo{Name: steps.Boxes, Type: tensor.FP32, Shape: []int64{-1, 4}},
		infer.TensorInfo{Name: steps.ClassIDs, Type: tensor.Int32, Shape: []int64{-1}},
	), []infer.TensorInfo{
		{Name: cropLabelsOutput, Type: tensor.Bytes, Shape: []int64{-1}},
		{Name: cropConfidencesOutput, Type: tensor.FP32, Shape: []int64{-1}},
		{Name: cropClassIDsOutput, Type: tensor.Int32, Shape: []int64{-1}},
	})
}

func (c *crops) Execute(batch []*infer.Request) []infer.Result { return executeEach(batch, c.execute) }

func (c *crops) Close() error { return nil }

func (c *crops) execute(request *infer.Request) (infer.Tensors, error) {
	picture, err := steps.Picture(request.Inputs)
	if err != nil {
		return nil, err
	}
	// The calls share the pixels, so they are brought from a GPU once, here.
	if err := errors.Join(picture.Pixels.Fetch(), request.Inputs[steps.Boxes].Fetch(), request.Inputs[steps.ClassIDs].Fetch()); err != nil {
		return nil, err
	}
	boxes, classes := tensor.Values[float32](request.Inputs[steps.Boxes]), tensor.Values[int32](request.Inputs[steps.ClassIDs])
	if len(boxes) != 4*len(classes) || len(classes) > steps.MaxBoxes || slices.ContainsFunc(boxes, notANumber) {
		return nil, infer.Errorf(infer.ErrInvalid, "there are %d boxes and %d class ids; give up to %d boxes of numbers, and an id for each",
			len(boxes)/4, len(classes), steps.MaxBoxes)
	}
	verdicts := make([]verdict, len(classes))
	calls, ctx := errgroup.WithContext(request.Context())
	calls.SetLimit(cropsAtOnce)
	for i, class := range classes {
		verdicts[i].class = -1
		if region, ok := regionOfBox(boxes[4*i:], picture.SourceWidth, picture.SourceHeight); ok && (c.only == nil || slices.Contains(c.only, class)) {
			calls.Go(func() error { return c.classify(ctx, request.Inputs, region, &verdicts[i]) })
		}
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	return c.outputs(verdicts)
}

// regionOfBox is the part of a box that is in the picture, if any is.
func regionOfBox(box []float32, width, height int) (region [4]float64, ok bool) {
	for i, size := range [...]int{width, height, width, height} {
		region[i] = min(max(float64(box[i])/float64(size), 0), 1)
	}
	return region, region[0] < region[2] && region[1] < region[3]
}

// classify enters the classifier's ensemble after its decode step, as a camera does.
func (c *crops) classify(ctx context.Context, inputs infer.Tensors, region [4]float64, v *verdict) error {
	outputs, err := c.call(ctx, c.ensemble, 0, &infer.Request{
		Inputs:     infer.Tensors{steps.Pixels: inputs[steps.Pixels], steps.Layout: inputs[steps.Layout]},
		Parameters: map[string]any{steps.Region: steps.RegionParameter(region)},
	})
	if err != nil {
		return fmt.Errorf("classifier %s: %w", c.ensemble, err)
	}
	defer outputs.Release()
	single := func(name string, dataType tensor.DataType) bool {
		return outputs[name] != nil && outputs[name].Type == dataType && slices.Equal(outputs[name].Shape, []int64{1}) && outputs[name].Fetch() == nil
	}
	if !single(labelOutput, tensor.Bytes) || !single(confidenceOutput, tensor.FP32) || !single(classIDOutput, tensor.Int32) {
		return fmt.Errorf("%s is no classifier: it gives no %s, %s and %s", c.ensemble, labelOutput, confidenceOutput, classIDOutput)
	}
	label := slices.Clone(outputs[labelOutput].Elements()[0])
	*v = verdict{label, tensor.Values[float32](outputs[confidenceOutput])[0], tensor.Values[int32](outputs[classIDOutput])[0]}
	return nil
}

func (c *crops) outputs(verdicts []verdict) (infer.Tensors, error) {
	confidences, err := tensor.New(c.pool, tensor.FP32, int64(len(verdicts)))
	if err != nil {
		return nil, err
	}
	classes, err := tensor.New(c.pool, tensor.Int32, int64(len(verdicts)))
	if err != nil {
		confidences.Release()
		return nil, err
	}
	labels := make([][]byte, len(verdicts))
	for i, v := range verdicts {
		labels[i], tensor.Values[float32](confidences)[i], tensor.Values[int32](classes)[i] = v.label, v.confidence, v.class
	}
	return infer.Tensors{cropLabelsOutput: tensor.FromElements(labels...), cropConfidencesOutput: confidences, cropClassIDsOutput: classes}, nil
}
