package infer_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// watched returns a batcher that a camera has just used, and whose executor takes a second for each item.
func (r *rig) watched(executor *testexecutor.Executor) *infer.Batcher {
	executor.Before = func(batch []*infer.Request) { time.Sleep(time.Duration(batchItems(batch)) * time.Second) }
	b := r.batcher(executor, infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true, Queue: infer.QueuePolicy{Timeout: time.Second}})
	if err := callAndDrop(r.Context(), b, &infer.Request{Inputs: infer.Tensors{"x": r.filled(0, 1, 1)}, Live: true}); err != nil {
		r.Fatal(err)
	}
	time.Sleep(time.Second)
	return b
}

// counting is a batch of items of one value each: 1, 2, 3...
func (r *rig) counting(items int64) infer.Tensors {
	t := r.filled(0, items, 1)
	for i := range items {
		tensor.Values[int32](t)[i] = int32(i + 1)
	}
	return infer.Tensors{"x": t}
}

func TestSlicedRequestGetsTheWholeAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		width func(x []int32) int // of the output's rows
		idle  time.Duration
		runs  []int
	}{
		"rows alike":            {func([]int32) int { return 2 }, 0, []int{1, 1, 1, 1}},
		"rows that differ":      {func(x []int32) int { return int(slices.Max(x)) }, 0, []int{1, 1, 4}},
		"the cameras have gone": {func([]int32) int { return 2 }, time.Hour, []int{4}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				executor := echo("x", "y", -1, -1)
				executor.Outputs[0].Type = tensor.Bytes
				var runs []int
				executor.Answer = func(request *infer.Request) infer.Result {
					x := tensor.Values[int32](request.Inputs["x"])
					runs = append(runs, len(x))
					return infer.Result{Outputs: infer.Tensors{"y": spelled(x, c.width(x))}}
				}
				b := r.watched(executor)
				time.Sleep(c.idle)
				inputs, x := r.counting(4), []int32{1, 2, 3, 4}
				defer inputs.Release()
				outputs, err := b.Infer(r.Context(), &infer.Request{Inputs: inputs})
				if err != nil {
					r.Fatal(err)
				}
				got, want := outputs["y"], spelled(x, c.width(x))
				if !slices.Equal(got.Shape, want.Shape) || !bytes.Equal(got.Bytes(), want.Bytes()) || !slices.Equal(runs[1:], c.runs) {
					r.Errorf("got %v %q in runs of %v", got.Shape, got.Elements(), runs[1:])
				}
				if s := b.Statistics(); s.Batches != 2 || s.Items != 5 || s.BySize[1].Size != 4 {
					r.Errorf("got %+v, want the request as one batch of 4", s)
				}
			})
		})
	}
}

// spelled has a row for each value, of texts as long as that.
func spelled(values []int32, width int) *tensor.Tensor {
	var texts [][]byte
	for _, value := range values {
		texts = append(texts, slices.Repeat([][]byte{bytes.Repeat([]byte("a"), int(value))}, width)...)
	}
	t := tensor.FromElements(texts...)
	t.Shape = []int64{int64(len(values)), int64(width)}
	return t
}

func TestSlicedRequestStopsEarly(t *testing.T) {
	for _, cause := range []string{"context canceled", "shutting down", "bad item"} {
		inBubble(t, func(r *rig) {
			executor, runs := echo("x", "y", -1, -1), 0
			executor.Answer = func(request *infer.Request) infer.Result {
				if runs++; cause == "bad item" && first(request.Inputs["x"]) == 3 {
					return infer.Result{Err: errors.New(cause)}
				}
				return executor.Echo(request)
			}
			b := r.watched(executor)
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			done := start(ctx, b, r.counting(8))
			time.Sleep(2500 * time.Millisecond)
			switch cause {
			case "context canceled":
				cancel()
			case "shutting down":
				_ = b.Close()
			}
			r.expectError((<-done).err, nil, cause)
			time.Sleep(time.Minute)
			if err := b.Close(); err != nil || runs != 1+3 {
				r.Errorf("%s: %d runs, and closing gave %v", cause, runs, err)
			}
		})
	}
}
