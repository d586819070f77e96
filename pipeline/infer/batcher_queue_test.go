package infer_test

import (
	"context"
	"maps"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/infer"
)

// post starts a request whose one item holds value, and returns when it has gone as far as it can without time passing.
func (r *rig) post(ctx context.Context, model infer.Model, value int32, request infer.Request) <-chan answer {
	if request.Inputs == nil {
		request.Inputs = infer.Tensors{"x": r.filled(value, 1)}
	}
	done := make(chan answer, 1)
	go func() {
		outputs, err := model.Infer(ctx, &request)
		request.Inputs.Release()
		values := map[string]int32{}
		for name, t := range outputs {
			values[name] = first(t)
		}
		outputs.Release()
		done <- answer{values, err}
	}()
	synctest.Wait()
	return done
}

// busy returns a batcher whose instance is held by a batch that the gate has already reported.
func (r *rig) busy(config infer.BatcherConfig) (*infer.Batcher, *gate) {
	executor := echo("x", "y", -1)
	g := newGate(executor)
	b := r.batcher(executor, config)
	r.post(r.Context(), b, -1, infer.Request{})
	r.expectBatches(g.seen(), [][]int32{{-1}})
	return b, g
}

func TestCase17EachRequestOfABatchGetsItsOwnOutputs(t *testing.T) {
	inBubble(t, func(r *rig) {
		b := r.batcher(echo("x", "y z", -1),
			infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true, PreferredSizes: []int{2, 6}, MaxQueueDelay: 10 * time.Second})
		y := r.post(r.Context(), b, 1, infer.Request{Outputs: []string{"y"}})
		z := r.post(r.Context(), b, 2, infer.Request{Outputs: []string{"z"}})
		if y, z := <-y, <-z; !maps.Equal(y.values, map[string]int32{"y": 1}) || !maps.Equal(z.values, map[string]int32{"z": 2}) {
			r.Errorf("got %v and %v", y, z)
		}
		if s := b.Statistics(); s.Batches != 1 || s.QueueTime != 0 {
			r.Errorf("got %+v, want one batch at once", s)
		}
	})
}

func TestCase19TimeoutDoesNotWaitForTheRunningBatch(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", -1)
		executor.Before = func([]*infer.Request) { time.Sleep(90 * time.Second) }
		b := r.batcher(executor, infer.BatcherConfig{Queue: infer.QueuePolicy{Timeout: 10 * time.Second}})
		began := time.Now()
		running := r.post(r.Context(), b, 0, infer.Request{})
		r.expectError((<-r.post(r.Context(), b, 1, infer.Request{})).err, infer.ErrUnavailable, "Request timeout expired")
		if s := b.Statistics(); time.Since(began) != 10*time.Second || s.Rejected != 1 || s.TimedOut != 1 || s.FailTime != 10*time.Second {
			r.Errorf("after %s: %+v", time.Since(began), s)
		}
		if got := <-running; got.err != nil {
			r.Errorf("the timeout interrupted a running request: %v", got.err)
		}
	})
}

func TestLevelsHaveTheirOwnOrderAndLimits(t *testing.T) {
	inBubble(t, func(r *rig) {
		b, g := r.busy(infer.BatcherConfig{MaxBatchSize: 2, Dynamic: true, PriorityLevels: math.MaxUint64 - 1, DefaultPriority: 2,
			Queue: infer.QueuePolicy{MaxSize: 2}, LevelQueues: map[uint64]infer.QueuePolicy{1: {MaxSize: 1}}})
		for i, priority := range []uint64{1 << 60, 0, math.MaxUint64, 1, 3} {
			r.post(r.Context(), b, int32(i), infer.Request{Priority: priority})
		}
		for _, full := range []uint64{1, 2} {
			r.expectError((<-r.post(r.Context(), b, 9, infer.Request{Priority: full})).err, infer.ErrUnavailable, "Exceeds maximum queue size")
		}
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{3, 1}, {2, 4}, {0}})
	})
}

func TestDelayedRequestsGoLastInTheirOwnLevel(t *testing.T) {
	inBubble(t, func(r *rig) {
		b, g := r.busy(infer.BatcherConfig{PriorityLevels: 2, DefaultPriority: 1,
			Queue: infer.QueuePolicy{Timeout: time.Minute, AllowOverride: true, Delay: true}})
		for i, request := range []infer.Request{{Priority: 2}, {Timeout: time.Second}, {}} {
			r.post(r.Context(), b, int32(i), request)
		}
		time.Sleep(2 * time.Second)
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{2}, {1}, {0}})
	})
}

func TestOptionalAndRaggedInputs(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x mask", "y", -1, -1)
		executor.Inputs[0].Ragged, executor.Inputs[1].Optional = true, true
		g := newGate(executor)
		b := r.batcher(executor, infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true})
		for i, maskWidth := range []int64{0, 0, 0, 2, 2, 3, 0} {
			inputs := infer.Tensors{"x": r.filled(int32(i), 1, int64(i+1))}
			if maskWidth > 0 {
				inputs["mask"] = r.filled(0, 1, maskWidth)
			}
			start(r.Context(), b, inputs)
		}
		r.expectError(ask(r.Context(), b, infer.Tensors{"mask": r.filled(0, 1, 1)}).err, infer.ErrInvalid, "missing input 'x'")
		close(g.open)
		r.expectBatches(g.seen(), [][]int32{{0}, {1, 2}, {3, 4}, {5}, {6}})
	})
}

func TestPreservedOrderHoldsAnswersBack(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := echo("x", "y", -1)
		executor.Instances = 5
		executor.Before = func(batch []*infer.Request) { time.Sleep(time.Duration(first(batch[0].Inputs["x"])) * time.Second) }
		b := r.batcher(executor, infer.BatcherConfig{PreserveOrder: true})
		head, cancelHead := context.WithCancel(r.Context())
		middle, cancelMiddle := context.WithCancel(r.Context())
		began := time.Now()
		answeredAt := func(done <-chan answer, want time.Duration) {
			r.Helper()
			if <-done; time.Since(began) != want {
				r.Errorf("answered after %s, want %s", time.Since(began), want)
			}
		}
		r.post(head, b, 9, infer.Request{})
		quick := r.post(r.Context(), b, 1, infer.Request{})
		r.post(r.Context(), b, 5, infer.Request{})
		dropped := r.post(middle, b, 1, infer.Request{})
		last := r.post(r.Context(), b, 1, infer.Request{})
		answeredAt(r.post(r.Context(), b, 1, infer.Request{Live: true}), 2*time.Second)
		cancelMiddle()
		answeredAt(dropped, 2*time.Second)
		time.AfterFunc(time.Second, cancelHead)
		answeredAt(quick, 3*time.Second)
		answeredAt(last, 5*time.Second)
		if s := b.Statistics(); s.Succeeded != 4 || s.Batches != 4 || s.Cancelled != 2 {
			r.Errorf("got %+v", s)
		}
	})
}

func TestBadBatcherConfigs(t *testing.T) {
	r := newRig(t)
	_, err := infer.NewBatcher(echo("x", "y", 1, 3), infer.BatcherConfig{MaxBatchSize: 4})
	r.expectError(err, nil, "first axis of 'x' [1,3] is not free")
	late := infer.QueuePolicy{Delay: true, Timeout: time.Second}
	type levels = map[uint64]infer.QueuePolicy
	for text, config := range map[string]infer.BatcherConfig{
		"preferred_batch_size 5 is outside":   {MaxBatchSize: 4, PreferredSizes: []int{5}},
		"default_priority_level 0 is outside": {PriorityLevels: 2},
		"default_priority_level 3 is outside": {PriorityLevels: 2, DefaultPriority: 3},
		"priority_queue_policy has level 3":   {PriorityLevels: 2, DefaultPriority: 1, LevelQueues: levels{3: {}}},
		"allows one priority level":           {PriorityLevels: 2, DefaultPriority: 1, PreserveOrder: true},
		"cannot go with timeout_action DELAY": {PreserveOrder: true, Queue: late},
		"DELAY and a timeout of 1s":           {PreserveOrder: true, PriorityLevels: 1, DefaultPriority: 1, LevelQueues: levels{1: late}},
		"queue timeout -1ns cannot be":        {Queue: infer.QueuePolicy{Timeout: -1}},
	} {
		_, err := infer.NewBatcher(echo("x", "y", -1), config)
		r.expectError(err, nil, text)
	}
}
