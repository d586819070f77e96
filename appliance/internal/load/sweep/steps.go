package sweep

import (
	"context"
	"fmt"
	"slices"

	"gantry/internal/tritonpb"
)

// Step is the server's own account of one model. Times are the mean of its calls, in milliseconds.
type Step struct {
	Model   string `json:"model"`
	Version string `json:"version,omitempty"`
	// Depth is 0 for the measured model. The steps of an ensemble follow it, one deeper.
	Depth    int     `json:"depth"`
	Ensemble bool    `json:"ensemble,omitempty"`
	Calls    uint64  `json:"calls"`
	Total    float64 `json:"total_ms"`
	// These are left out for an ensemble, of which servers give different accounts.
	Queue     *float64 `json:"queue_ms,omitempty"`
	Compute   *float64 `json:"compute_ms,omitempty"`
	MeanBatch *float64 `json:"mean_batch,omitempty"`
}

// counters are one version's totals, by these indexes. Times are in nanoseconds.
type counters [counterCount]uint64

const (
	calls = iota
	totalTime
	queueTime
	computeTime
	items
	batches
	cacheHits
	counterCount
)

func countersOf(model *tritonpb.ModelStatistics) counters {
	s := model.GetInferenceStats()
	return counters{
		calls: s.GetSuccess().GetCount(), totalTime: s.GetSuccess().GetNs(), queueTime: s.GetQueue().GetNs(),
		computeTime: s.GetComputeInput().GetNs() + s.GetComputeInfer().GetNs() + s.GetComputeOutput().GetNs(),
		items:       model.GetInferenceCount(), batches: model.GetExecutionCount(), cacheHits: s.GetCacheHit().GetCount(),
	}
}

// snapshot has, for each of a sweep's models, the counters by version, or nil if they could not be read.
type snapshot struct {
	models []map[string]counters
	err    error
	// The server had counted at least so many of this client's calls, and at most so many.
	least, most uint64
}

func (s *sweep) snapshot(ctx context.Context) snapshot {
	ctx, stop := context.WithTimeout(ctx, askLimit)
	defer stop()
	shot := snapshot{models: make([]map[string]counters, len(s.models)), least: s.succeeded.Load()}
	for i, model := range s.models {
		versions, err := s.control.Statistics(ctx, model.Model)
		if i == 0 {
			shot.most, shot.err = s.begun.Load(), err
		}
		if err != nil || len(versions) == 0 {
			continue
		}
		shot.models[i] = map[string]counters{}
		for _, version := range versions {
			shot.models[i][version.GetVersion()] = countersOf(version)
		}
	}
	return shot
}

// difference sums what each version has done since. One whose counters fell was loaded anew, and counts from then.
func difference(before, after map[string]counters) (sum counters, reloaded bool) {
	for version := range before {
		if _, kept := after[version]; !kept {
			reloaded = true
		}
	}
	for version, now := range after {
		then := before[version]
		for i := range now {
			if now[i] < then[i] {
				then, reloaded = counters{}, true
			}
		}
		for i := range now {
			sum[i] += now[i] - then[i]
		}
	}
	return sum, reloaded
}

// steps gives what the server did between two snapshots, and the reasons to doubt it.
func (s *sweep) steps(before, after snapshot) (steps []Step, notes []string) {
	note := func(format string, values ...any) {
		if text := s.presentable(fmt.Sprintf(format, values...)); !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	if before.models == nil { // interrupted in the warm-up
		return nil, nil
	}
	for _, shot := range []snapshot{before, after} {
		if shot.err != nil {
			note("queue and compute times are unknown, as the server gave no statistics: %v", shot.err)
			return nil, notes
		}
	}
	for i, model := range s.models {
		if before.models[i] == nil || after.models[i] == nil {
			note("the server gave no statistics for %s", model.Name)
			continue
		}
		did, reloaded := difference(before.models[i], after.models[i])
		// A server may count a call just after it has answered.
		slack := 2 + did[calls]/50
		switch {
		case reloaded:
			note("%s was reloaded meanwhile, so its times are those since then", model.Name)
		case i == 0 && did[calls]+slack+before.most < after.least:
			note("the server counted fewer calls than it answered, as after a reload or behind a balancer, so its times may be wrong")
		case i == 0 && did[calls] > after.most-before.least+slack:
			note("%s served other clients too, and its times include theirs", model.Name)
		}
		if did[cacheHits] > 0 {
			note("%d%% of the calls of %s were answered from the response cache", 100*did[cacheHits]/max(did[calls], did[cacheHits]), model.Name)
		}
		steps = append(steps, model.step(did))
	}
	return steps, notes
}

func (n node) step(did counters) Step {
	mean := func(counter int) float64 { return float64(did[counter]) / float64(max(did[calls], 1)) / 1e6 }
	step := Step{Model: n.Name, Version: n.Version, Depth: n.depth, Ensemble: n.ensemble, Calls: did[calls], Total: mean(totalTime)}
	if !n.ensemble && did[calls] > 0 {
		step.Queue, step.Compute = new(mean(queueTime)), new(mean(computeTime))
		if did[batches] > 0 {
			step.MeanBatch = new(float64(did[items]) / float64(did[batches]))
		}
	}
	return step
}
