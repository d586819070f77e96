package infer_test

import (
	"context"
	"testing"
	"testing/synctest"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// fusedMark is added to the result of a fused request, so that tests can tell which way it went.
const fusedMark = 1000

// fuser is a network that fuses its neighbours. Requests whose values have the same tens share a batch.
type fuser struct {
	*testexecutor.Executor
	decline       bool
	before, after infer.Executor
}

type work struct{ input *tensor.Tensor }

func (w work) BatchKey() any { return first(w.input) / 10 }

func (f *fuser) Fuse(before, after infer.Executor) infer.Fusion {
	if f.before, f.after = before, after; f.decline {
		return nil
	}
	return f
}

func (f *fuser) Prepare(_ context.Context, request *infer.Request) (infer.FusedWork, error) {
	switch first(request.Inputs["x"]) {
	case -1:
		return nil, infer.Errorf(infer.ErrInvalid, "bad layout")
	case -2:
		panic("bad fusion")
	}
	return work{request.Inputs["x"]}, nil
}

// detector has the form of the detection ensemble: decode, letterbox, a network, and NMS.
type detector struct {
	network        *fuser
	letterbox, nms infer.Executor
	queue          *infer.Batcher
	steps          []infer.Step
}

func (r *rig) detector() *detector {
	d := &detector{
		network:   &fuser{Executor: echo("x", "y", -1, -1)},
		letterbox: r.adder(0, "x", "image geometry", -1), nms: r.adder(0, "predictions geometry", "boxes scores", -1),
	}
	d.network.Engine = "test"
	d.network.Answer = func(request *infer.Request) infer.Result {
		if request.Fused == nil {
			return d.network.Echo(request)
		}
		value := 2*first(request.Fused.(work).input) + fusedMark
		return infer.Result{Outputs: infer.Tensors{"boxes": r.filled(value, 1), "scores": r.filled(value, 1)}}
	}
	d.queue = r.batcher(d.network, infer.BatcherConfig{MaxBatchSize: 3, Dynamic: true})
	d.steps = []infer.Step{
		step(r.alone(r.adder(0, "x", "y", -1)), "x:file", "y:pixels"),
		step(r.alone(d.letterbox), "x:pixels", "image:image geometry:geometry"),
		step(d.queue, "x:image", "y:predictions"),
		step(r.alone(d.nms), "predictions:predictions geometry:geometry", "boxes:out"),
	}
	return d
}

func TestFusionIsUsedOnlyWhereNothingElseNeedsTheInside(t *testing.T) {
	r := newRig(t)
	d := r.detector()
	spy := step(r.alone(r.adder(0, "x", "y", -1)), "x:geometry", "y:spied")
	e := r.ensemble("file", "out predictions spied", append(d.steps, spy)...)
	if d.network.before != d.letterbox || d.network.after != d.nms || e.Description().Engine != "test" {
		t.Error("the network was not offered its neighbours, or its engine is not the ensemble's")
	}
	type values = map[string]int32
	input := func(name string) infer.Tensors { return infer.Tensors{name: r.filled(3, 1)} }
	r.expectValues(ask(t.Context(), e, input("file"), "out"), values{"out": 6 + fusedMark})
	r.expectValues(ask(t.Context(), e, input("pixels"), "out"), values{"out": 6 + fusedMark})
	r.expectValues(ask(t.Context(), e, input("file"), "out", "predictions"), values{"out": 6, "predictions": 3})
	r.expectValues(ask(t.Context(), e, input("file"), "out", "spied"), values{"out": 6, "spied": 3})
	r.expectValues(ask(t.Context(), e, infer.Tensors{"image": r.filled(3, 1), "geometry": r.filled(3, 1)}, "out"), values{"out": 6})

	r.expectError(ask(t.Context(), e, infer.Tensors{"file": r.filled(-1, 1)}, "out").err, infer.ErrInvalid, "bad layout")
	r.expectError(ask(t.Context(), e, infer.Tensors{"file": r.filled(-2, 1)}, "out").err, nil, "panicked: bad fusion")

	d.network.decline = true
	r.expectValues(ask(t.Context(), r.ensemble("file", "out", d.steps...), input("file")), values{"out": 6})
}

func TestFusionIsNotOfferedALastStepWithAnotherSource(t *testing.T) {
	r := newRig(t)
	d := r.detector()
	d.steps[1].Outputs = map[string]string{"image": "image"}
	d.steps[3].Inputs["geometry"] = "file"
	r.expectValues(ask(t.Context(), r.ensemble("file", "out", d.steps...), infer.Tensors{"file": r.filled(3, 1)}), map[string]int32{"out": 6})
	if d.network.after != nil {
		t.Error("Fuse was called")
	}
}

func TestFusedRequestsAreGatheredByKey(t *testing.T) {
	inBubble(t, func(r *rig) {
		d := r.detector()
		g := newGate(d.network.Executor)
		e := r.ensemble("file", "out", d.steps...)
		// Values from 90 are direct calls of the network.
		for _, value := range []int32{0, 10, 20, 90, 11, 21, 91, 12, 13, 30} {
			if value < 90 {
				start(r.Context(), e, infer.Tensors{"pixels": r.filled(value, 1)})
			} else {
				start(r.Context(), d.queue, infer.Tensors{"x": r.filled(value, 1, 1)})
			}
		}
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{0}, {10, 11, 12}, {20, 21}, {90, 91}, {13}, {30}})
	})
}

func TestFusedWorkOutlivesItsCaller(t *testing.T) {
	inBubble(t, func(r *rig) {
		d := r.detector()
		g := newGate(d.network.Executor)
		read := int32(0)
		d.network.Answer = func(request *infer.Request) infer.Result {
			read = first(request.Fused.(work).input)
			return infer.Result{Err: context.Canceled}
		}
		ctx, cancel := context.WithCancel(r.Context())
		done := start(ctx, r.ensemble("file", "out", d.steps...), infer.Tensors{"pixels": r.filled(7, 1)})
		cancel()
		r.expectError((<-done).err, context.Canceled, "")
		close(g.open)
		synctest.Wait()
		if read != 7 {
			r.Errorf("the executor read %d, want 7", read)
		}
	})
}

// BenchmarkCameraRequest includes the executor's own allocations: a result, its map and two tensors.
func BenchmarkCameraRequest(b *testing.B) {
	for _, name := range []string{"fused", "unfused"} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			d := r.detector()
			d.network.decline = name == "unfused"
			e := r.ensemble("file", "out", d.steps...)
			request := &infer.Request{Inputs: infer.Tensors{"pixels": r.filled(1, 1)}, Parameters: map[string]any{"confidence": 0.25}, Live: true}
			defer request.Inputs.Release()
			b.ReportAllocs()
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					outputs, err := e.Infer(b.Context(), request)
					if err != nil {
						b.Error(err)
					}
					outputs.Release()
				}
			})
		})
	}
}
