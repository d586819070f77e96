package infer_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/infer"
)

// paperRequest is a request in the paper model. Times are in whole milliseconds.
type paperRequest struct {
	id, size, width, arrived int
	level                    uint64
	deadline                 int // 0 for none
	tardy                    bool
	cancel                   context.CancelFunc
}

// paperBatcher is Triton's rules for one instance, written for plainness: it sorts the whole queue for every batch.
type paperBatcher struct {
	config             infer.BatcherConfig
	waiting            []*paperRequest
	busy               bool
	rejected, timedOut uint64
}

func (p *paperBatcher) policy(level uint64) infer.QueuePolicy {
	if own, found := p.config.LevelQueues[level]; found {
		return own
	}
	return p.config.Queue
}

func (p *paperBatcher) add(request *paperRequest, priority uint64, timeout time.Duration) {
	request.level = p.config.DefaultPriority
	if priority >= 1 && priority <= p.config.PriorityLevels {
		request.level = priority
	}
	policy := p.policy(request.level)
	peers := slices.DeleteFunc(slices.Clone(p.waiting), func(w *paperRequest) bool { return w.level != request.level })
	if policy.MaxSize > 0 && len(peers) >= policy.MaxSize {
		p.rejected++
		return
	}
	if !policy.AllowOverride || timeout == 0 || timeout >= policy.Timeout {
		timeout = policy.Timeout
	}
	if timeout > 0 {
		request.deadline = request.arrived + int(timeout.Milliseconds())
	}
	p.waiting = append(p.waiting, request)
}

func (p *paperBatcher) expire(now int) {
	p.waiting = slices.DeleteFunc(p.waiting, func(w *paperRequest) bool {
		if w.deadline != now {
			return false
		}
		if w.tardy = p.policy(w.level).Delay; !w.tardy {
			p.rejected++
			p.timedOut++
		}
		return !w.tardy
	})
}

// next returns the batch that starts now, if one does.
func (p *paperBatcher) next(now int) [][]int32 {
	if p.busy || len(p.waiting) == 0 {
		return nil
	}
	rank := func(w *paperRequest) int {
		if w.tardy {
			return 1e9 + w.deadline
		}
		return w.id
	}
	slices.SortFunc(p.waiting, func(a, b *paperRequest) int { return cmp.Or(cmp.Compare(a.level, b.level), rank(a)-rank(b)) })
	largest, delay := slices.Max(p.config.PreferredSizes), int(p.config.MaxQueueDelay.Milliseconds())
	var count, total, cut, longest int
	for _, w := range p.waiting {
		if total+w.size > p.config.MaxBatchSize || w.width != p.waiting[0].width {
			break
		}
		if cut == 0 && total+w.size > largest {
			cut = count
		}
		count, total, longest = count+1, total+w.size, max(longest, now-w.arrived)
		if slices.Contains(p.config.PreferredSizes, total) {
			cut = count
		}
	}
	switch {
	case cut > 0 && (delay == 0 || longest < delay):
		count = cut
	case count == len(p.waiting) && total < largest && longest < delay:
		return nil
	}
	var batch []int32
	for _, w := range p.waiting[:count] {
		batch = append(batch, int32(w.id))
	}
	p.waiting, p.busy = p.waiting[count:], true
	return [][]int32{batch}
}

// No two events share an instant, which would leave their order open: steps are 100 ms apart,
// the delay ends 50 ms after one, and each timeout that a request can get has a remainder of its own.
func randomBatcherConfig(random *rand.Rand) infer.BatcherConfig {
	policy := func(remainder int) infer.QueuePolicy {
		timeout := time.Duration(random.IntN(2)*(100*random.IntN(6)+remainder)) * time.Millisecond
		return infer.QueuePolicy{MaxSize: random.IntN(6), Timeout: timeout, AllowOverride: random.IntN(2) == 0, Delay: random.IntN(2) == 0}
	}
	config := infer.BatcherConfig{MaxBatchSize: 8, Dynamic: true, PreferredSizes: []int{1 + random.IntN(8), 1 + random.IntN(8)},
		MaxQueueDelay: time.Duration(random.IntN(2)*350) * time.Millisecond, Queue: policy(10), PriorityLevels: random.Uint64N(4)}
	if config.PriorityLevels > 0 {
		config.DefaultPriority = 1 + random.Uint64N(config.PriorityLevels)
		config.LevelQueues = map[uint64]infer.QueuePolicy{1 + random.Uint64N(config.PriorityLevels): policy(20)}
	}
	return config
}

func TestBatcherAgreesWithAPaperModel(t *testing.T) {
	for seed := uint64(0); seed < 100 && !t.Failed(); seed++ {
		inBubble(t, func(r *rig) { r.compareWithPaper(seed) })
	}
}

func (r *rig) compareWithPaper(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 6))
	paper := &paperBatcher{config: randomBatcherConfig(random)}
	executor := echo("x", "y", -1, -1)
	g := newGate(executor)
	b := r.batcher(executor, paper.config)
	defer close(g.open)
	for now := 10; now < 8000 && !r.Failed(); now += 10 {
		time.Sleep(10 * time.Millisecond)
		paper.expire(now)
		switch action := random.IntN(10); {
		case now%100 != 0:
		case action < 6:
			ctx, cancel := context.WithCancel(r.Context())
			w := &paperRequest{id: now, arrived: now, size: 1 + random.IntN(3)*random.IntN(4), width: 1 + random.IntN(8)/7, cancel: cancel}
			request := infer.Request{Inputs: infer.Tensors{"x": r.filled(int32(now), int64(w.size), int64(w.width))},
				Priority: random.Uint64N(5), Timeout: time.Duration(random.IntN(2)*230) * time.Millisecond}
			paper.add(w, request.Priority, request.Timeout)
			r.post(ctx, b, 0, request)
		case action < 7 && len(paper.waiting) > 0:
			at := random.IntN(len(paper.waiting))
			paper.waiting[at].cancel()
			paper.waiting = slices.Delete(paper.waiting, at, at+1)
		case paper.busy:
			g.open <- struct{}{}
			paper.busy = false
		}
		r.expectBatches(g.seen(), paper.next(now))
		if s := b.Statistics(); r.Failed() || s.Pending != len(paper.waiting) || s.Rejected != paper.rejected || s.TimedOut != paper.timedOut {
			r.Errorf("seed %d at %d ms: got %+v, but the model has %+v", seed, now, s, paper)
		}
	}
}

// Everything happens at once here: cancellations, timeouts, cameras, slices, a rate limit and held answers.
func TestEverySnapshotIsConsistent(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		inBubble(t, func(r *rig) {
			executor := echo("x", "y", -1)
			executor.Instances = 3
			executor.Before = func(batch []*infer.Request) { time.Sleep(time.Duration(4*batchItems(batch)) * time.Millisecond) }
			b := r.batcher(executor, infer.BatcherConfig{MaxBatchSize: 4, Dynamic: true, MaxQueueDelay: 2 * time.Millisecond,
				Queue: infer.QueuePolicy{MaxSize: 4, Timeout: 20 * time.Millisecond}, PreserveOrder: ordered,
				Rate: claim(infer.NewRateLimiter([]infer.Resource{{Name: "R", Count: 2}}), 1, 0)})
			const callers, calls = 8, 200
			var group sync.WaitGroup
			for caller := range callers {
				group.Go(func() {
					random := rand.New(rand.NewPCG(1, uint64(caller)))
					for range calls {
						r.callAtRandom(b, random, caller == 0)
						r.expectConsistent(b.Statistics())
						time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
					}
				})
			}
			group.Wait()
			time.Sleep(time.Second)
			synctest.Wait()
			s := b.Statistics()
			if s.Succeeded+s.Cancelled+s.Rejected != callers*calls || s.Pending != 0 || min(s.Succeeded, s.Cancelled, s.TimedOut) == 0 {
				r.Errorf("%+v does not account for %d calls of every outcome", s, callers*calls)
			}
		})
	}
}

func (r *rig) callAtRandom(model infer.Model, random *rand.Rand, live bool) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Duration(random.IntN(60))*time.Millisecond)
	defer cancel()
	value, size := random.Int32(), 1+random.Int64N(4)
	request := &infer.Request{Inputs: infer.Tensors{"x": r.filled(value, size)}, Live: live}
	outputs, err := model.Infer(ctx, request)
	if err == nil && (first(outputs["y"]) != value || outputs["y"].Shape[0] != size) {
		r.Error("got another request's answer")
	}
	request.Inputs.Release()
	outputs.Release()
}

func (r *rig) expectConsistent(s infer.Statistics) {
	var batches, items uint64
	for _, size := range s.BySize {
		batches, items = batches+size.Count, items+size.Count*uint64(size.Size)
	}
	if batches != s.Batches || s.Batches > s.Succeeded || s.Succeeded > s.Items || s.Items > items ||
		s.TimedOut > s.Rejected || s.RequestTime != s.QueueTime+s.ComputeTime {
		r.Errorf("%+v contradicts itself", s)
	}
}
