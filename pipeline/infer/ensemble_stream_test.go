package infer_test

import (
	"errors"
	"slices"
	"testing"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
)

// link is a step from the ensemble's tensors, as the model's x and w, to one as its y.
func (r *rig) link(e *testexecutor.Executor, to string, from ...string) infer.Step {
	step := infer.Step{Name: to, Model: r.batcher(e, infer.BatcherConfig{}), Inputs: map[string]string{}, Outputs: map[string]string{"y": to}}
	for i, name := range from {
		step.Inputs[e.Inputs[i].Name] = name
	}
	return step
}

// digits gives 10 * x + w, and fails for an x of 4.
func (r *rig) digits() *testexecutor.Executor {
	e := echo("x w", "y", -1)
	e.Answer = func(request *infer.Request) infer.Result {
		x, w := first(request.Inputs["x"]), first(request.Inputs["w"])
		if x == 4 {
			return infer.Result{Err: errors.New("no fours")}
		}
		return infer.Result{Outputs: infer.Tensors{"y": r.filled(10*x+w, 1)}}
	}
	return e
}

func graphOf(steps ...infer.Step) infer.EnsembleConfig {
	return infer.EnsembleConfig{Name: "e", Inputs: infos("x", -1), Outputs: infos("y", -1), Steps: steps}
}

func (r *rig) linked(steps ...infer.Step) *infer.Ensemble {
	r.Helper()
	e, err := infer.NewEnsemble(graphOf(steps...))
	if err != nil {
		r.Fatal(err)
	}
	return e
}

func TestLaterStepsRunForEachResponse(t *testing.T) {
	inBubble(t, func(r *rig) {
		e := r.linked(r.link(echo("x", "y", -1), "n", "x"), r.link(r.counter(1), "i", "n"), r.link(r.digits(), "y", "i", "n"))
		r.expectHeard(r.listen(r.Context(), e, infer.Request{}, 3, nil), 13, 23, 33)
		r.expectHeard(r.listen(r.Context(), e, infer.Request{}, 0, nil))
		r.expectError(ask(r.Context(), e, infer.Tensors{"x": r.filled(1, 1)}).err, infer.ErrInvalid, "model 'e' is decoupled")
		failing := r.listen(r.Context(), e, infer.Request{}, 9, nil)
		<-failing.done
		if r.expectError(failing.err, nil, "in ensemble 'e', no fours"); !slices.Equal(failing.values, []int32{19, 29, 39}) {
			r.Errorf("got %v before the error", failing.values)
		}

		outer := r.linked(r.link(r.counter(1), "n", "x"),
			infer.Step{Name: "inner", Model: e, Inputs: map[string]string{"x": "n"}, Outputs: map[string]string{"y": "y"}})
		r.expectHeard(r.listen(r.Context(), outer, infer.Request{}, 3, nil), 11, 12, 22, 13, 23, 33)
	})
}

func TestAnEnsemblePassesOverAnEmptyResponseAndKeepsTheFinalOne(t *testing.T) {
	inBubble(t, func(r *rig) {
		source, requests := keeper()
		e := r.linked(r.link(source, "i", "x"), r.link(r.digits(), "y", "i", "x"))
		l, request := r.listen(r.Context(), e, infer.Request{}, 7, nil), <-requests
		_, _ = request.emit(infer.Tensors{}), request.emit(infer.Tensors{"y": r.filled(1, 1)})
		request.end <- infer.Result{Outputs: infer.Tensors{"y": r.filled(2, 1)}}
		r.expectHeard(l, 17, -27)
	})
}

func TestUnrelatedDecoupledStepsAreRefused(t *testing.T) {
	r := newRig(t)
	_, err := infer.NewEnsemble(graphOf(r.link(r.counter(1), "a", "x"), r.link(r.counter(1), "b", "x"), r.link(r.digits(), "y", "a", "b")))
	r.expectError(err, nil, "neither reads the other's responses")
}

func TestAStepThatLeavesAnOutputOutFailsAnOrdinaryEnsemble(t *testing.T) {
	r := newRig(t)
	silent := func() *testexecutor.Executor {
		e := echo("x", "y", -1)
		e.Loose, e.Answer = true, func(*infer.Request) infer.Result { return infer.Result{} }
		return e
	}
	r.expectError(ask(r.Context(), r.linked(r.link(silent(), "y", "x")), infer.Tensors{"x": r.filled(1, 1)}).err, nil, "gave no 'y'")
	chain := r.linked(r.link(silent(), "a", "x"), r.link(echo("x", "y", -1), "y", "a"))
	r.expectError(ask(r.Context(), chain, infer.Tensors{"x": r.filled(1, 1)}).err, nil, "missing input 'x'")
}
