package cuda

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"gantry/pipeline/internal/native/cudnn"
)

// method is one way to run a convolution with its bias, SiLU and residual.
type method struct {
	cudnn.Choice
	// Fused is false where cuDNN only convolves, and the pointwise kernel does the rest.
	Fused bool `json:"fused"`
	// draft marks a method that was taken without timing, for being ready at once.
	draft bool
}

// problem is the part of c that cuDNN is given.
func (m method) problem(c cudnn.Convolution) cudnn.Convolution {
	if !m.Fused {
		c.Bias, c.SiLU, c.ResidualPitch = false, false, 0
	}
	c.AnyShape = m.Fused && m.draft
	return c
}

type plan struct {
	*cudnn.Plan
	method method
}

type savedPlan struct {
	Method method `json:"method"`
	Plan   string `json:"plan"`
}

type plans map[cudnn.Convolution]*plan

func (ps plans) close() {
	for _, p := range ps {
		p.Close()
	}
}

// planner is the card with a cuDNN handle for one goroutine. Plans refer to their handle, so it lasts until Close.
type planner struct {
	*card
	own *cudnn.Handle // made on first use
}

func newPlanners(b *card) chan *planner {
	planners := make(chan *planner, min(max(2, runtime.GOMAXPROCS(0)), 16))
	for range cap(planners) {
		planners <- &planner{card: b}
	}
	return planners
}

// planAll plans each distinct convolution, several at once since cuDNN compiles on the calling thread.
// Without tune, it drafts those that no earlier run has tuned.
func (b *card) planAll(ctx context.Context, convolutions map[cudnn.Convolution]string, tune bool) (plans, error) {
	var mu sync.Mutex
	made := plans{}
	group, ctx := errgroup.WithContext(ctx)
	if tune {
		group.SetLimit(cap(b.planners) / 2) // the rest are for drafts, which a caller waits for
	}
	for c, node := range convolutions {
		group.Go(func() error {
			idle := <-b.planners
			defer func() { b.planners <- idle }()
			return b.device.Do(func() error {
				p, err := idle.plan(ctx, c, tune)
				if err != nil {
					return fmt.Errorf("convolution in node %q: %w", node, err)
				}
				mu.Lock()
				defer mu.Unlock()
				made[c] = p
				return nil
			})
		})
	}
	if err := group.Wait(); err != nil {
		_ = b.device.Do(func() error { made.close(); return nil })
		return nil, err
	}
	return made, nil
}

// plan takes the tuned plan of an earlier run if there is one. To tune, it takes the method that won on a problem of
// about this size, or else times the candidates.
func (b *planner) plan(ctx context.Context, c cudnn.Convolution, tune bool) (*plan, error) {
	err := ctx.Err()
	if err == nil && b.own == nil {
		allowCapture := b.device.AvoidCapture()
		b.own, err = b.dnn.NewHandle(nil)
		allowCapture()
	}
	if err != nil {
		return nil, err
	}
	planKey, methodKey := fmt.Sprintf("plan %+v", c), fmt.Sprintf("method %+v", sizeClass(c))
	var saved savedPlan
	if b.recall(planKey, &saved) {
		if restored, err := b.own.RestorePlan(saved.Method.problem(c), []byte(saved.Plan)); err == nil {
			return &plan{restored, saved.Method}, nil
		}
	}
	if !tune {
		return b.draft(ctx, c)
	}
	var p *plan
	var known method
	if b.recall(methodKey, &known) {
		p, _ = b.provenPlan(c, known) // it may not take this exact shape
	}
	if p == nil {
		if p, err = b.tune(ctx, c); err != nil {
			return nil, err
		}
		b.remember(methodKey, p.method)
	}
	if text, err := p.Save(); err == nil { // some engines cannot be saved
		b.remember(planKey, savedPlan{p.method, string(text)})
	}
	return p, nil
}

func (b *planner) newPlan(c cudnn.Convolution, m method) (*plan, error) {
	made, err := b.own.NewPlan(m.problem(c), m.Choice)
	if err != nil {
		return nil, err
	}
	if made.WorkspaceBytes > maxWorkspaceBytes {
		made.Close()
		return nil, fmt.Errorf("engine %d needs %d MiB of workspace", m.Engine, made.WorkspaceBytes>>20)
	}
	return &plan{made, m}, nil
}

// provenPlan also runs it once, since cuDNN can plan what it then refuses to run.
func (b *planner) provenPlan(c cudnn.Convolution, m method) (*plan, error) {
	p, err := b.newPlan(c, m)
	if err != nil {
		return nil, err
	}
	if _, err := b.race(c, []*plan{p}); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// sizeClass makes convolutions equal that differ only in their number of pixels, and in that by under about twice.
func sizeClass(c cudnn.Convolution) cudnn.Convolution {
	c.Batch = int(math.Round(math.Log2(float64(c.Batch * c.Output.Height * c.Output.Width))))
	c.Input.Height, c.Input.Width, c.Output.Height, c.Output.Width = 0, 0, 0, 0
	return c
}

func (b *card) recall(key string, into any) bool {
	text, ok := b.cache.get(key)
	return ok && json.Unmarshal(text, into) == nil
}

func (b *card) remember(key string, value any) {
	if text, err := json.Marshal(value); err == nil {
		b.cache.put(key, text)
	}
}
