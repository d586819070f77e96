package infer_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func (r *rig) expectHit(model infer.Scheduler, request infer.Request, want bool) answer {
	r.Helper()
	before := model.Statistics().CacheHits
	got := askWith(r.Context(), model, request)
	if hit := model.Statistics().CacheHits > before; got.err != nil || hit != want {
		r.Errorf("%+v: got %v and hit %t, want hit %t", request, got, hit, want)
	}
	return got
}

func (r *rig) plain(x int32, shape ...int64) infer.Request {
	return infer.Request{Inputs: infer.Tensors{"x": r.filled(x, shape...)}}
}

func TestCacheKeyHasAllThatChangesTheAnswer(t *testing.T) {
	r := newRig(t)
	cache := infer.NewCache(1 << 20)
	model := cache.Wrap(r.alone(echo("a b", "y z", -1, -1)))
	changed := func(change func(*infer.Request)) infer.Request {
		request := infer.Request{Inputs: infer.Tensors{"a": r.filled(1, 2, 3), "b": r.filled(2, 2, 3)}}
		change(&request)
		return request
	}
	parameters := func(values map[string]any) func(*infer.Request) {
		return func(q *infer.Request) { q.Parameters = values }
	}
	different := []func(*infer.Request){
		func(*infer.Request) {},
		func(q *infer.Request) { tensor.Values[int32](q.Inputs["b"])[5]++ },
		func(q *infer.Request) { q.Inputs["a"].Shape = []int64{3, 2} },
		func(q *infer.Request) { q.Inputs["a"], q.Inputs["b"] = q.Inputs["b"], q.Inputs["a"] },
		func(q *infer.Request) { q.Outputs = []string{"y"} },
		func(q *infer.Request) { q.Outputs = []string{"z", "y"} },
		parameters(map[string]any{"p": "1"}), parameters(map[string]any{"p": int64(1)}), parameters(map[string]any{"p": 1.0}),
		parameters(map[string]any{"p": 1.0000000000000002}), parameters(map[string]any{"q": "1"}),
		parameters(map[string]any{"p": "1", "q": "2"}), parameters(map[string]any{"p": "1qstring 2"}),
	}
	for _, change := range different {
		computed := r.expectHit(model, changed(change), false)
		r.expectValues(r.expectHit(model, changed(change), true), computed.values)
	}
	r.expectBuffers(0)
	r.expectHit(model, changed(func(q *infer.Request) { q.ID, q.Priority, q.Timeout = "other", 2, time.Hour }), true)
	r.expectHit(model, changed(func(q *infer.Request) { q.Outputs = []string{"y", "z"} }), true)
	r.expectError(askWith(t.Context(), model, changed(func(q *infer.Request) { q.Inputs["a"].Type = tensor.FP32 })).err, infer.ErrInvalid, "data-type")

	other := cache.Wrap(r.alone(echo("a b", "y z", -1, -1)))
	r.expectHit(other, changed(different[0]), false)
	cache.Forget(model)
	r.expectHit(model, changed(different[0]), false)
	r.expectHit(other, changed(different[0]), true)
}

func TestCacheLeavesOutCamerasSequencesAndFailures(t *testing.T) {
	r := newRig(t)
	cache, executor := infer.NewCache(1<<20), echo("x", "y", -1)
	model := cache.Wrap(r.alone(executor))
	executor.Answer = func(*infer.Request) infer.Result { return infer.Result{Err: errors.New("it broke")} }
	r.expectError(askWith(t.Context(), model, r.plain(1, 1)).err, nil, "it broke")
	executor.Answer = nil
	for _, hit := range []bool{false, true} {
		live, inSequence := r.plain(1, 1), r.plain(1, 1)
		live.Live, inSequence.Sequence = true, within(1)
		r.expectHit(model, live, false)
		r.expectHit(model, inSequence, false)
		r.expectHit(model, r.plain(1, 1), hit)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	r.expectError(askWith(cancelled, model, r.plain(1, 1)).err, context.Canceled, "")
	if s := model.Statistics(); s.Succeeded != 6 || s.Items != 5 || s.Batches != 5 || s.CacheHits != 1 || s.CacheMisses != 1 || s.Failed != 1 {
		t.Errorf("got %+v", s)
	}
	var none *infer.Cache
	none.Forget(model)
	if s := r.sequencer(echo("x", "y", -1), infer.SequenceConfig{}); cache.Wrap(s) != s || none.Wrap(model) != model {
		t.Error("a sequence model was wrapped, or a nil cache wrapped a model")
	}
}

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	r := newRig(t)
	const values = 10_000
	model := infer.NewCache(3.5 * 4 * values).Wrap(r.alone(echo("x", "y", -1)))
	for _, c := range []struct {
		x, size int
		hit     bool
	}{
		{1, 1, false}, {2, 1, false}, {3, 1, false}, {1, 1, true}, {4, 1, false}, {1, 1, true}, {3, 1, true}, {2, 1, false},
		{5, 4, false}, {5, 4, false}, {1, 1, true}, // too large to keep, so it displaces nothing
		{6, 2, false}, {1, 1, true}, {6, 2, true}, {2, 1, false},
	} {
		r.expectHit(model, r.plain(int32(c.x), int64(c.size*values)), c.hit)
	}
}

func TestCacheGivesRightAnswersWhileItEvicts(t *testing.T) {
	r := newRig(t)
	model := infer.NewCache(8 << 10).Wrap(r.alone(r.adder(1, "x", "y", -1)))
	var clients sync.WaitGroup
	for seed := range uint64(8) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 200 {
				x := random.Int32N(20)
				r.expectValues(askWith(t.Context(), model, r.plain(x, 1)), map[string]int32{"y": x + 1})
			}
		})
	}
	clients.Wait()
	if s := model.Statistics(); s.CacheHits == 0 || s.CacheMisses < 200 || s.CacheHits+s.CacheMisses != 1600 || s.Succeeded != 1600 {
		t.Errorf("got %+v", s)
	}
}

func TestCachedEnsembleStillFusesItsCachedSteps(t *testing.T) {
	r := newRig(t)
	cache, d := infer.NewCache(1<<20), r.detector()
	for i := range d.steps {
		d.steps[i].Model = cache.Wrap(d.steps[i].Model)
	}
	e := cache.Wrap(r.ensemble("file", "out", d.steps...))
	for _, hit := range []bool{false, true} {
		r.expectValues(r.expectHit(e, infer.Request{Inputs: infer.Tensors{"file": r.filled(3, 1)}}, hit), map[string]int32{"out": 6 + fusedMark})
	}
	if runs := d.queue.Statistics().Succeeded; runs != 1 {
		t.Errorf("the network ran %d times, want 1", runs)
	}
}

func BenchmarkCacheHit(b *testing.B) {
	for name, values := range map[string]int64{"64 B": 16, "4.9 MB": 3 * 640 * 640} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			model, request := infer.NewCache(16<<20).Wrap(r.alone(echo("x", "y", -1))), r.plain(1, values)
			defer request.Inputs.Release()
			for b.Loop() {
				outputs, err := model.Infer(b.Context(), &request)
				if err != nil {
					b.Fatal(err)
				}
				outputs.Release()
			}
		})
	}
}
