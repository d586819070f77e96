package infer_test

import (
	"context"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
)

// adder gives every output the sum of its inputs and a constant, in a new buffer of the first input's shape.
func (r *rig) adder(constant int32, inputs, outputs string, shape ...int64) *testexecutor.Executor {
	executor := echo(inputs, outputs, shape...)
	executor.Answer = func(request *infer.Request) infer.Result {
		sum, results := constant, infer.Tensors{}
		for _, t := range request.Inputs {
			sum += first(t)
		}
		for _, info := range executor.Outputs {
			results[info.Name] = r.filled(sum, request.Inputs[executor.Inputs[0].Name].Shape...)
		}
		return infer.Result{Outputs: results}
	}
	return executor
}

// step takes its maps as "own:ensemble own:ensemble".
func step(model infer.Scheduler, inputs, outputs string) infer.Step {
	parse := func(pairs string) map[string]string {
		names := map[string]string{}
		for pair := range strings.FieldsSeq(pairs) {
			own, outer, _ := strings.Cut(pair, ":")
			names[own] = outer
		}
		return names
	}
	return infer.Step{Name: "s", Model: model, Inputs: parse(inputs), Outputs: parse(outputs)}
}

func (r *rig) alone(executor infer.Executor) *infer.Batcher {
	return r.batcher(executor, infer.BatcherConfig{})
}

func (r *rig) ensemble(inputs, outputs string, steps ...infer.Step) *infer.Ensemble {
	r.Helper()
	e, err := infer.NewEnsemble(infer.EnsembleConfig{Name: "e", Inputs: infos(inputs, -1), Outputs: infos(outputs, -1), Steps: steps})
	if err != nil {
		r.Fatal(err)
	}
	return e
}

func (r *rig) expectValues(got answer, want map[string]int32) {
	r.Helper()
	if got.err != nil || !maps.Equal(got.values, want) {
		r.Errorf("got %v, want %v", got, want)
	}
}

func TestEnsembleRunsOnlyTheStepsNeeded(t *testing.T) {
	r := newRig(t)
	split, join := r.alone(r.adder(1, "x", "p q", -1)), r.alone(r.adder(10, "p q", "y", -1))
	side := r.alone(r.adder(100, "x", "y", -1))
	e := r.ensemble("in", "out extra", step(join, "p:p q:q", "y:out"), step(side, "x:p", "y:extra"), step(split, "x:in", "p:p q:q"))

	r.expectValues(ask(t.Context(), e, infer.Tensors{"in": r.filled(1, 1)}), map[string]int32{"out": 14, "extra": 102})
	r.expectValues(ask(t.Context(), e, infer.Tensors{"in": r.filled(2, 1)}, "extra"), map[string]int32{"extra": 103})
	r.expectValues(ask(t.Context(), e, infer.Tensors{"p": r.filled(3, 1), "q": r.filled(4, 1)}, "out"), map[string]int32{"out": 17})
	r.expectValues(ask(t.Context(), e, infer.Tensors{"out": r.filled(5, 1)}, "out"), map[string]int32{"out": 5})
	for _, b := range []*infer.Batcher{split, join, side} {
		if runs := b.Statistics().Succeeded; runs != 2 {
			t.Errorf("a step ran %d times, want 2", runs)
		}
	}
	for text, inputs := range map[string]infer.Tensors{
		"missing input 'in'":             {},
		"given 'p' without 'q'":          {"in": r.filled(0, 1), "p": r.filled(0, 1)},
		"unexpected inference input":     {"inn": r.filled(0, 1)},
		"unexpected shape for input 'p'": {"p": r.filled(0, 1, 1), "q": r.filled(0, 1)},
	} {
		r.expectError(ask(t.Context(), e, inputs).err, infer.ErrInvalid, text)
	}
	r.expectError(ask(t.Context(), e, infer.Tensors{"in": r.filled(0, 1)}, "p").err, infer.ErrInvalid, "unexpected inference output 'p'")
	if stats := e.Statistics(); stats.Succeeded != 4 || stats.Invalid != 5 {
		t.Errorf("got %+v", stats)
	}
}

func TestEnsembleReleasesIntermediatesPromptly(t *testing.T) {
	inBubble(t, func(r *rig) {
		last := r.adder(1, "x", "y", -1)
		g := newGate(last)
		next := r.alone(r.adder(1, "x", "y unused", -1))
		e := r.ensemble("in", "out",
			step(next, "x:in", "y:a"), step(next, "x:a", "y:b"), step(next, "x:b", "y:c"), step(r.alone(last), "x:c", "y:out"))
		done := start(r.Context(), e, infer.Tensors{"in": r.filled(0, 1)})
		r.expectBuffers(2) // the caller's, and c
		time.Sleep(time.Second)
		if got := e.RunningFor(); got != time.Second {
			r.Errorf("running for %s, want its step's second", got)
		}
		close(g.open)
		r.expectValues(<-done, map[string]int32{"out": 4})
	})
}

func TestEnsembleBranchesOverlapAndFailTogether(t *testing.T) {
	inBubble(t, func(r *rig) {
		slow, failing := r.adder(0, "x", "y", -1), echo("x", "y", -1)
		failing.Answer = func(*infer.Request) infer.Result {
			return infer.Result{Err: infer.Errorf(infer.ErrDeviceLost, "it fell off")}
		}
		slowGate, failingGate := newGate(slow), newGate(failing)
		inner := r.ensemble("in", "out", step(r.alone(slow), "x:in", "y:a"), step(r.alone(failing), "x:in", "y:b"),
			step(r.alone(r.adder(0, "a b", "y", -1)), "a:a b:b", "y:out"))
		outer := r.ensemble("in", "out", step(inner, "in:in", "out:out"))
		done := start(r.Context(), outer, infer.Tensors{"in": r.filled(3, 1)})
		r.expectBatches(append(slowGate.seen(), failingGate.seen()...), [][]int32{{3}, {3}})
		close(failingGate.open)
		r.expectError((<-done).err, infer.ErrDeviceLost, "in ensemble 'e', in ensemble 'e', it fell off")
		close(slowGate.open)
		synctest.Wait()
	})
}

func TestCancelledEnsembleHoldsOnlyWhatRuns(t *testing.T) {
	inBubble(t, func(r *rig) {
		second := r.adder(0, "x", "y", -1)
		g := newGate(second)
		e := r.ensemble("in", "out", step(r.alone(r.adder(0, "x", "y", -1)), "x:in", "y:a"), step(r.alone(second), "x:a", "y:out"))
		ctx, cancel := context.WithCancel(r.Context())
		done := start(ctx, e, infer.Tensors{"in": r.filled(0, 1)})
		cancel()
		r.expectError((<-done).err, context.Canceled, "")
		r.expectBuffers(1)
		close(g.open)
		synctest.Wait()
	})
}

func TestEnsembleBridgesTheBatchAxis(t *testing.T) {
	r := newRig(t)
	batching := r.batcher(r.adder(1, "x", "y", -1, 3), infer.BatcherConfig{MaxBatchSize: 4})
	single := r.alone(r.adder(10, "x", "y", 3))
	steps := []infer.Step{step(single, "x:in", "y:a"), step(batching, "x:a", "y:b"), step(single, "x:b", "y:out")}
	r.expectValues(ask(t.Context(), r.ensemble("in", "out", steps...), infer.Tensors{"in": r.filled(0, 3)}), map[string]int32{"out": 21})

	e, err := infer.NewEnsemble(infer.EnsembleConfig{MaxBatchSize: 2, Inputs: infos("in", -1, 3), Outputs: infos("out", -1, 3), Steps: steps})
	if err != nil {
		t.Fatal(err)
	}
	inputs := infer.Tensors{"in": r.filled(0, 1, 3)}
	defer inputs.Release()
	outputs, err := e.Infer(t.Context(), &infer.Request{Inputs: inputs})
	defer outputs.Release()
	if err != nil || len(outputs["out"].Shape) != 2 {
		t.Errorf("got %v, %v; want a batch axis on the output", outputs["out"], err)
	}
	r.expectError(ask(t.Context(), e, infer.Tensors{"in": r.filled(0, 2, 3)}).err, infer.ErrInvalid, "send a batch of 1")
	r.expectError(ask(t.Context(), e, infer.Tensors{"in": r.filled(0, 3, 3)}).err, infer.ErrInvalid, "takes 1 to 2")
}

func TestEnsembleIsCheckedAtLoad(t *testing.T) {
	r := newRig(t)
	one, two := r.alone(echo("x", "y", -1)), r.alone(echo("a b", "y", -1))
	for text, steps := range map[string][]infer.Step{
		"at least one":                             nil,
		"'out' has two sources":                    {step(one, "x:in", "y:out"), step(one, "x:in", "y:out")},
		"'in' has two sources":                     {step(one, "x:in", "y:in")},
		"output 'out': tensor 'out' is neither":    {step(one, "x:in", "y:other")},
		"tensor 'nowhere' is neither":              {step(one, "x:nowhere", "y:out")},
		"no key for the model's input 'b'":         {step(two, "a:in", "y:out")},
		"key 'in', but the model takes 'x'":        {step(one, "in:x", "y:out")},
		"key 'out', but the model gives 'y'":       {step(one, "x:in", "out:y")},
		"output_map is empty":                      {step(one, "x:in", "")},
		"'spare' is never used":                    {step(one, "x:in", "y:out"), step(one, "x:in", "y:spare")},
		"form a cycle":                             {step(two, "a:in b:back", "y:out"), step(one, "x:out", "y:back")},
		"is INT32 [-1], but INT32 [2,2] is needed": {step(r.alone(echo("x", "y", 2, 2)), "x:in", "y:out")},
	} {
		_, err := infer.NewEnsemble(infer.EnsembleConfig{Inputs: infos("in", -1), Outputs: infos("out", -1), Steps: steps})
		r.expectError(err, nil, text)
	}
	small := r.batcher(echo("x", "y", -1), infer.BatcherConfig{MaxBatchSize: 2})
	_, err := infer.NewEnsemble(infer.EnsembleConfig{
		MaxBatchSize: 4, Inputs: infos("in", -1), Outputs: infos("out", -1), Steps: []infer.Step{step(small, "x:in", "y:out")},
	})
	r.expectError(err, nil, "max_batch_size 2, below the ensemble's 4")
}
