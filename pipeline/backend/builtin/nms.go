package builtin

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const (
	predictionsInput  = "predictions"
	agnosticParameter = "class_agnostic"
	boxSpaceParameter = "box_space"
)

// nms is the step that turns the network's predictions into boxes on the picture.
type nms struct {
	pool     *tensor.Pool
	network  Network
	defaults steps.Suppression
	// inLetterbox gives boxes in pixels of the network's full input rather than of the source.
	inLetterbox bool
}

var _ steps.Suppressor = (*nms)(nil)

func newNMS(pool *tensor.Pool, network Network, parameters map[string]string) (infer.Executor, error) {
	if err := checkParameters(parameters, steps.Confidence, steps.IoU, agnosticParameter, boxSpaceParameter); err != nil {
		return nil, err
	}
	n := &nms{pool: pool, network: network, defaults: steps.Suppression{Confidence: 0.25, IoU: 0.45}}
	if err := applyThresholds(&n.defaults, parameters); err != nil {
		return nil, err
	}
	if text, ok := parameters[agnosticParameter]; ok {
		var err error
		if n.defaults.Agnostic, err = strconv.ParseBool(strings.TrimSpace(text)); err != nil {
			return nil, fmt.Errorf("parameter %s is %q, must be true or false", agnosticParameter, text)
		}
	}
	if text, ok := parameters[boxSpaceParameter]; ok {
		space := strings.TrimSpace(text)
		if n.inLetterbox = space == "letterbox"; !n.inLetterbox && space != "source" {
			return nil, fmt.Errorf("parameter %s is %q, must be source or letterbox", boxSpaceParameter, text)
		}
	}
	if n.inLetterbox && network.Fit != FitLetterbox {
		return nil, errors.New("parameter box_space is letterbox, but this network's input is not letterboxed; set it to source")
	}
	return n, nil
}

// applyThresholds overrides the thresholds that the parameters, of a config or of a request, name.
func applyThresholds[V any](s *steps.Suppression, parameters map[string]V) error {
	for _, threshold := range [...]struct {
		name  string
		value *float32
	}{{steps.Confidence, &s.Confidence}, {steps.IoU, &s.IoU}} {
		given, ok := parameters[threshold.name]
		if !ok {
			continue
		}
		value, ok := number(given)
		if inRange := value >= 0 && value <= 1; !ok || !inRange {
			return fmt.Errorf("parameter %s is %.40q, must be a number from 0 to 1", threshold.name, fmt.Sprint(given))
		}
		*threshold.value = float32(value)
	}
	return nil
}

// number takes text too, which is how config.pbtxt and older KServe clients give fractions.
func number(parameter any) (float64, bool) {
	switch v := parameter.(type) {
	case float64:
		return v, true
	case int64:
		return float64(v), true
	case uint64:
		return float64(v), true
	case string:
		value, err := strconv.ParseFloat(strings.TrimSpace(v), 64)
		return value, err == nil
	}
	return 0, false
}

func (n *nms) Describe() infer.Description {
	return describe(
		[]infer.TensorInfo{{Name: predictionsInput, Type: tensor.FP32, Shape: []int64{1, -1, -1}}, geometryTensor()},
		[]infer.TensorInfo{
			{Name: steps.Boxes, Type: tensor.FP32, Shape: []int64{-1, 4}},
			{Name: steps.Scores, Type: tensor.FP32, Shape: []int64{-1}},
			{Name: steps.ClassIDs, Type: tensor.Int32, Shape: []int64{-1}},
		})
}

func (n *nms) Execute(batch []*infer.Request) []infer.Result { return executeEach(batch, n.execute) }

func (n *nms) Close() error { return nil }

func (n *nms) Suppression(request *infer.Request) (steps.Suppression, error) {
	s := n.defaults
	if err := applyThresholds(&s, request.Parameters); err != nil {
		return steps.Suppression{}, infer.Errorf(infer.ErrInvalid, "%w", err)
	}
	if !n.network.Suppress {
		s.IoU, s.EveryClass = 1, n.network.EveryClass
	}
	return s, nil
}

func (n *nms) Outputs(kept []vision.Detection, g steps.Geometry) (infer.Tensors, error) {
	left, top, width, height := 0, 0, g.SourceWidth, g.SourceHeight
	if n.inLetterbox {
		left, top, width, height = (n.network.Width-g.Width)/2, (n.network.Height-g.Height)/2, g.Width, g.Height
	}
	move := func(at float32, from, fromSize, to, toSize int) float32 {
		fraction := (float64(at) - float64(from)) / float64(fromSize)
		return float32(float64(to) + min(max(fraction, 0), 1)*float64(toSize))
	}
	moved := make([]vision.Detection, 0, len(kept))
	for _, d := range kept {
		if slices.ContainsFunc(d.Box[:], notANumber) || notANumber(d.Score) {
			return nil, steps.ErrNotNumbers
		}
		if !usable(d) {
			continue
		}
		for corner := 0; corner < 4; corner += 2 {
			d.Box[corner] = move(d.Box[corner], g.Left, g.Width, left, width)
			d.Box[corner+1] = move(d.Box[corner+1], g.Top, g.Height, top, height)
		}
		moved = append(moved, d)
	}
	return steps.DetectionOutputs(n.pool, moved)
}

func (n *nms) execute(request *infer.Request) (infer.Tensors, error) {
	suppression, err := n.Suppression(request)
	if err != nil {
		return nil, err
	}
	geometry, err := steps.ReadGeometry(request.Inputs)
	if err != nil {
		return nil, err
	}
	predictions := request.Inputs[predictionsInput]
	if predictions.Shape[1] <= boxRows {
		return nil, infer.Errorf(infer.ErrInvalid, "input %s has shape %v, needs [1, 4 + classes, anchors] with at least one class",
			predictionsInput, predictions.Shape)
	}
	// A NaN inside a network reaches every channel of its branch, so the boxes and one class show it.
	if slices.ContainsFunc(tensor.Values[float32](predictions)[:(boxRows+1)*predictions.Shape[2]], notANumber) {
		return nil, steps.ErrNotNumbers
	}
	offered := candidates(tensor.Values[float32](predictions), int(predictions.Shape[2]), suppression)
	return n.Outputs(suppress(offered, suppression), geometry)
}

func notANumber(value float32) bool { return math.IsNaN(float64(value)) }
