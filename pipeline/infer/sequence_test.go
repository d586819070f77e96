package infer_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"gantry/pipeline/infer"
)

const needsStart = "must specify the START flag"

func TestSequenceAdmission(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := r.sequencer(r.accumulator(), accumulating(infer.SequenceConfig{MaxBatchSize: 2}))
		r.expectSum(r.add(s, opening(1), 5), 5)
		for text, request := range map[string]infer.Request{
			"non-zero or non-empty":              r.adding(infer.Sequence{Start: true}, 1),
			"sequence 2 to model 'm' must":       r.adding(within(2), 1),
			"send sequence_id as a number":       r.adding(infer.Sequence{Text: "1", Start: true}, 1),
			"may have 1024":                      r.adding(infer.Sequence{Text: strings.Repeat("a", 1025), Start: true}, 1),
			"must specify batch-size 1":          {Inputs: infer.Tensors{"x": r.filled(1, 2, 1)}, Sequence: closing(1)},
			"unexpected inference input 'sum'":   {Inputs: infer.Tensors{"x": r.filled(1, 1, 1), "sum": r.filled(1, 1, 1)}, Sequence: within(1)},
			"unexpected inference output 'next'": {Inputs: infer.Tensors{"x": r.filled(1, 1, 1)}, Outputs: []string{"next"}, Sequence: within(1)},
		} {
			r.expectError(askWith(r.Context(), s, request).err, infer.ErrInvalid, text)
		}
		r.expectSum(r.add(s, within(1), 1), 6)
		r.expectSum(r.add(s, opening(1), 2), 2)
		r.expectOpen(s, 1)
		r.expectSum(r.add(s, closing(1), 2), 4)
		r.expectError((<-r.add(s, within(1), 1)).err, infer.ErrInvalid, needsStart)
		r.expectSum(r.add(s, infer.Sequence{Number: 1, Start: true, End: true}, 7), 7)
		r.expectOpen(s, 0)
		if stats := s.Statistics(); stats.Succeeded != 5 || stats.Items != 5 || stats.Batches != 5 || stats.Invalid != 8 || stats.Last.IsZero() {
			r.Errorf("got %+v", stats)
		}
	})
}

func TestSequenceBacklogIsFirstInFirstOut(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := r.sequencer(r.accumulator(), accumulating(infer.SequenceConfig{}))
		r.expectSum(r.add(s, opening(1), 1), 1)
		second, third := r.add(s, opening(2), 20), r.add(s, opening(3), 300)
		secondEnd, secondAgain := r.add(s, closing(2), 20), r.add(s, opening(2), 4000)
		r.expectUnanswered(second)
		r.expectOpen(s, 4)
		if pending := s.Statistics().Pending; pending != 4 {
			r.Errorf("%d requests are pending, want 4", pending)
		}
		r.expectSum(r.add(s, closing(1), 1), 2)
		r.expectSum(second, 20)
		r.expectSum(secondEnd, 40)
		r.expectSum(third, 300)
		r.expectUnanswered(secondAgain)
		r.expectSum(r.add(s, closing(3), 1), 301)
		r.expectSum(secondAgain, 4000)
	})
}

func TestSequenceTimeoutAppliesOnlyInTheBacklog(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := r.accumulator()
		g := newGate(executor)
		s := r.sequencer(executor, accumulating(infer.SequenceConfig{IdleLimit: time.Hour}))
		hurried := func(place infer.Sequence) <-chan answer {
			request := r.adding(place, 1)
			request.Timeout = time.Second
			return startWith(r.Context(), s, request)
		}
		running, slotted := hurried(opening(1)), hurried(within(1))
		patient, backlogged := r.add(s, opening(2), 1), hurried(within(2))
		time.Sleep(time.Second - 1)
		r.expectUnanswered(backlogged)
		r.expectError((<-backlogged).err, infer.ErrUnavailable, "Request timeout expired")
		r.expectError((<-patient).err, infer.ErrUnavailable, "Request timeout expired")
		r.expectError((<-r.add(s, within(2), 1)).err, infer.ErrInvalid, needsStart)
		close(g.open)
		r.expectSum(running, 1)
		r.expectSum(slotted, 2)
		if stats := s.Statistics(); stats.TimedOut != 2 || stats.FailTime != 2*time.Second || stats.QueueTime != time.Second || stats.Pending != 0 {
			r.Errorf("got %+v", stats)
		}
	})
}

func TestSequenceIdleLimit(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor, takes := r.accumulator(), 300*time.Millisecond
		executor.Before = func([]*infer.Request) { time.Sleep(takes) }
		s := r.sequencer(executor, accumulating(infer.SequenceConfig{}))
		r.expectSum(r.add(s, opening(1), 1), 1)
		backlogged := r.add(s, opening(2), 10)
		for sum := int32(2); sum < 5; sum++ {
			time.Sleep(700*time.Millisecond - 1)
			r.expectSum(r.add(s, within(1), 1), sum)
		}
		time.Sleep(700*time.Millisecond - 1)
		r.expectOpen(s, 2)
		time.Sleep(time.Nanosecond)
		r.expectOpen(s, 1)
		r.expectError((<-r.add(s, within(1), 1)).err, infer.ErrInvalid, needsStart)
		r.expectSum(backlogged, 10)

		takes = 5 * time.Second // a client that waits for its answer is not idle
		r.expectSum(r.add(s, within(2), 10), 20)
		time.Sleep(time.Second - 1)
		r.expectOpen(s, 1)
		time.Sleep(time.Nanosecond)
		r.expectOpen(s, 0)
	})
}

func TestFailedRequestLeavesItsSequenceAsItWas(t *testing.T) {
	for text, x := range map[string]int32{"it broke": failingValue, "panicked: it burst": panicValue, "gave output 'next' as INT32 [1,2]": badState} {
		inBubble(t, func(r *rig) {
			s := r.sequencer(r.accumulator(), accumulating(infer.SequenceConfig{}))
			r.expectError((<-r.add(s, opening(1), x)).err, nil, text)
			r.expectSum(r.add(s, within(1), 3), 3)
			r.expectError((<-r.add(s, within(1), x)).err, nil, text)
			r.expectSum(r.add(s, within(1), 4), 7)
			r.expectError((<-r.add(s, opening(1), x)).err, nil, text)
			r.expectSum(r.add(s, within(1), 1), 1)
			r.expectError((<-r.add(s, closing(1), x)).err, nil, text)
			r.expectOpen(s, 0)
		})
	}
}

func TestCancellingARequestEndsItsSequence(t *testing.T) {
	for _, which := range []string{"running", "waiting", "arriving"} {
		inBubble(t, func(r *rig) {
			executor := r.accumulator()
			g := newGate(executor)
			s := r.sequencer(executor, accumulating(infer.SequenceConfig{}))
			ctx, cancel := context.WithCancel(r.Context())
			contexts := map[string]context.Context{"running": r.Context(), "waiting": r.Context(), "arriving": r.Context(), which: ctx}
			running := startWith(contexts["running"], s, r.adding(opening(1), 1))
			earlier := r.add(s, within(1), 2)
			waiting := startWith(contexts["waiting"], s, r.adding(within(1), 3))
			dropped, next := startWith(ctx, s, r.adding(opening(2), 4)), r.add(s, opening(3), 5)
			cancel()
			if which == "arriving" {
				r.expectError(askWith(ctx, s, r.adding(within(1), 6)).err, context.Canceled, "")
			}
			for _, done := range []<-chan answer{earlier, waiting, dropped} {
				r.expectError((<-done).err, context.Canceled, "")
			}
			if which == "running" {
				r.expectError((<-running).err, context.Canceled, "")
			}
			r.expectError((<-r.add(s, within(1), 1)).err, infer.ErrInvalid, needsStart)
			r.expectBatches(g.seen(), [][]int32{{1}})
			close(g.open)
			if which != "running" {
				r.expectSum(running, 1)
			}
			r.expectSum(next, 5)
			r.expectBatches(g.seen(), [][]int32{{5}})
			r.expectOpen(s, 1)
		})
	}
}

func TestFullBacklogDoesNotShutOutASequenceInItsSlot(t *testing.T) {
	inBubble(t, func(r *rig) {
		s := r.sequencer(r.accumulator(), accumulating(infer.SequenceConfig{}))
		r.expectSum(r.add(s, opening(1), 1), 1)
		const limit = 4096
		answers := make(chan answer, limit+1)
		for id := range uint64(limit + 1) {
			go func() {
				answers <- askWith(r.Context(), s, r.adding(infer.Sequence{Number: id + 2, Start: true, End: true}, 7))
			}()
		}
		r.expectError((<-answers).err, infer.ErrUnavailable, "Exceeds maximum queue size")
		r.expectOpen(s, limit+1)
		r.expectSum(r.add(s, closing(1), 1), 2)
		for range limit {
			r.expectSum(answers, 7)
		}
		r.expectOpen(s, 0)
	})
}

func TestSequencerCloseFailsWhatWaitsAndFinishesWhatRuns(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := r.accumulator()
		g := newGate(executor)
		s := r.sequencer(executor, accumulating(infer.SequenceConfig{}))
		running, slotted, backlogged := r.add(s, opening(1), 1), r.add(s, within(1), 1), r.add(s, opening(2), 1)
		closed := make(chan error)
		go func() { closed <- s.Close() }()
		r.expectError((<-slotted).err, infer.ErrUnavailable, "shutting down")
		r.expectError((<-backlogged).err, infer.ErrUnavailable, "shutting down")
		r.expectError((<-r.add(s, opening(3), 1)).err, infer.ErrUnavailable, "shutting down")
		time.Sleep(time.Second)
		if s.RunningFor() != time.Second || executor.Closes.Load() != 0 {
			r.Errorf("running for %s, and closed %d times", s.RunningFor(), executor.Closes.Load())
		}
		close(g.open)
		r.expectSum(running, 1)
		if err := <-closed; err != nil || s.Close() != nil || executor.Closes.Load() != 1 {
			r.Errorf("got %v, and %d closes", err, executor.Closes.Load())
		}
		r.expectOpen(s, 0)
	})
}
