package infer_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// counter is a decoupled model that sends 1 to x, each as the first value of a y of the given length, from inside Execute.
func (r *rig) counter(length int64) *testexecutor.Executor {
	e := echo("x", "y", -1)
	e.Decoupled = true
	e.Answer = func(request *infer.Request) infer.Result {
		for i := range first(request.Inputs["x"]) {
			y, err := tensor.New(r.pool, tensor.Int32, length)
			if err == nil {
				tensor.Values[int32](y)[0] = i + 1
				err = request.Emit(infer.Tensors{"y": y})
			}
			if err != nil {
				return infer.Result{Err: err}
			}
		}
		return infer.Result{}
	}
	return e
}

// kept is a request that has outlived Execute, for the test to answer.
type kept struct {
	emit func(infer.Tensors) error
	done <-chan struct{}
	end  chan infer.Result
}

func keeper() (*testexecutor.Executor, chan kept) {
	e, requests := echo("x", "y", -1), make(chan kept, 10)
	e.Decoupled = true
	e.Answer = func(request *infer.Request) infer.Result {
		k := kept{request.Emit, request.Context().Done(), make(chan infer.Result, 1)}
		requests <- k
		return infer.Result{Later: k.end}
	}
	return e, requests
}

// hearer is a call in progress. Its fields may be read once done is closed, or after synctest.Wait.
type hearer struct {
	values []int32 // the first of each response's y; negated for the final one
	err    error
	done   chan struct{}
}

// listen calls pace, unless that is nil, after each response.
func (r *rig) listen(ctx context.Context, model infer.Model, request infer.Request, x int32, pace func() error) *hearer {
	l := &hearer{done: make(chan struct{})}
	request.Inputs = infer.Tensors{"x": r.filled(x, 1)}
	request.Emit = func(response infer.Tensors) error {
		l.values = append(l.values, first(response["y"]))
		if response.Release(); pace != nil {
			return pace()
		}
		return nil
	}
	go func() {
		defer close(l.done)
		defer request.Inputs.Release()
		var final infer.Tensors
		if final, l.err = model.Infer(ctx, &request); final != nil {
			l.values = append(l.values, -first(final["y"]))
			final.Release()
		}
	}()
	synctest.Wait()
	return l
}

func (r *rig) expectHeard(l *hearer, want ...int32) {
	r.Helper()
	if <-l.done; l.err != nil || !slices.Equal(l.values, want) {
		r.Errorf("got %v and error %v, want %v", l.values, l.err, want)
	}
}

func TestDecoupledGivesAnyNumberOfResponses(t *testing.T) {
	inBubble(t, func(r *rig) {
		b := r.batcher(r.counter(1), infer.BatcherConfig{})
		r.expectHeard(r.listen(r.Context(), b, infer.Request{}, 0, nil))
		r.expectHeard(r.listen(r.Context(), b, infer.Request{}, 3, nil), 1, 2, 3)
		r.expectError(ask(r.Context(), b, infer.Tensors{"x": r.filled(1, 1)}).err, infer.ErrInvalid, "is decoupled")
		if stats := b.Statistics(); stats.Succeeded != 2 || stats.Invalid != 1 || stats.Batches != 2 {
			r.Errorf("got %+v", stats)
		}
	})
}

func TestARequestThatOutlivesExecuteFreesItsInstance(t *testing.T) {
	inBubble(t, func(r *rig) {
		e, requests := keeper()
		b := r.batcher(e, infer.BatcherConfig{})
		early, late := r.listen(r.Context(), b, infer.Request{}, 0, nil), r.listen(r.Context(), b, infer.Request{}, 0, nil)
		failing, succeeding := <-requests, <-requests
		if time.Sleep(time.Hour); b.RunningFor() != 0 || b.Statistics().Succeeded != 0 {
			r.Errorf("running for %s, with %+v", b.RunningFor(), b.Statistics())
		}
		_ = succeeding.emit(infer.Tensors{"y": r.filled(7, 1), "hidden": r.filled(0, 1)})
		succeeding.end <- infer.Result{Outputs: infer.Tensors{"y": r.filled(8, 1)}}
		r.expectHeard(late, 7, -8)
		r.expectError(succeeding.emit(infer.Tensors{"y": r.filled(9, 1)}), nil, "is over")

		_ = failing.emit(infer.Tensors{"y": r.filled(1, 1)})
		r.expectError(failing.emit(infer.Tensors{"y": r.filled(2, 1, 1)}), nil, "describes it as")
		<-early.done
		r.expectError(early.err, nil, "describes it as")
		if stats := b.Statistics(); !slices.Equal(early.values, []int32{1}) || stats.Succeeded != 1 || stats.Failed != 1 {
			r.Errorf("got %v, with %+v", early.values, stats)
		}
	})
}

func TestAModelSeesItsStreamEnd(t *testing.T) {
	gone := errors.New("the socket broke")
	for _, want := range []error{context.Canceled, gone, infer.ErrUnavailable} {
		inBubble(t, func(r *rig) {
			e, requests := keeper()
			b := r.batcher(e, infer.BatcherConfig{})
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			l, request := r.listen(ctx, b, infer.Request{}, 0, func() error { return gone }), <-requests
			switch {
			case errors.Is(want, gone):
				_ = request.emit(infer.Tensors{"y": r.filled(1, 1)})
			case errors.Is(want, context.Canceled):
				cancel()
			default:
				_ = b.Close()
			}
			<-request.done
			<-l.done
			r.expectError(l.err, want, "")
			r.expectError(request.emit(infer.Tensors{"y": r.filled(1, 1)}), nil, "")
		})
	}
}

func TestASlowReaderHoldsNobodyUp(t *testing.T) {
	const large = 6 << 20 // elements, so that two such responses fill a stream's room
	every := func(pause time.Duration) func() error { return func() error { time.Sleep(pause); return nil } }
	inBubble(t, func(r *rig) {
		began := time.Now()
		small := r.batcher(r.counter(1), infer.BatcherConfig{})
		slow := r.listen(r.Context(), small, infer.Request{}, 3, every(time.Minute))
		if r.expectHeard(r.listen(r.Context(), small, infer.Request{}, 1, nil), 1); time.Since(began) > 0 {
			r.Errorf("the second request waited %s", time.Since(began))
		}
		r.expectHeard(slow, 1, 2, 3)
	})
	inBubble(t, func(r *rig) {
		b := r.batcher(r.counter(large), infer.BatcherConfig{})
		alone := r.listen(r.Context(), b, infer.Request{}, 6, every(20*time.Second))
		if time.Sleep(45 * time.Second); b.RunningFor() > 20*time.Second {
			r.Errorf("a model that sends seems to hang for %s", b.RunningFor())
		}
		r.expectHeard(alone, 1, 2, 3, 4, 5, 6)

		began, trickling := time.Now(), r.listen(r.Context(), b, infer.Request{}, 99, every(time.Second))
		if r.expectHeard(r.listen(r.Context(), b, infer.Request{Live: true}, 0, nil)); time.Since(began) > 3*time.Second {
			r.Errorf("the camera waited %s", time.Since(began))
		}
		stalled := r.listen(r.Context(), b, infer.Request{}, 99, every(time.Hour))
		for _, l := range []*hearer{trickling, stalled} {
			<-l.done
			r.expectError(l.err, infer.ErrUnavailable, "read too slowly")
		}
	})
}

func TestASequenceGoesOnWhileItsFirstRequestStreams(t *testing.T) {
	inBubble(t, func(r *rig) {
		e, requests := keeper()
		s, err := infer.NewSequencer(e, infer.SequenceConfig{Name: "m"})
		if err != nil {
			r.Fatal(err)
		}
		defer s.Close()
		executed := make(chan struct{})
		opening := r.listen(r.Context(), s, infer.Request{Sequence: infer.Sequence{Number: 1, Start: true}, Executed: func() { close(executed) }}, 0, nil)
		<-executed
		closing := r.listen(r.Context(), s, infer.Request{Sequence: infer.Sequence{Number: 1, End: true}}, 0, nil)
		for _, request := range []kept{<-requests, <-requests} {
			_ = request.emit(infer.Tensors{"y": r.filled(5, 1)})
			request.end <- infer.Result{}
		}
		r.expectHeard(opening, 5)
		r.expectHeard(closing, 5)
	})
}
