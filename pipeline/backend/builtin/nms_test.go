package builtin

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// nmsRequest is for a 1080p picture. Each anchor is a centre, a size and then scores.
func nmsRequest(t testing.TB, anchors ...[]float32) *infer.Request {
	t.Helper()
	rows := len(anchors[0])
	values := make([]float32, rows*len(anchors))
	for i, anchor := range anchors {
		for row, value := range anchor {
			values[row*len(anchors)+i] = value
		}
	}
	return &infer.Request{Inputs: infer.Tensors{
		predictionsInput:   tensorOf(t, tensor.FP32, values, 1, int64(rows), int64(len(anchors))),
		steps.GeometryName: tensorOf(t, tensor.Int32, []int32{1920, 1080, 640, 384, 0, 12, 640, 360}),
	}}
}

func detect(t *testing.T, step infer.Executor, request *infer.Request) []vision.Detection {
	t.Helper()
	detections, err := steps.Detections(run(t, step, request))
	if err != nil {
		t.Fatal(err)
	}
	return detections
}

func TestSuppressionSettings(t *testing.T) {
	anchors := [][]float32{
		{100, 100, 40, 40, 0.5, 0},  // overlaps the next by 0.6
		{110, 100, 40, 40, 0.9, 0},  // the best
		{110, 100, 40, 40, 0.3, .7}, // the same box, best in another class
		{300, 100, 40, 40, 0.25, 0}, // not above the threshold
	}
	for name, c := range map[string]struct {
		network string
		config  []string
		request map[string]any
		want    []float32
	}{
		"defaults":       {"{}", nil, nil, []float32{0.9, 0.7}},
		"agnostic":       {"{}", []string{"class_agnostic", "True"}, nil, []float32{0.9}},
		"config":         {"{}", []string{"iou", "0.6", "confidence", " 0.2 "}, nil, []float32{0.9, 0.7, 0.5, 0.25}},
		"request wins":   {"{}", []string{"confidence", "0.2"}, map[string]any{"confidence": 0.8, "priority": int64(3)}, []float32{0.9}},
		"text, integers": {"{}", nil, map[string]any{"confidence": "0.4", "iou": int64(1)}, []float32{0.9, 0.7, 0.5}},
		"nothing found":  {"{}", nil, map[string]any{"confidence": uint64(1)}, nil},
		"every class":    {`{"suppress":false,"every_class":true}`, nil, nil, []float32{0.9, 0.7, 0.5, 0.3}},
		"no suppression": {`{"suppress":false}`, nil, map[string]any{"iou": 0.1}, []float32{0.9, 0.7, 0.5}},
	} {
		request := nmsRequest(t, anchors...)
		request.Parameters = c.request
		var got []float32
		for _, d := range detect(t, load(t, c.network, append(c.config, "step", "nms")...), request) {
			got = append(got, d.Score)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: scores are %v, want %v", name, got, c.want)
		}
	}
}

func TestBoxesAreMappedAndClipped(t *testing.T) {
	request := nmsRequest(t, []float32{100, 112, 40, 20, 0, 0.9}, []float32{630, 10, 40, 44, 0.8, 0})
	for space, boxes := range map[string][2][4]float32{
		"source":    {{240, 270, 360, 330}, {1830, 0, 1920, 60}},
		"letterbox": {{80, 230, 120, 250}, {610, 140, 640, 160}},
	} {
		want := []vision.Detection{{ClassID: 1, Score: 0.9, Box: boxes[0]}, {ClassID: 0, Score: 0.8, Box: boxes[1]}}
		if got := detect(t, load(t, "{}", "step", "nms", "box_space", space), request); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", space, got, want)
		}
	}
}

func TestNaNIsAFailureAndNotAnEmptyRoom(t *testing.T) {
	step, nan := load(t, "{}", "step", "nms"), float32(math.NaN())
	for _, anchor := range [][]float32{{nan, nan, nan, nan, 0.9, 0}, {100, 100, 40, 40, nan, nan}} {
		if result := step.Execute([]*infer.Request{nmsRequest(t, anchor)})[0]; !errors.Is(result.Err, steps.ErrNotNumbers) {
			t.Errorf("%v gave %v", anchor, result)
		}
	}
	_, err := step.(steps.Suppressor).Outputs([]vision.Detection{{Score: 0.9, Box: [4]float32{nan, 0, 1, 1}}}, steps.Geometry{})
	if !errors.Is(err, steps.ErrNotNumbers) {
		t.Errorf("a fused engine's box gave %v", err)
	}
}

func TestImpossibleBoxesAreLeftOut(t *testing.T) {
	inf := float32(math.Inf(1))
	got := detect(t, load(t, "{}", "step", "nms"), nmsRequest(t,
		[]float32{100, 100, inf, 40, 0.9, 0}, []float32{100, 100, -40, 40, 0.9, 0},
		[]float32{100, 100, 40, 40, inf, 0}, []float32{100, 112, 40, 20, 0, 0.6}))
	if want := []vision.Detection{{ClassID: 1, Score: 0.6, Box: [4]float32{240, 270, 360, 330}}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLimitsAndTies(t *testing.T) {
	step := load(t, "{}", "step", "nms")
	apart := make([][]float32, 20000)
	for i := range apart {
		apart[i] = []float32{float32(i) + 0.5, 100, 1, 1, 0.5}
	}
	apart[len(apart)-1] = []float32{0.5, 200, 1, 1, 0.6}
	got := detect(t, step, nmsRequest(t, apart...))
	if len(got) != steps.MaxBoxes || got[0].Score != 0.6 || got[steps.MaxBoxes-1].Box[0] != 3*(steps.MaxBoxes-2) {
		t.Errorf("%d boxes, from %v to %v; want the best and then the first anchors", len(got), got[0], got[len(got)-1])
	}
	for piled, want := range map[int]int{steps.MaxCandidates - 1: 2, steps.MaxCandidates: 1} {
		anchors := append([][]float32{{300, 300, 9, 9, 0.4}}, slices.Repeat([][]float32{{50, 50, 9, 9, 0.5}}, piled)...)
		if got := detect(t, step, nmsRequest(t, anchors...)); len(got) != want {
			t.Errorf("%d better candidates: %d boxes, want %d", piled, len(got), want)
		}
	}
}

func TestNMSRefusesBadRequests(t *testing.T) {
	step := load(t, "{}", "step", "nms")
	refuses(t, step, nmsRequest(t, []float32{1, 2, 3, 4}), "at least one class")
	for _, value := range []any{1.5, -0.1, math.NaN(), true, "high"} {
		request := nmsRequest(t, []float32{1, 2, 3, 4, 0.5})
		request.Parameters = map[string]any{"iou": value}
		refuses(t, step, request, "must be a number from 0 to 1")
	}
	for field, value := range map[int]int32{0: 0, 1: math.MaxInt32, 3: 100, 4: -1, 6: 0, 7: math.MaxInt32} {
		request := nmsRequest(t, []float32{1, 2, 3, 4, 0.5})
		tensor.Values[int32](request.Inputs[steps.GeometryName])[field] = value
		refuses(t, step, request, "input geometry")
	}
}

func TestNoAnchorsIsNoBoxes(t *testing.T) {
	request := nmsRequest(t, []float32{1, 2, 3, 4, 0.5})
	request.Inputs[predictionsInput] = tensorOf(t, tensor.FP32, []float32{}, 1, 84, 0)
	if shape := run(t, load(t, "{}", "step", "nms"), request)[steps.Boxes].Shape; !slices.Equal(shape, []int64{0, 4}) {
		t.Errorf("boxes have shape %v", shape)
	}
}

// BenchmarkNMS has the 5,040 anchors of a 640x384 input. One in 25 is confident, and all pass the lower threshold.
func BenchmarkNMS(b *testing.B) {
	random := rand.New(rand.NewPCG(5, 6))
	anchors := make([][]float32, 5040)
	for i := range anchors {
		anchors[i] = append([]float32{640 * random.Float32(), 384 * random.Float32(), 60, 120}, make([]float32, 80)...)
		anchors[i][boxRows+random.IntN(4)] = 0.002 + 0.26*random.Float32()
	}
	for _, confidence := range []string{"0.25", "0.001"} {
		b.Run(fmt.Sprint("confidence=", confidence), func(b *testing.B) {
			benchmarkStep(b, load(b, "{}", "step", "nms", "confidence", confidence), nmsRequest(b, anchors...))
		})
	}
}
