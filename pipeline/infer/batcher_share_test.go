package infer_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gantry/pipeline/infer"
)

func batchItems(batch []*infer.Request) (items int) {
	for _, request := range batch {
		items += int(request.Inputs["x"].Shape[0])
	}
	return items
}

// floodCase is a simulated site. Times are those of the whole device, which its instances share.
type floodCase struct {
	overhead, perItem                      time.Duration // of a batch
	instances, useful, cameras             int
	period, decoding                       time.Duration // of a camera's frame
	apiSize                                int64         // 0 sends single pictures through the ensemble, fused
	length                                 time.Duration
	leastFrames, leastCameraTime, leastAPI float64 // fractions of the frames, and of the device's time
}

// sharedDevice runs the batches of all instances in turns of a quantum, as cores or a card do.
type sharedDevice struct {
	floodCase
	turn      chan struct{}
	live, api atomic.Int64 // nanoseconds used
}

func (d *sharedDevice) run(batch []*infer.Request) {
	used := &d.api
	if batch[0].Live {
		used = &d.live
	}
	work := d.overhead + time.Duration(batchItems(batch))*d.perItem
	for quantum := (d.overhead + d.perItem) / 2; work > 0; work -= quantum {
		d.turn <- struct{}{}
		time.Sleep(min(work, quantum))
		used.Add(int64(min(work, quantum)))
		<-d.turn
	}
}

func TestCamerasKeepTheirRateUnderAFlood(t *testing.T) {
	const ms, us, s = time.Millisecond, time.Microsecond, time.Second
	for name, c := range map[string]floodCase{
		"slow CPU, batches of 8":       {0, 300 * ms, 1, 2, 1, s, 10 * ms, 8, 200 * s, 0.99, 0, 0.55},
		"slow CPU, batches of 32":      {0, 300 * ms, 1, 2, 2, s, 10 * ms, 32, 200 * s, 0.99, 0, 0.2},
		"slow CPU, one needy camera":   {0, 400 * ms, 1, 2, 1, 500 * ms, 20 * ms, 32, 200 * s, 0.99, 0, 0.1},
		"slow CPU, three instances":    {0, 100 * ms, 3, 2, 4, 500 * ms, 5 * ms, 8, 60 * s, 0.99, 0, 0.1},
		"slow CPU, fused flood":        {0, 100 * ms, 2, 2, 3, 400 * ms, 5 * ms, 0, 60 * s, 0.99, 0, 0.1},
		"slow CPU, saturated":          {0, 300 * ms, 1, 2, 8, 200 * ms, 5 * ms, 32, 200 * s, 0, 0.87, 0.09},
		"slow CPU, saturated by one":   {0, 300 * ms, 1, 2, 1, 40 * ms, 2 * ms, 8, 200 * s, 0, 0.87, 0.09},
		"three instances, saturated":   {0, 100 * ms, 3, 2, 12, 200 * ms, 5 * ms, 8, 60 * s, 0, 0.87, 0.09},
		"GPU, few cameras":             {400 * us, 100 * us, 2, 32, 8, 33 * ms, 200 * us, 32, s, 0.99, 0, 0.6},
		"GPU, many cameras":            {400 * us, 100 * us, 2, 32, 200, 33 * ms, 200 * us, 32, s, 0.99, 0, 0.09},
		"GPU, saturated":               {400 * us, 100 * us, 2, 32, 400, 33 * ms, 200 * us, 32, s, 0, 0.87, 0.09},
		"small GPU, batches of 32":     {2 * ms, 6 * ms, 2, 8, 8, 100 * ms, ms, 32, 10 * s, 0.99, 0, 0.15},
		"small GPU, fused and unfused": {2 * ms, 6 * ms, 2, 8, 8, 100 * ms, ms, 0, 10 * s, 0.99, 0, 0.15},
	} {
		t.Run(name, func(t *testing.T) { inBubble(t, func(r *rig) { r.flood(c) }) })
	}
}

func (r *rig) flood(c floodCase) {
	device, d := &sharedDevice{floodCase: c, turn: make(chan struct{}, 1)}, r.detector()
	d.network.Before, d.network.Instances, d.network.UsefulBatchSize = device.run, c.instances, c.useful
	const room = 8
	network := r.batcher(d.network, infer.BatcherConfig{MaxBatchSize: 32, Dynamic: true,
		PriorityLevels: 2, DefaultPriority: 2, Queue: infer.QueuePolicy{MaxSize: room}})
	d.steps[2].Model = network
	ensemble := r.ensemble("file", "out", d.steps...)

	ctx, cancel := context.WithTimeout(r.Context(), c.length)
	defer cancel()
	var group sync.WaitGroup
	var analysed, missed atomic.Int64
	turns := make(chan struct{}, c.instances*c.useful)
	for i := range c.cameras {
		group.Go(func() {
			time.Sleep(c.period * time.Duration(i) / time.Duration(c.cameras))
			seen, lost := r.watch(ctx, c, ensemble, turns)
			analysed.Add(seen)
			missed.Add(lost)
		})
	}
	for i := range 2 * room {
		group.Go(func() {
			time.Sleep(c.period / 2)
			for ctx.Err() == nil {
				model, inputs := infer.Model(network), infer.Tensors{"x": r.filled(1, max(c.apiSize, 1), 1)}
				if c.apiSize == 0 && i%2 == 0 {
					inputs.Release()
					model, inputs = ensemble, infer.Tensors{"pixels": r.filled(1, 1)}
				}
				if callAndDrop(ctx, model, &infer.Request{Inputs: inputs, Priority: 1}) != nil {
					time.Sleep(c.period)
				}
			}
		})
	}
	<-ctx.Done()
	live, api := float64(device.live.Load())/float64(c.length), float64(device.api.Load())/float64(c.length)
	group.Wait()
	frames := float64(analysed.Load()) / float64(analysed.Load()+missed.Load())
	r.Logf("cameras: %.1f%% of their frames in %.1f%% of the time; API: %.1f%%", 100*frames, 100*live, 100*api)
	if frames < c.leastFrames || live < c.leastCameraTime || api < c.leastAPI || network.Statistics().Rejected == 0 {
		r.Errorf("want at least %v, %v and %v, with a full queue", c.leastFrames, c.leastCameraTime, c.leastAPI)
	}
}

// watch acts as a camera does: it waits for a turn, analyses its newest frame, and misses the older ones.
func (r *rig) watch(ctx context.Context, c floodCase, model infer.Model, turns chan struct{}) (analysed, missed int64) {
	began := time.Now()
	for next := int64(0); ctx.Err() == nil; {
		time.Sleep(time.Duration(next)*c.period - time.Since(began))
		turns <- struct{}{}
		newest := int64(time.Since(began) / c.period)
		time.Sleep(c.decoding)
		err := callAndDrop(ctx, model, &infer.Request{Inputs: infer.Tensors{"pixels": r.filled(1, 1)}, Live: true})
		<-turns
		if err != nil && ctx.Err() == nil {
			r.Errorf("a camera's request failed: %v", err)
		}
		analysed, missed, next = analysed+1, missed+newest-next, newest+1
	}
	return analysed, missed
}

func callAndDrop(ctx context.Context, model infer.Model, request *infer.Request) error {
	outputs, err := model.Infer(ctx, request)
	request.Inputs.Release()
	outputs.Release()
	return err
}

func TestLiveRequestsAreOutsideTheAPIsRules(t *testing.T) {
	inBubble(t, func(r *rig) {
		b, g := r.busy(infer.BatcherConfig{MaxBatchSize: 4, Dynamic: true, PriorityLevels: 2, DefaultPriority: 2,
			Queue: infer.QueuePolicy{MaxSize: 1, Timeout: time.Minute, AllowOverride: true}})
		r.post(r.Context(), b, 0, infer.Request{Priority: 1})
		r.post(r.Context(), b, 1, infer.Request{})
		r.post(r.Context(), b, 2, infer.Request{Live: true, Timeout: time.Millisecond})
		r.post(r.Context(), b, 3, infer.Request{Live: true, Priority: 1})
		time.Sleep(time.Second)
		close(g.open)
		time.Sleep(time.Second)
		r.expectBatches(g.seen(), [][]int32{{2, 3}, {0}, {1}})
	})
}

func TestLiveRequestsWaitForCompanyOnlyOnAQuietModel(t *testing.T) {
	inBubble(t, func(r *rig) {
		b := r.batcher(echo("x", "y", -1), infer.BatcherConfig{MaxBatchSize: 4, Dynamic: true, MaxQueueDelay: time.Second})
		began := time.Now()
		<-r.post(r.Context(), b, 0, infer.Request{Live: true})
		alone := time.Since(began)
		camera := r.post(r.Context(), b, 1, infer.Request{Live: true})
		r.post(r.Context(), b, 2, infer.Request{})
		if <-camera; alone != time.Second || time.Since(began) != alone {
			r.Errorf("waited %s alone and %s beside the API, want 1s and 0s", alone, time.Since(began)-alone)
		}
	})
}
