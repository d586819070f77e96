package infer_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"gantry/pipeline/infer"
)

// listener notes the requests to a step, less their tensors.
type listener struct {
	infer.Scheduler
	heard chan infer.Request
}

func (l listener) Infer(ctx context.Context, request *infer.Request) (infer.Tensors, error) {
	heard := *request
	heard.Inputs, heard.Outputs = nil, nil
	l.heard <- heard
	return l.Scheduler.Infer(ctx, request)
}

func (r *rig) ensembleOf(config infer.EnsembleConfig, steps ...infer.Step) *infer.Ensemble {
	r.Helper()
	config.Name, config.Steps = "e", steps
	e, err := infer.NewEnsemble(config)
	if err != nil {
		r.Fatal(err)
	}
	return e
}

func TestEnsembleHandsTheRequestOnToEveryStep(t *testing.T) {
	r := newRig(t)
	model := listener{r.alone(echo("x", "y", -1)), make(chan infer.Request, 2)}
	chain := r.ensemble("x", "b", step(model, "x:x", "y:a"), step(model, "x:a", "y:b"))
	branches := r.ensemble("x", "a b", step(model, "x:x", "y:a"), step(model, "x:x", "y:b"))
	full := infer.Request{
		ID: "id", Priority: 2, Timeout: time.Hour, Live: true, Parameters: map[string]any{"p": true},
		Sequence: infer.Sequence{Text: "s", Start: true, End: true},
	}
	for _, e := range []infer.Model{chain, branches} {
		for _, want := range []infer.Request{full, {}} {
			request := want
			request.Inputs = infer.Tensors{"x": r.filled(1, 1)}
			if err := askWith(t.Context(), e, request).err; err != nil {
				t.Fatal(err)
			}
			for range 2 {
				if got := <-model.heard; !reflect.DeepEqual(got, want) {
					t.Errorf("a step got %+v, want %+v", got, want)
				}
			}
		}
	}
}

func TestEnsembleOptionalInputs(t *testing.T) {
	r := newRig(t)
	executor := r.adder(0, "x bias unmapped", "y", -1)
	executor.Inputs[1].Optional, executor.Inputs[2].Optional = true, true
	config := infer.EnsembleConfig{Inputs: infos("x bias", -1), Outputs: infos("y z", -1)}
	config.Inputs[1].Optional = true
	e := r.ensembleOf(config, step(r.alone(executor), "x:x bias:bias", "y:y"), step(r.alone(echo("x", "y", -1)), "x:bias", "y:z"))

	r.expectValues(ask(t.Context(), e, infer.Tensors{"x": r.filled(1, 1), "bias": r.filled(10, 1)}), map[string]int32{"y": 11, "z": 10})
	r.expectValues(ask(t.Context(), e, infer.Tensors{"x": r.filled(1, 1)}, "y"), map[string]int32{"y": 1})
	r.expectError(ask(t.Context(), e, infer.Tensors{"x": r.filled(1, 1)}).err, infer.ErrInvalid, "missing input 'bias'")
	r.expectError(ask(t.Context(), e, infer.Tensors{"bias": r.filled(1, 1)}, "z").err, infer.ErrInvalid, "missing input 'x'")
}

func TestEnsembleLimitsRequestsInEachStep(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", -1)
		executor.Instances = 8
		g := newGate(executor)
		e := r.ensembleOf(infer.EnsembleConfig{Inputs: infos("x", -1), Outputs: infos("y", -1), MaxInFlight: 2},
			step(r.alone(echo("x", "y", -1)), "x:x", "y:a"), step(r.alone(executor), "x:a", "y:y"))
		ctx, cancel := context.WithCancel(r.Context())
		live := r.plain(5, 1)
		live.Live = true
		startWith(r.Context(), e, r.plain(1, 1))
		startWith(r.Context(), e, r.plain(2, 1))
		cancelled, last := startWith(ctx, e, r.plain(3, 1)), startWith(r.Context(), e, r.plain(4, 1))
		startWith(r.Context(), e, live)
		r.expectBatches(g.seen(), [][]int32{{1}, {2}, {5}})
		time.Sleep(time.Second)
		cancel()
		r.expectError((<-cancelled).err, context.Canceled, "in ensemble 'e', ")
		close(g.open)
		r.expectSum(last, 4)
		r.expectBatches(g.seen(), [][]int32{{4}})
		stats := e.Statistics()
		sizes := []infer.BatchStatistics{{Size: 1, Count: 4, Time: stats.RequestTime}}
		if stats.RequestTime < 4*time.Second || stats.FailTime != time.Second || stats.Last.IsZero() || !slices.Equal(stats.BySize, sizes) {
			r.Errorf("got %+v", stats)
		}
	})
}

func TestEnsembleWithASequenceMember(t *testing.T) {
	inBubble(t, func(r *rig) {
		counter, side := r.accumulator(), echo("x", "y", -1, -1)
		counter.Before = func([]*infer.Request) { time.Sleep(time.Millisecond) }
		side.Answer = func(request *infer.Request) infer.Result {
			if first(request.Inputs["x"]) == 13 {
				return infer.Result{Err: errors.New("unlucky")}
			}
			return side.Echo(request)
		}
		s := r.sequencer(counter, accumulating(infer.SequenceConfig{}))
		config := infer.EnsembleConfig{Inputs: infos("x", -1, 1), Outputs: infos("y", -1, 1), MaxBatchSize: 1, MaxInFlight: 1}
		inner := r.ensembleOf(config, step(s, "x:x", "y:y"))
		last := r.alone(r.adder(0, "a b", "y", -1, -1))
		e := r.ensembleOf(config, step(inner, "x:x", "y:sum"), step(r.alone(side), "x:x", "y:same"), step(last, "a:sum b:same", "y:y"))

		r.expectError((<-r.add(e, within(1), 1)).err, infer.ErrInvalid, "in ensemble 'e', in ensemble 'e', inference request for sequence 1")
		r.expectSum(r.add(e, opening(1), 1), 1+1)
		backlogged := r.add(e, opening(2), 100)
		r.expectError((<-r.add(e, within(1), 13)).err, nil, "unlucky")
		r.expectSum(r.add(e, closing(1), 2), 16+2)
		r.expectSum(backlogged, 100+100)
	})
}

func TestFusedStepsCountAllButCameras(t *testing.T) {
	r := newRig(t)
	d := r.detector()
	e := r.ensemble("file", "out", d.steps...)
	for _, live := range []bool{false, true} {
		request := infer.Request{Inputs: infer.Tensors{"file": r.filled(3, 1)}, Live: live}
		r.expectValues(askWith(t.Context(), e, request), map[string]int32{"out": 6 + fusedMark})
	}
	for i, want := range []uint64{2, 1, 2, 1} {
		if stats := d.steps[i].Model.Statistics(); stats.Succeeded != want || stats.Batches != want {
			t.Errorf("step %d has %+v, want %d requests", i, stats, want)
		}
	}
}
