package infer_test

import (
	"context"
	"errors"
	"log/slog"
	"testing/synctest"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// Values of x at which an accumulator goes wrong.
const (
	failingValue = -1
	panicValue   = -2
	badState     = -3
)

// accumulator answers y, the sum of x since START. Like many real models, it trusts no state that comes with START.
func (r *rig) accumulator() *testexecutor.Executor {
	executor := echo("x sum start ready end id", "y next", -1, -1)
	executor.Answer = func(request *infer.Request) infer.Result {
		x, sum := first(request.Inputs["x"]), int32(0)
		if first(request.Inputs["start"]) == 0 {
			sum = first(request.Inputs["sum"]) - stateMark
		}
		switch x {
		case failingValue:
			return infer.Result{Outputs: infer.Tensors{"next": r.filled(99, 1, 1)}, Err: errors.New("it broke")}
		case panicValue:
			panic("it burst")
		case badState:
			return infer.Result{Outputs: infer.Tensors{"y": r.filled(99, 1, 1), "next": r.filled(99, 1, 2)}}
		}
		return infer.Result{Outputs: infer.Tensors{"y": r.filled(sum+x, 1, 1), "next": r.filled(sum+x+stateMark, 1, 1)}}
	}
	return executor
}

// stateMark is added to the accumulator's state, so that zeros do not pass for an empty sum.
const stateMark = 1000

func accumulating(config infer.SequenceConfig) infer.SequenceConfig {
	config.Controls = []infer.Control{
		{Name: "start", Kind: infer.ControlStart, Type: tensor.Int32, True: 1},
		{Name: "ready", Kind: infer.ControlReady, Type: tensor.Int32, True: 1},
		{Name: "end", Kind: infer.ControlEnd, Type: tensor.Int32, True: 1},
		{Name: "id", Kind: infer.ControlID, Type: tensor.Int32},
	}
	config.States = []infer.State{{Input: "sum", Output: "next", Type: tensor.Int32, Shape: []int64{1}}}
	config.MaxBatchSize = max(config.MaxBatchSize, 1)
	return config
}

func (r *rig) sequencer(executor infer.Executor, config infer.SequenceConfig) *infer.Sequencer {
	r.Helper()
	config.Name, config.Log = "m", slog.New(slog.DiscardHandler)
	s, err := infer.NewSequencer(executor, config)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = s.Close() })
	return s
}

func opening(id uint64) infer.Sequence { return infer.Sequence{Number: id, Start: true} }
func within(id uint64) infer.Sequence  { return infer.Sequence{Number: id} }
func closing(id uint64) infer.Sequence { return infer.Sequence{Number: id, End: true} }

// askWith is ask for a whole request.
func askWith(ctx context.Context, model infer.Model, request infer.Request) answer {
	results, err := model.Infer(ctx, &request)
	request.Inputs.Release()
	defer results.Release()
	values := map[string]int32{}
	for name, t := range results {
		values[name] = first(t)
	}
	return answer{values, err}
}

// startWith is start for a whole request.
func startWith(ctx context.Context, model infer.Model, request infer.Request) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- askWith(ctx, model, request) }()
	synctest.Wait()
	return done
}

func (r *rig) adding(place infer.Sequence, x int32) infer.Request {
	return infer.Request{Inputs: infer.Tensors{"x": r.filled(x, 1, 1)}, Sequence: place}
}

func (r *rig) add(model infer.Model, place infer.Sequence, x int32) <-chan answer {
	return startWith(r.Context(), model, r.adding(place, x))
}

func (r *rig) expectSum(done <-chan answer, want int32) {
	r.Helper()
	r.expectValues(<-done, map[string]int32{"y": want})
}

func (r *rig) expectOpen(s *infer.Sequencer, want int) {
	r.Helper()
	synctest.Wait()
	if got := s.OpenSequences(); got != want {
		r.Errorf("%d sequences are open, want %d", got, want)
	}
}

func (r *rig) expectUnanswered(done <-chan answer) {
	r.Helper()
	synctest.Wait()
	if len(done) > 0 {
		r.Fatalf("got %v, want the request to wait", <-done)
	}
}
