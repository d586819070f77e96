package infer_test

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestBatchesFollowTritonsRules(t *testing.T) {
	const delay = 10 * time.Second
	patient := infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true, PreferredSizes: []int{6, 2}, MaxQueueDelay: delay}
	eager := infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true, PreferredSizes: []int{4, 6}}
	plain := infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true}
	type batches = [][]int32 // of requests, by their place in sizes
	cases := map[string]struct {
		config     infer.BatcherConfig
		useful     int
		sizes      []int64 // of the requests that queue behind a running batch; a negative one has another width
		now, later batches
	}{
		"case 12: a lone 2 runs at once":            {patient, 0, []int64{2}, batches{{0}}, nil},
		"case 12: a lone 6 runs at once":            {patient, 0, []int64{6}, batches{{0}}, nil},
		"case 12: a lone 1 waits":                   {patient, 0, []int64{1}, nil, batches{{0}}},
		"case 12: a lone 3 waits":                   {patient, 0, []int64{3}, nil, batches{{0}}},
		"case 13: above every preferred size":       {patient, 0, []int64{7}, batches{{0}}, nil},
		"case 14: cut before the one that passes":   {patient, 0, []int64{3, 4}, batches{{0}}, batches{{1}}},
		"case 15: another shape ends a batch":       {patient, 0, []int64{1, -1}, batches{{0}}, batches{{1}}},
		"case 16: the largest preferred size":       {patient, 0, []int64{1, 1, 1, 1, 1, 1}, batches{{0, 1, 2, 3, 4, 5}}, nil},
		"case 16: the rest waits":                   {patient, 0, []int64{1, 1, 1}, batches{{0, 1}}, batches{{2}}},
		"case 18: no delay, under a preferred size": {eager, 0, []int64{1, 1, 1}, batches{{0, 1, 2}}, nil},
		"case 18: no delay, over the largest":       {eager, 0, []int64{1, 1, 1, 1, 1, 1, 1}, batches{{0, 1, 2, 3, 4, 5}, {6}}, nil},
		"case 18: no delay, between the two":        {eager, 0, []int64{1, 1, 1, 1, 1}, batches{{0, 1, 2, 3}, {4}}, nil},
		"requests are never split":                  {plain, 0, []int64{5, 4, 3}, batches{{0}, {1, 2}}, nil},
		"another shape is not passed over":          {plain, 0, []int64{1, -1, 1}, batches{{0}, {1}, {2}}, nil},
		"the useful size is a limit":                {plain, 2, []int64{1, 1, 1, 5, 1}, batches{{0, 1}, {2}, {3}, {4}}, nil},
		"the useful size does not wait":             {patient, 1, []int64{1}, batches{{0}}, nil},
		"not dynamic":                               {infer.BatcherConfig{MaxBatchSize: 8}, 0, []int64{1, 1}, batches{{0}, {1}}, nil},
		"no batch axis":                             {infer.BatcherConfig{Dynamic: true}, 0, []int64{1, 1}, batches{{0}, {1}}, nil},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				executor := echo("x", "y", -1, -1)
				executor.UsefulBatchSize = c.useful
				g := newGate(executor)
				b := r.batcher(executor, c.config)
				start(r.Context(), b, infer.Tensors{"x": r.filled(-1, 8, 1)})
				r.expectBatches(g.seen(), batches{{-1}})
				var answers []<-chan answer
				for i, size := range c.sizes {
					shape := []int64{size, 1}
					if size < 0 {
						shape = []int64{-size, 2}
					}
					answers = append(answers, start(r.Context(), b, infer.Tensors{"x": r.filled(int32(i), shape...)}))
				}
				close(g.open)
				time.Sleep(delay - time.Millisecond)
				r.expectBatches(g.seen(), c.now)
				time.Sleep(time.Millisecond)
				r.expectBatches(g.seen(), c.later)
				for i, done := range answers {
					if got := <-done; got.err != nil || got.values["y"] != int32(i) {
						r.Errorf("request %d got %v", i, got)
					}
				}
			})
		})
	}
}

func TestOverdueRequestsAllRunTogether(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", -1)
		g := newGate(executor)
		b := r.batcher(executor, infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true, PreferredSizes: []int{2}, MaxQueueDelay: time.Second})
		for i, size := range []int64{2, 1, 1, 1} {
			start(r.Context(), b, infer.Tensors{"x": r.filled(int32(i), size)})
		}
		time.Sleep(time.Second)
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{0}, {1, 2, 3}})
		want := infer.Statistics{Succeeded: 4, Items: 5, Batches: 2,
			RequestTime: 4 * time.Second, QueueTime: 3 * time.Second, ComputeTime: time.Second, Last: time.Now(),
			BySize: []infer.BatchStatistics{{Size: 2, Count: 1, Time: time.Second}, {Size: 3, Count: 1}}}
		if got := b.Statistics(); !reflect.DeepEqual(got, want) {
			r.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestInstancesRunAtOnce(t *testing.T) {
	for limit, want := range map[int]int{0: 3, 2: 2, 9: 3} {
		inBubble(t, func(r *rig) {
			executor := echo("x", "y", 1)
			executor.Instances = 3
			g := newGate(executor)
			b := r.batcher(executor, infer.BatcherConfig{MaxInstances: limit})
			for range 5 {
				start(r.Context(), b, infer.Tensors{"x": r.filled(0, 1)})
			}
			if got := len(g.seen()); got != want {
				r.Errorf("limit %d: %d batches run at once, want %d", limit, got, want)
			}
			close(g.open)
			synctest.Wait()
		})
	}
}

func TestCase11FullQueueRefusesTheNewcomer(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", 1)
		g := newGate(executor)
		b := r.batcher(executor, infer.BatcherConfig{Queue: infer.QueuePolicy{MaxSize: 1}})
		start(r.Context(), b, infer.Tensors{"x": r.filled(0, 1)})
		start(r.Context(), b, infer.Tensors{"x": r.filled(1, 1)})
		r.expectError(ask(r.Context(), b, infer.Tensors{"x": r.filled(2, 1)}).err, infer.ErrUnavailable, "Exceeds maximum queue size")
		if stats := b.Statistics(); stats.Rejected != 1 || stats.Pending != 1 {
			r.Errorf("got %+v, want 1 rejected and 1 pending", stats)
		}
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{0}, {1}})
	})
}

func TestCancelledCallerLeavesAtOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", 1)
		g := newGate(executor)
		var readLate int32
		executor.Answer = func(request *infer.Request) infer.Result {
			readLate = first(request.Inputs["x"])
			return infer.Result{Outputs: infer.Tensors{"y": r.filled(0, 1)}}
		}
		b := r.batcher(executor, infer.BatcherConfig{})
		ctx, cancel := context.WithCancel(r.Context())
		running := start(ctx, b, infer.Tensors{"x": r.filled(7, 1)})
		waiting := start(ctx, b, infer.Tensors{"x": r.filled(8, 1)})
		cancel()
		r.expectError((<-running).err, context.Canceled, "")
		r.expectError((<-waiting).err, context.Canceled, "")
		r.expectError(ask(ctx, b, infer.Tensors{"x": r.filled(9, 1)}).err, context.Canceled, "")
		r.expectBuffers(1) // the one that the executor still reads
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{7}})
		if stats := b.Statistics(); readLate != 7 || !reflect.DeepEqual(stats, infer.Statistics{Cancelled: 3, Last: time.Now()}) {
			r.Errorf("the executor read %d, and the statistics are %+v", readLate, stats)
		}
	})
}

func TestInputsAreChecked(t *testing.T) {
	r := newRig(t)
	b := r.batcher(echo("a b", "y z", -1, 2), infer.BatcherConfig{MaxBatchSize: 4})
	for text, inputs := range map[string]infer.Tensors{
		"missing input 'b'":                             {"a": r.filled(0, 1, 2)},
		"input 'c' for model 'm', which takes 'a', 'b'": {"a": r.filled(0, 1, 2), "b": r.filled(0, 1, 2), "c": r.filled(0, 1)},
		"is 'BYTES', but model 'm' expects 'INT32'":     {"a": tensor.FromElements(nil), "b": r.filled(0, 1, 2)},
		"Expected [-1,2], got [1,3]":                    {"a": r.filled(0, 1, 3), "b": r.filled(0, 1, 2)},
		"Expected [-1,2], got []":                       {"a": r.filled(0), "b": r.filled(0, 1, 2)},
		"batch size 5, but model 'm' takes 1 to 4":      {"a": r.filled(0, 5, 2), "b": r.filled(0, 5, 2)},
		"batch size 0":                                  {"a": r.filled(0, 0, 2), "b": r.filled(0, 0, 2)},
		"batch size 2, but another input":               {"a": r.filled(0, 1, 2), "b": r.filled(0, 2, 2)},
	} {
		r.expectError(ask(t.Context(), b, inputs).err, infer.ErrInvalid, text)
	}
	good := func() infer.Tensors { return infer.Tensors{"a": r.filled(1, 1, 2), "b": r.filled(2, 1, 2)} }
	r.expectError(ask(t.Context(), b, good(), "q").err, infer.ErrInvalid, "output 'q' for model 'm', which gives 'y', 'z'")
	if got := ask(t.Context(), b, good(), "z"); !maps.Equal(got.values, map[string]int32{"z": 2}) {
		t.Errorf("got %v, want only z", got)
	}
	if stats := b.Statistics(); stats.Invalid != 9 || stats.Succeeded != 1 {
		t.Errorf("got %+v", stats)
	}
}

// silent is an executor that forgets its results.
type silent struct{ infer.Executor }

func (silent) Execute([]*infer.Request) []infer.Result { return nil }

func TestFaultyExecutorFailsOnlyItsBatch(t *testing.T) {
	r := newRig(t)
	executor := echo("x", "y", 1)
	executor.Answer = func(request *infer.Request) infer.Result {
		switch first(request.Inputs["x"]) {
		case 0:
			panic("out of range")
		case 1:
			return infer.Result{Outputs: infer.Tensors{"other": r.filled(0, 1), "y": nil}}
		case 2:
			return infer.Result{Outputs: infer.Tensors{"y": r.filled(0, 2)}}
		case 3:
			return infer.Result{Outputs: infer.Tensors{"y": r.filled(0, 1)}, Err: infer.ErrDeviceLost}
		}
		return executor.Echo(request)
	}
	b := r.batcher(executor, infer.BatcherConfig{})
	for value, text := range []string{"panicked: out of range", "gave no output 'y'", "describes it as INT32 [1]", "device lost"} {
		r.expectError(ask(t.Context(), b, infer.Tensors{"x": r.filled(int32(value), 1)}).err, nil, text)
	}
	if got := ask(t.Context(), b, infer.Tensors{"x": r.filled(9, 1)}); got.values["y"] != 9 || b.Statistics().Failed != 4 {
		t.Errorf("after the faults: got %v, and %+v", got, b.Statistics())
	}
	b = r.batcher(silent{executor}, infer.BatcherConfig{})
	r.expectError(ask(t.Context(), b, infer.Tensors{"x": r.filled(9, 1)}).err, nil, "gave 0 results for 1 requests")
}

func TestCloseFinishesTheRunningAndFailsTheWaiting(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", 1)
		g := newGate(executor)
		b := r.batcher(executor, infer.BatcherConfig{})
		running := start(r.Context(), b, infer.Tensors{"x": r.filled(1, 1)})
		waiting := start(r.Context(), b, infer.Tensors{"x": r.filled(2, 1)})
		closed := make(chan error)
		go func() { closed <- b.Close() }()
		r.expectError((<-waiting).err, infer.ErrUnavailable, "shutting down")
		r.expectError(ask(r.Context(), b, infer.Tensors{"x": r.filled(3, 1)}).err, infer.ErrUnavailable, "shutting down")
		if executor.Closes.Load() != 0 {
			r.Error("the executor was closed under a running batch")
		}
		close(g.open)
		if err := errors.Join((<-running).err, <-closed, b.Close()); err != nil || executor.Closes.Load() != 1 {
			r.Errorf("got %v, and %d closes", err, executor.Closes.Load())
		}
	})
}

func TestHungBatchIsSeen(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", 1)
		g := newGate(executor)
		b := r.batcher(executor, infer.BatcherConfig{})
		time.Sleep(time.Hour)
		done := start(r.Context(), b, infer.Tensors{"x": r.filled(1, 1)})
		time.Sleep(time.Minute)
		if got := b.RunningFor(); got != time.Minute {
			r.Errorf("running for %s, want a minute", got)
		}
		r.expectError(b.Close(), nil, "hangs: a batch has run for 1m30s")
		close(g.open)
		<-done
		if b.RunningFor() != 0 || executor.Closes.Load() != 0 {
			r.Errorf("afterwards: running for %s, and %d closes", b.RunningFor(), executor.Closes.Load())
		}
	})
}
