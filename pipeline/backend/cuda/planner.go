package cuda

import (
	"context"
	"encoding/json"
	"errors"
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
}

// problem is the part of c that cuDNN is given.
func (m method) problem(c cudnn.Convolution) cudnn.Convolution {
	if !m.Fused {
		c.Bias, c.SiLU, c.ResidualPitch = false, false, 0
	}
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

// planAll plans each distinct convolution, several at once since cuDNN compiles on the calling thread.
func (b *Backend) planAll(ctx context.Context, convolutions map[cudnn.Convolution]string) (plans, error) {
	var mu sync.Mutex
	made := plans{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(1, runtime.GOMAXPROCS(0)*3/4)) // cameras need some of the CPU meanwhile
	for c, node := range convolutions {
		group.Go(func() error {
			return b.device.Do(func() error {
				p, err := b.plan(ctx, c)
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

// plan takes the plan from an earlier run, or else the method that won on a problem of about this size,
// or else times the candidates.
func (b *Backend) plan(ctx context.Context, c cudnn.Convolution) (*plan, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	planKey, methodKey := fmt.Sprintf("plan %+v", c), fmt.Sprintf("method %+v", sizeClass(c))
	var saved savedPlan
	if b.recall(planKey, &saved) {
		if restored, err := b.handle.RestorePlan(saved.Method.problem(c), []byte(saved.Plan)); err == nil {
			return &plan{restored, saved.Method}, nil
		}
	}
	var p *plan
	var known method
	err := errors.ErrUnsupported
	if b.recall(methodKey, &known) {
		p, err = b.newPlan(c, known)
	}
	if err != nil {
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

func (b *Backend) newPlan(c cudnn.Convolution, m method) (*plan, error) {
	made, err := b.handle.NewPlan(m.problem(c), m.Choice)
	if err != nil {
		return nil, err
	}
	return &plan{made, m}, nil
}

// sizeClass makes convolutions equal that differ only in their number of pixels, and in that by under about twice.
func sizeClass(c cudnn.Convolution) cudnn.Convolution {
	c.Batch = int(math.Round(math.Log2(float64(c.Batch * c.Output.Height * c.Output.Width))))
	c.Input.Height, c.Input.Width, c.Output.Height, c.Output.Width = 0, 0, 0, 0
	return c
}

func (b *Backend) recall(key string, into any) bool {
	text, ok := b.cache.get(key)
	return ok && json.Unmarshal(text, into) == nil
}

func (b *Backend) remember(key string, value any) {
	if text, err := json.Marshal(value); err == nil {
		b.cache.put(key, text)
	}
}
