package cuda

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"gantry/pipeline/infer"
)

// With two lanes, one batch is uploaded while the other is computed.
const defaultLanes = 2

type placement struct{ gpu, lanes int }

// placeLanes gives a lane to each instance of a Spec, on a machine with that many cards.
func placeLanes(instances []int, cards int) (placed []placement) {
	if len(instances) == 0 {
		return []placement{{0, defaultLanes}}
	}
	lanes := map[int]int{}
	for _, ordinal := range instances {
		if ordinal != infer.EveryGPU {
			lanes[ordinal]++
			continue
		}
		for each := range cards {
			lanes[each]++
		}
	}
	for _, ordinal := range slices.Sorted(maps.Keys(lanes)) {
		placed = append(placed, placement{ordinal, lanes[ordinal]})
	}
	return placed
}

// executor is one model, on one card or several.
type executor struct {
	replicas []*replica
	mu       sync.Mutex // guards each replica's busy
}

func (e *executor) Describe() infer.Description {
	first := e.replicas[0]
	d := infer.Description{
		Inputs: []infer.TensorInfo{first.model.input}, Outputs: first.model.outputs,
		Placed: true, Engine: "cuda", Precision: first.precision(),
	}
	for _, r := range e.replicas {
		d.Instances, d.UsefulBatchSize = d.Instances+cap(r.idle), max(d.UsefulBatchSize, r.batch)
	}
	return d
}

func (e *executor) Execute(batch []*infer.Request) []infer.Result {
	fused, home := batch[0].Fused, onHost
	if fused != nil {
		home = fused.(*picture).gpu
	}
	r := e.occupy(home)
	defer e.vacate(r)
	if fused != nil {
		return r.detect(batch)
	}
	return r.predict(batch)
}

// occupy chooses the card that holds the pictures if it has a lane free, and otherwise the one with the most free.
func (e *executor) occupy(home int) *replica {
	e.mu.Lock()
	defer e.mu.Unlock()
	free := func(r *replica) int { return cap(r.idle) - r.busy }
	chosen := slices.MaxFunc(e.replicas, func(a, b *replica) int { return free(a) - free(b) })
	for _, r := range e.replicas {
		if r.device.Ordinal == home && free(r) > 0 {
			chosen = r
		}
	}
	chosen.busy++
	return chosen
}

func (e *executor) vacate(r *replica) {
	e.mu.Lock()
	defer e.mu.Unlock()
	r.busy--
}

// TimeNetwork returns the first card's time for one batch, from an input that is on it to the whole output there.
func (e *executor) TimeNetwork(ctx context.Context, batch, height, width, rounds int) (time.Duration, error) {
	return e.replicas[0].timeNetwork(ctx, batch, height, width, rounds)
}

func (e *executor) Close() (err error) {
	for _, r := range e.replicas {
		err = errors.Join(err, r.close())
	}
	return err
}
