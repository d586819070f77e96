package remote

import (
	"context"
	"time"

	"gantry/pipeline/infer"
)

const (
	// A camera waits for one server lateFactor times as long as that usually takes, and at least
	// camera_timeout / patienceParts, before it asks another as well.
	lateFactor    = 3
	patienceParts = 8
)

// answer's server is nil for the fallback.
type answer struct {
	server  *server
	outputs infer.Tensors
	err     error
}

// hedge is forward for a camera. A server that has lost its power or its cable refuses nothing, and people would cross
// the picture unseen during its timeout. So once it is late the next is asked too, and the first answer counts.
func (e *executor) hedge(ctx context.Context, c *call) (infer.Tensors, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers, tried := make(chan answer), map[*server]error{}
	// An attempt that is overtaken goes on, so that its server is judged as any other, and counts as busy meanwhile.
	ask := func(s *server, run func(*call) (infer.Tensors, error)) {
		own := c.share()
		e.tasks.Go(func() {
			outputs, err := run(own)
			own.Inputs.Release()
			select {
			case answers <- answer{s, outputs, err}:
			case <-ctx.Done():
				outputs.Release()
			}
		})
	}
	var fallbackErr error
	for waiting, fellBack := 0, false; ; {
		var late <-chan time.Time
		if s := e.pool.take(tried, e.fallback == nil); s != nil {
			if len(tried) > 0 {
				e.retries.Add(1)
			}
			tried[s], late = &serverError{s.address, errLate}, time.After(e.patience(s))
			waiting++
			ask(s, func(own *call) (infer.Tensors, error) { return e.attempt(e.life, s, own) })
		} else if why := e.pool.explain(tried); e.fallback != nil && !fellBack {
			waiting, fellBack = waiting+1, true
			ask(nil, func(own *call) (infer.Tensors, error) { return e.fallBack(ctx, own, why) })
		} else if waiting == 0 && fellBack {
			return nil, fallbackErr
		} else if waiting == 0 {
			return nil, e.noServer(why)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-late:
		case a := <-answers:
			switch waiting--; {
			case a.err == nil:
				return a.outputs, nil
			case a.server == nil:
				fallbackErr = a.err
			default:
				tried[a.server] = a.err
				e.logRetry(a.err)
			}
		}
	}
}

var errLate = infer.Errorf(infer.ErrUnavailable, "its answer is late")

// patience is long for a server that has yet to answer a camera, as it may just be slow.
func (e *executor) patience(s *server) time.Duration {
	usual := time.Duration(s.usual.Load())
	if usual == 0 {
		return e.cameraTimeout / 2
	}
	return max(lateFactor*usual, e.cameraTimeout/patienceParts)
}

// noteTook keeps a running mean, in which the newest time is an eighth. An update that is lost in a race does no harm.
func (s *server) noteTook(took time.Duration) {
	if usual := time.Duration(s.usual.Load()); usual != 0 {
		took = usual + (took-usual)/8
	}
	s.usual.Store(int64(took))
}

// share returns a copy that may outlast its caller. Release its Inputs.
func (c *call) share() *call {
	own := *c
	own.Inputs = infer.Tensors{}
	for name, input := range c.Inputs {
		own.Inputs[name] = input.Share()
	}
	return &own
}
