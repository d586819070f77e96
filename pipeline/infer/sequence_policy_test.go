package infer_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"gantry/pipeline/infer"
)

func TestDirectKeepsRowsAndPadsTheIdleOnes(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor := r.accumulator()
		var rows [][]int32 // of the last batch
		executor.Before = func(batch []*infer.Request) {
			rows = nil
			for _, request := range batch {
				in := request.Inputs
				rows = append(rows, []int32{first(in["x"]), first(in["start"]), first(in["ready"]), first(in["end"]), first(in["id"])})
			}
		}
		s := r.sequencer(executor, accumulating(infer.SequenceConfig{MaxBatchSize: 4}))
		idle := []int32{0, 0, 0, 0, 0}
		r.expectSum(r.add(s, opening(7), 1), 1)
		r.expectSum(r.add(s, opening(8), 2), 2)
		r.expectSum(r.add(s, opening(1<<32+9), 3), 3)
		r.expectBatches(rows, [][]int32{idle, idle, {3, 1, 1, 0, 9}})
		r.expectSum(r.add(s, closing(8), 4), 6)
		r.expectBatches(rows, [][]int32{idle, {4, 0, 1, 1, 8}})
		r.expectSum(r.add(s, opening(10), 5), 5)
		r.expectBatches(rows, [][]int32{idle, {5, 1, 1, 0, 10}})
		r.expectSum(r.add(s, within(7), 6), 7)
		r.expectBatches(rows, [][]int32{{6, 0, 1, 0, 7}})
	})
}

func TestSequenceBatchesAreFormedByTheStrategy(t *testing.T) {
	type batches = [][]int32
	const delay = 10 * time.Second
	// A request's value has its sequence in the units. From 100 it has another shape.
	for name, c := range map[string]struct {
		config     infer.SequenceConfig
		values     []int32
		now, later batches
	}{
		"direct ignores a delay alone":  {infer.SequenceConfig{}, []int32{1, 2}, batches{{1}, {0, 2}}, nil},
		"direct waits for its slot use": {infer.SequenceConfig{MinSlotUse: 0.5}, []int32{1, 11, 2}, batches{{1, 2}}, batches{{11}}},
		"direct parts shapes":           {infer.SequenceConfig{MinSlotUse: 0.5}, []int32{1, 102, 3}, batches{{1, 0, 3}}, batches{{0, 102}}},
		"oldest takes one of each":      {infer.SequenceConfig{Oldest: true, PreferredSizes: []int{2}}, []int32{1, 11, 21, 2, 3}, batches{{1, 2}, {11, 3}}, batches{{21}}},
		"oldest waits for a full batch": {infer.SequenceConfig{Oldest: true, Candidates: 6}, []int32{1, 2, 3, 4, 5, 6, 7}, batches{{1, 2, 3, 4}}, batches{{5, 6}}},
		"oldest stops at another shape": {infer.SequenceConfig{Oldest: true}, []int32{1, 102, 3}, batches{{1}, {102}}, batches{{3}}},
		"oldest with few candidates":    {infer.SequenceConfig{Oldest: true, Candidates: 2}, []int32{1, 2, 3}, batches{{1, 2}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				executor := r.accumulator()
				g := newGate(executor)
				close(g.open)
				c.config.MaxBatchSize, c.config.MaxQueueDelay, c.config.IdleLimit = 4, delay, time.Hour
				s := r.sequencer(executor, accumulating(c.config))
				for _, x := range c.values {
					place := infer.Sequence{Number: uint64(x % 10), Start: x%100 < 10}
					startWith(r.Context(), s, infer.Request{Inputs: infer.Tensors{"x": r.filled(x, 1, int64(1+x/100))}, Sequence: place})
				}
				time.Sleep(delay - 1)
				r.expectBatches(g.seen(), c.now)
				time.Sleep(time.Nanosecond)
				r.expectBatches(g.seen(), c.later)
			})
		})
	}
}

func TestInterleavedSequencesEachGetTheirOwnSums(t *testing.T) {
	for seed := range uint64(12) {
		inBubble(t, func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 0))
			config := accumulating(infer.SequenceConfig{
				MaxBatchSize: 1 + random.IntN(5), Oldest: seed%2 == 0, Candidates: random.IntN(8), MinSlotUse: random.Float64(),
				MaxQueueDelay: time.Duration(random.IntN(3)) * time.Millisecond, IdleLimit: time.Hour,
			})
			executor := r.accumulator()
			executor.Instances = 1 + random.IntN(3)
			executor.Before = r.watchPlaces(config)
			s := r.sequencer(executor, config)
			var clients sync.WaitGroup
			for client := range uint64(20) {
				clients.Go(func() {
					random := rand.New(rand.NewPCG(seed, client+1))
					for round := range uint64(3) {
						r.runRandomSequence(s, random, 1+client*3+round)
					}
				})
			}
			clients.Wait()
			time.Sleep(time.Second) // for batches whose callers have left
			r.expectOpen(s, 0)
			if stats := s.Statistics(); stats.Pending != 0 || stats.Cancelled == 0 || stats.Failed == 0 || stats.Succeeded < 100 {
				r.Errorf("seed %d: got %+v", seed, stats)
			}
		})
	}
}

// watchPlaces checks that a sequence keeps its row if it should, and never runs twice at once.
func (r *rig) watchPlaces(config infer.SequenceConfig) func([]*infer.Request) {
	var places, running sync.Map
	return func(batch []*infer.Request) {
		if len(batch) > config.MaxBatchSize {
			r.Errorf("a batch has %d rows, above %d", len(batch), config.MaxBatchSize)
		}
		for row, request := range batch {
			id := request.Sequence.Number
			if id == 0 {
				continue
			}
			if was, _ := places.LoadOrStore(id, row); was != row && !config.Oldest {
				r.Errorf("sequence %d moved from row %d to %d", id, was, row)
			}
			if _, twice := running.Swap(id, true); twice {
				r.Errorf("sequence %d runs twice at once", id)
			}
			defer running.Delete(id)
		}
		time.Sleep(time.Millisecond)
	}
}

// runRandomSequence sends its requests without waiting for answers. Some fail, and some sequences are cancelled.
func (r *rig) runRandomSequence(model infer.Model, random *rand.Rand, id uint64) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var requests sync.WaitGroup
	defer requests.Wait()
	length, sum := 1+random.IntN(8), int32(0)
	for i := range length {
		x := 1 + random.Int32N(100)
		if random.IntN(10) == 0 {
			x = failingValue
		} else {
			sum += x
		}
		if i > 0 && random.IntN(20) == 0 {
			cancel()
		}
		want := sum
		requests.Go(func() {
			got := askWith(ctx, model, r.adding(infer.Sequence{Number: id, Start: i == 0, End: i == length-1}, x))
			switch {
			case ctx.Err() != nil && errors.Is(got.err, context.Canceled):
			case x == failingValue:
				r.expectError(got.err, nil, "it broke")
			default:
				r.expectValues(got, map[string]int32{"y": want})
			}
		})
		time.Sleep(time.Duration(1+random.IntN(2000)) * time.Microsecond) // the fake clock moves only once it is queued
	}
}

func TestSequenceWaitsForItsOwnInstance(t *testing.T) {
	inBubble(t, func(r *rig) {
		executor, hold := r.accumulator(), make(chan struct{})
		executor.Instances = 2
		executor.Before = func(batch []*infer.Request) {
			if first(batch[len(batch)-1].Inputs["x"]) == 99 {
				<-hold
			}
		}
		s := r.sequencer(executor, accumulating(infer.SequenceConfig{MaxBatchSize: 2}))
		r.expectSum(r.add(s, opening(1), 1), 1)
		r.expectSum(r.add(s, opening(2), 2), 2)
		slow, beside := r.add(s, opening(3), 99), r.add(s, within(1), 1)
		r.expectSum(r.add(s, within(2), 2), 4)
		r.expectUnanswered(beside)
		close(hold)
		r.expectSum(slow, 99)
		r.expectSum(beside, 2)
	})
}

func TestSequencersShareARateLimit(t *testing.T) {
	inBubble(t, func(r *rig) {
		rate := &infer.RateClaim{Limiter: infer.NewRateLimiter(nil), Resources: []infer.Resource{{Name: "R", Count: 1, Global: true}}}
		executor := r.accumulator()
		g := newGate(executor)
		config := accumulating(infer.SequenceConfig{Rate: rate})
		one, other := r.add(r.sequencer(executor, config), opening(1), 1), r.add(r.sequencer(executor, config), opening(1), 2)
		r.expectBatches(g.seen(), [][]int32{{1}})
		close(g.open)
		r.expectSum(one, 1)
		r.expectSum(other, 2)
	})
}
