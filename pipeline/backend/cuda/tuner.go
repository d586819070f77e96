package cuda

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/cudnn"
)

const (
	candidatesListed  = 32
	candidatesTimed   = 5 // of each kind
	runsPerTiming     = 4
	timings           = 3
	maxWorkspaceBytes = 128 << 20
	filler            = 0x2e66 // 0.1 in FP16, and as half of an FP32 small but not zero, which can run faster than real data
)

// draft returns the first plan that cuDNN suggests.
func (b *planner) draft(ctx context.Context, c cudnn.Convolution) (*plan, error) {
	contenders, err := b.contenders(ctx, c, true)
	if err != nil {
		return nil, err
	}
	return contenders[0], nil
}

// tune returns the fastest plan for the convolution on this card.
func (b *planner) tune(ctx context.Context, c cudnn.Convolution) (*plan, error) {
	contenders, err := b.contenders(ctx, c, false)
	if err != nil {
		return nil, err
	}
	var best *plan
	if err = ctx.Err(); err == nil { // else the field may be incomplete
		best, err = b.race(c, contenders)
	}
	for _, p := range contenders {
		if p != best {
			p.Close()
		}
	}
	if best == nil {
		return nil, err
	}
	return best, nil
}

// contenders returns at least one plan: fused ones if there are any, else plain ones, else cuDNN's fallbacks.
func (b *planner) contenders(ctx context.Context, c cudnn.Convolution, draft bool) (entered []*plan, reasons error) {
	enter := func(fused, fallback bool) {
		more, err := b.suggested(ctx, c, method{Fused: fused, draft: draft}, fallback)
		entered, reasons = append(entered, more...), errors.Join(reasons, err)
	}
	if b.half() {
		enter(true, false)
	}
	if len(entered) == 0 || !draft && b.compute < ampere { // a GTX 16-series card has no tensor cores for the fused kernels
		enter(false, false)
	}
	if len(entered) == 0 {
		enter(false, true)
	}
	if len(entered) == 0 {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("cuDNN %d cannot run it on %s: %w", b.dnn.Version, b.device.Name, reasons))
	}
	return entered, nil
}

// suggested plans cuDNN's first few suggestions for a kind of method. The error is the last refusal.
func (b *planner) suggested(ctx context.Context, c cudnn.Convolution, kind method, fallback bool) ([]*plan, error) {
	candidates, err := b.own.Candidates(kind.problem(c), candidatesListed)
	candidates = slices.DeleteFunc(candidates, func(k cudnn.Candidate) bool {
		return k.Fallback != fallback || !b.half() && (k.TensorCores || k.Compiled)
	})
	prepare := b.newPlan // the race will run it
	if kind.draft {
		prepare = b.provenPlan
	}
	var entered []*plan
	for _, candidate := range candidates {
		if len(entered) == candidatesTimed || kind.draft && len(entered) == 1 || ctx.Err() != nil {
			break
		}
		kind.Choice = candidate.Choice
		if p, refusal := prepare(c, kind); refusal != nil {
			err = refusal
		} else {
			entered = append(entered, p)
		}
	}
	if len(entered) == 0 && err == nil {
		err = errors.New("no engine is offered")
	}
	return entered, err
}

// race times each plan with the card to itself, on scratch tensors. A lone one is only run.
func (b *card) race(c cudnn.Convolution, contenders []*plan) (*plan, error) {
	b.quiet.Lock()
	defer b.quiet.Unlock()
	b.recording.Lock()
	defer b.recording.Unlock()

	workspace := 0
	for _, p := range contenders {
		workspace = max(workspace, p.WorkspaceBytes)
	}
	size, pixels := b.elementBytes(), c.Batch*c.Output.Height*c.Output.Width
	var o cudnn.Operands
	scratch := region{device: b.device}
	defer scratch.free()
	err := scratch.divide(
		part{&o.Input, size * c.Batch * c.Input.Height * c.Input.Width * c.Input.Pitch},
		part{&o.Weights, size * c.Output.Channels * c.Kernel[0] * c.Kernel[1] * c.Input.Channels},
		part{&o.Bias, size * c.Output.Channels}, part{&o.Output, size * pixels * c.Output.Pitch},
		part{&o.Residual, size * pixels * c.ResidualPitch}, part{&o.Workspace, workspace})
	if err == nil {
		err = b.stream.Fill(scratch.address, filler, scratch.size)
	}
	if err != nil {
		return nil, err
	}
	if len(contenders) == 1 {
		if err := errors.Join(b.convolve(c, contenders[0], o), b.stream.Wait()); err != nil {
			return nil, err
		}
		return contenders[0], nil
	}
	var best *plan
	shortest := time.Duration(math.MaxInt64)
	for _, p := range contenders {
		took, failure := b.timeGraph(func() error { return b.convolve(c, p, o) })
		if failure != nil {
			err = failure
		} else if took < shortest {
			best, shortest = p, took
		}
	}
	return best, errors.Join(err, b.stream.Wait())
}

// timeGraph replays the work as a graph, so that the time is the card's and not that of launching from Go.
func (b *card) timeGraph(queue func() error) (time.Duration, error) {
	graph, err := b.capture(runsPerTiming, queue)
	if err != nil {
		return 0, err
	}
	defer graph.Close()
	shortest := time.Duration(math.MaxInt64)
	for range timings {
		took, err := b.stream.Time(func() error { return b.stream.Replay(graph) })
		if err != nil {
			return 0, err
		}
		shortest = min(shortest, took)
	}
	return shortest, nil
}

// capture records repeats of the work on the card's stream. It runs it once first, as kernels load on first use,
// which they cannot do during a capture. The caller holds recording.
func (b *card) capture(repeats int, queue func() error) (*gpu.Graph, error) {
	if err := errors.Join(queue(), b.stream.Wait()); err != nil {
		return nil, err
	}
	return b.stream.Capture(func() error {
		for range repeats {
			if err := queue(); err != nil {
				return err
			}
		}
		return nil
	})
}
