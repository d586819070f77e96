package infer_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// collector appends x to a state of free length, and answers the sum of that state. It has no batch axis.
func (r *rig) collector() *testexecutor.Executor {
	executor := echo("x list", "y longer", -1)
	executor.Answer = func(request *infer.Request) infer.Result {
		list := slices.Concat(tensor.Values[int32](request.Inputs["list"]), tensor.Values[int32](request.Inputs["x"]))
		longer, sum := r.filled(0, int64(len(list))), int32(0)
		copy(tensor.Values[int32](longer), list)
		for _, value := range list {
			sum += value
		}
		return infer.Result{Outputs: infer.Tensors{"y": r.filled(sum, 1), "longer": longer}}
	}
	return executor
}

func TestStateStartsAsConfiguredAndIsBounded(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := r.sequencer(r.collector(), infer.SequenceConfig{
			Oldest: true, Candidates: math.MaxInt32, MaxStateBytes: 7 * 4, Outputs: infos("y longer", -1),
			States: []infer.State{{
				Input: "list", Output: "longer", Type: tensor.Int32, Shape: []int64{-1},
				InitialShape: []int64{2}, InitialData: []byte{100, 0, 0, 0, 200, 0, 0, 0},
			}},
		})
		add := func(place infer.Sequence, x int32, outputs ...string) answer {
			return askWith(r.Context(), s, infer.Request{Inputs: infer.Tensors{"x": r.filled(x, 1)}, Sequence: place, Outputs: outputs})
		}
		text := infer.Sequence{Text: "1", Start: true}
		r.expectValues(add(opening(1), 1), map[string]int32{"y": 301, "longer": 100})
		r.expectValues(add(text, 2, "y"), map[string]int32{"y": 302})
		r.expectValues(add(within(1), 10, "y"), map[string]int32{"y": 311})
		r.expectBuffers(0)
		r.expectError(add(within(1), 20).err, infer.ErrUnavailable, "more than 28 bytes of state")
		r.expectValues(add(infer.Sequence{Text: "1", End: true}, 2, "y"), map[string]int32{"y": 304})
		r.expectValues(add(within(1), 30, "y"), map[string]int32{"y": 341})
		time.Sleep(2 * time.Second) // the idle sequence goes, and its state with it
		r.expectValues(add(opening(2), 1, "y"), map[string]int32{"y": 301})
	})
}

func TestStatesOfDifferentShapesDoNotShareABatch(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x state", "next y", -1, -1)
		g := newGate(executor)
		s := r.sequencer(executor, infer.SequenceConfig{
			MaxBatchSize: 4, Oldest: true, States: []infer.State{{Input: "state", Output: "next", Type: tensor.Int32, Shape: []int64{-1}}},
		})
		wide := startWith(r.Context(), s, infer.Request{Inputs: infer.Tensors{"x": r.filled(1, 1, 3)}, Sequence: opening(1)})
		after, second, third := r.add(s, within(1), 2), r.add(s, opening(2), 3), r.add(s, opening(3), 4)
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{1}, {2}, {3, 4}})
		r.expectSum(wide, 0)
		r.expectSum(after, 1)
		r.expectSum(second, 0)
		r.expectSum(third, 0)
	})
}

func TestControlsOfEachType(t *testing.T) {
	for _, c := range []struct {
		control infer.Control
		place   infer.Sequence
		want    string
	}{
		{infer.Control{Kind: infer.ControlStart, Type: tensor.Bool, True: 1}, opening(1), "\x01"},
		{infer.Control{Kind: infer.ControlStart, Type: tensor.Bool, False: 1}, opening(1), "\x00"},
		{infer.Control{Kind: infer.ControlEnd, Type: tensor.Int32, False: -2}, opening(1), "\xfe\xff\xff\xff"},
		{infer.Control{Kind: infer.ControlReady, Type: tensor.FP32, True: 0.5}, opening(1), "\x00\x00\x00\x3f"},
		{infer.Control{Kind: infer.ControlID, Type: tensor.Uint64}, opening(1<<63 + 2), "\x02\x00\x00\x00\x00\x00\x00\x80"},
		{infer.Control{Kind: infer.ControlID, Type: tensor.Uint32}, opening(1<<63 + 2), "\x02\x00\x00\x00"},
		{infer.Control{Kind: infer.ControlID, Type: tensor.Bytes}, infer.Sequence{Text: "ab", Start: true}, "\x02\x00\x00\x00ab"},
	} {
		r, executor, got := newRig(t), echo("x", "y", -1, -1), ""
		executor.Inputs = append(executor.Inputs, infer.TensorInfo{Name: "c", Type: c.control.Type, Shape: []int64{-1}})
		executor.Before = func(batch []*infer.Request) { got = string(batch[0].Inputs["c"].Bytes()) }
		c.control.Name = "c"
		s := r.sequencer(executor, infer.SequenceConfig{Controls: []infer.Control{c.control}})
		if err := askWith(t.Context(), s, r.adding(c.place, 1)).err; err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v; want %q", c.control, got, err, c.want)
		}
	}
}

func TestSequenceConfigIsCheckedAtLoad(t *testing.T) {
	r := newRig(t)
	for text, change := range map[string]func(*infer.SequenceConfig){
		"cannot be negative":                   func(c *infer.SequenceConfig) { c.Candidates = -1 },
		"must be from 0 to 1":                  func(c *infer.SequenceConfig) { c.MinSlotUse = math.NaN() },
		"preferred_batch_size 2":               func(c *infer.SequenceConfig) { c.PreferredSizes = []int{2} },
		"'start' is listed twice":              func(c *infer.SequenceConfig) { c.Inputs = infos("x start", -1, -1) },
		"'sum' is listed twice":                func(c *infer.SequenceConfig) { c.Controls[0].Name = "sum" },
		"'ready' has the same kind":            func(c *infer.SequenceConfig) { c.Controls[1].Kind = infer.ControlStart },
		"unknown kind 9":                       func(c *infer.SequenceConfig) { c.Controls[1].Kind = 9 },
		"'id' is FP32, but its kind":           func(c *infer.SequenceConfig) { c.Controls[3].Type = tensor.FP32 },
		"'begin' is not an input":              func(c *infer.SequenceConfig) { c.Controls[0].Name = "begin" },
		"one FP32 for each row, but the model": func(c *infer.SequenceConfig) { c.Controls[0].Type = tensor.FP32 },
		"output_name 'nxt' is not one":         func(c *infer.SequenceConfig) { c.States[0].Output = "nxt" },
		"input_name 'sum' is INT32 [1,1,1]":    func(c *infer.SequenceConfig) { c.States[0].Shape = []int64{1, 1} },
		"dims [2] do not fit":                  func(c *infer.SequenceConfig) { c.States[0].InitialShape = []int64{2} },
		"negative size":                        func(c *infer.SequenceConfig) { c.States[0].InitialShape = []int64{-1} },
		"takes 4 bytes, got 3":                 func(c *infer.SequenceConfig) { c.States[0].InitialData = []byte{1, 2, 3} },
		"passes the limit":                     func(c *infer.SequenceConfig) { c.States[0].Shape = []int64{1 << 31} },
	} {
		config := accumulating(infer.SequenceConfig{})
		change(&config)
		_, err := infer.NewSequencer(r.accumulator(), config)
		r.expectError(err, nil, text)
	}
}
