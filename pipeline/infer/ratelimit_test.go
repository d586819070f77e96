package infer_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"time"

	"gantry/pipeline/infer"
)

func claim(limiter *infer.RateLimiter, count, priority int) *infer.RateClaim {
	return &infer.RateClaim{Limiter: limiter, Resources: []infer.Resource{{Name: "R", Count: count}}, Priority: priority}
}

func TestPoolsDecideWhatRunsAtOnce(t *testing.T) {
	type resources = []infer.Resource
	for name, c := range map[string]struct {
		pools, claims resources // a model of two instances for each claim
		want          int
	}{
		"the largest demand is the size": {nil, resources{{Name: "R", Count: 2}, {Name: "R", Count: 1}}, 1},
		"a given size":                   {resources{{Name: "R", Count: 3, Device: -1}}, resources{{Name: "R", Count: 1}, {Name: "R", Count: 1}}, 3},
		"other names are apart":          {nil, resources{{Name: "R", Count: 1}, {Name: "S", Count: 1}}, 2},
		"devices are apart":              {nil, resources{{Name: "R", Count: 1}, {Name: "R", Count: 1, Device: 1}}, 2},
		"a global pool spans devices":    {nil, resources{{Name: "R", Count: 1, Global: true}, {Name: "R", Count: 1, Global: true, Device: 1}}, 1},
		"a device's own size wins": {resources{{Name: "R", Count: 2, Device: 1}, {Name: "R", Count: 1, Device: -1}},
			resources{{Name: "R", Count: 1}, {Name: "R", Count: 1, Device: 1}}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				limiter, executor := infer.NewRateLimiter(c.pools), echo("x", "y", -1)
				executor.Instances = 2
				g := newGate(executor)
				for _, resource := range c.claims {
					b := r.batcher(executor, infer.BatcherConfig{Rate: &infer.RateClaim{Limiter: limiter, Resources: resources{resource}}})
					r.post(r.Context(), b, 0, infer.Request{})
					r.post(r.Context(), b, 0, infer.Request{})
				}
				atOnce := len(g.seen())
				close(g.open)
				if later := len(g.seen()); atOnce != c.want || atOnce+later != 4 {
					r.Errorf("%d ran at once and %d later, want %d at once and 4 in all", atOnce, later, c.want)
				}
			})
		})
	}
}

func TestTurnsFollowPriorityWhateverTheDemand(t *testing.T) {
	inBubble(t, func(r *rig) {
		limiter, executor := infer.NewRateLimiter(nil), echo("x", "y", -1)
		executor.Before = func([]*infer.Request) { time.Sleep(time.Millisecond) }
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		var group sync.WaitGroup
		var models []*infer.Batcher
		priorities := []int{0, 2, 4}
		for i, count := range []int{3, 2, 3} {
			b := r.batcher(executor, infer.BatcherConfig{Rate: claim(limiter, count, priorities[i])})
			models = append(models, b)
			for range 3 {
				group.Go(func() {
					for ctx.Err() == nil {
						ask(ctx, b, infer.Tensors{"x": r.filled(0, 1)})
					}
				})
			}
		}
		group.Wait()
		for i, want := range []float64{4000.0 / 7, 2000.0 / 7, 1000.0 / 7} {
			if got := models[i].Statistics().Succeeded; math.Abs(float64(got)-want) > 10 {
				r.Errorf("priority %d had %d turns, want about %.0f", priorities[i], got, want)
			}
		}
	})
}

func TestRequestsStayQueuedWhileTheyWaitForResources(t *testing.T) {
	inBubble(t, func(r *rig) {
		limiter := infer.NewRateLimiter(nil)
		_, holder := r.busy(infer.BatcherConfig{Rate: claim(limiter, 1, 0)})
		executor := echo("x", "y", -1)
		g := newGate(executor)
		close(g.open)
		config := infer.BatcherConfig{MaxBatchSize: 4, Dynamic: true, Queue: infer.QueuePolicy{Timeout: time.Second}, Rate: claim(limiter, 1, 0)}
		b, closing := r.batcher(executor, config), r.batcher(executor, config)
		r.expectError((<-r.post(r.Context(), b, 0, infer.Request{})).err, infer.ErrUnavailable, "timeout expired")
		r.post(r.Context(), b, 1, infer.Request{})
		r.post(r.Context(), b, 2, infer.Request{})
		refused := r.post(r.Context(), closing, 3, infer.Request{})
		if err := closing.Close(); err != nil || b.RunningFor() != 0 {
			r.Errorf("closing gave %v, and the waiting model has run for %s", err, b.RunningFor())
		}
		r.expectError((<-refused).err, infer.ErrUnavailable, "shutting down")
		close(holder.open)
		r.expectBatches(g.seen(), [][]int32{{1, 2}})
	})
}

func TestImpossibleClaimsAreRefusedAndForgotten(t *testing.T) {
	r := newRig(t)
	limiter := infer.NewRateLimiter([]infer.Resource{{Name: "R", Count: 2, Device: -1}})
	global := &infer.RateClaim{Limiter: limiter, Resources: []infer.Resource{{Name: "R", Count: 1, Global: true}}}
	b := r.batcher(echo("x", "y", -1), infer.BatcherConfig{Rate: claim(limiter, 1, 0)})
	for text, rate := range map[string]*infer.RateClaim{
		"needs 3 of rate limiter resource 'R', but --rate-limit-resource gives 2": claim(limiter, 3, 0),
		"cannot be negative":         claim(limiter, -1, 0),
		"both global and per device": global,
	} {
		_, err := infer.NewBatcher(echo("x", "y", -1), infer.BatcherConfig{Rate: rate})
		r.expectError(err, nil, text)
	}
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	r.batcher(echo("x", "y", -1), infer.BatcherConfig{Rate: global})
}

func TestSequenceModelWaitsForResourcesToo(t *testing.T) {
	inBubble(t, func(r *rig) {
		limiter := infer.NewRateLimiter(nil)
		b, holder := r.busy(infer.BatcherConfig{Rate: claim(limiter, 1, 0)})
		s, err := infer.NewSequencer(echo("x", "y", 1), infer.SequenceConfig{Rate: claim(limiter, 1, 0)})
		if err != nil {
			r.Fatal(err)
		}
		done := r.post(r.Context(), s, 7, infer.Request{Sequence: infer.Sequence{Number: 1, Start: true, End: true}})
		if len(done) > 0 {
			r.Error("it ran while another model held the resource")
		}
		close(holder.open)
		if err := errors.Join((<-done).err, (<-r.post(r.Context(), b, 0, infer.Request{})).err, s.Close()); err != nil {
			r.Error(err)
		}
	})
}
