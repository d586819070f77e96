package infer_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gantry/pipeline/infer"
)

func TestFloodOnAnotherModelLeavesTheCoresToCameras(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]floodCase{
		"cameras need 70%":       {cameras: 1, period: 430 * ms, leastFrames: 0.99, leastAPI: 0.1},
		"cameras fill the cores": {cameras: 4, period: 100 * ms, leastCameraTime: 0.87, leastAPI: 0.05}, // a tenth of the time, at half speed
		"no camera":              {leastAPI: 0.99},
	} {
		t.Run(name, func(t *testing.T) { inBubble(t, func(r *rig) { r.floodAnother(c) }) })
	}
}

func (r *rig) floodAnother(c floodCase) {
	const length = 30 * time.Second
	cores, turn := new(infer.Cores), make(chan struct{}, 1)
	model := func(input string, instances, quanta int) (*infer.Batcher, *sharedDevice) {
		device := &sharedDevice{floodCase: floodCase{overhead: 10 * time.Millisecond}, turn: turn}
		executor := echo(input, "y", 1)
		executor.Cores, executor.Instances = cores, instances
		executor.Before = func(batch []*infer.Request) {
			for range quanta {
				device.run([]*infer.Request{{Live: batch[0].Live, Inputs: infer.Tensors{"x": batch[0].Inputs[input]}}})
			}
		}
		return r.batcher(executor, infer.BatcherConfig{}), device
	}
	watched, cameraTime := model("pixels", 1, 30)
	other, apiTime := model("x", 2, 3)

	ctx, cancel := context.WithTimeout(r.Context(), length)
	defer cancel()
	var group sync.WaitGroup
	var analysed, missed atomic.Int64
	turns := make(chan struct{}, 2)
	for range c.cameras {
		group.Go(func() {
			seen, lost := r.watch(ctx, c, watched, turns)
			analysed.Add(seen)
			missed.Add(lost)
		})
	}
	for range 8 {
		group.Go(func() {
			for callAndDrop(ctx, other, &infer.Request{Inputs: infer.Tensors{"x": r.filled(1, 1)}}) == nil {
				continue
			}
		})
	}
	<-ctx.Done()
	live, api := float64(cameraTime.live.Load())/float64(length), float64(apiTime.api.Load())/float64(length)
	group.Wait()
	if frames := float64(analysed.Load()) / float64(max(analysed.Load()+missed.Load(), 1)); frames < c.leastFrames || live < c.leastCameraTime || api < c.leastAPI {
		r.Errorf("cameras got %.2f of their frames in %.2f of the time, and the API %.2f; want at least %v, %v and %v",
			frames, live, api, c.leastFrames, c.leastCameraTime, c.leastAPI)
	}
}
