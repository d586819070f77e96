package remote

import (
	"context"
	"time"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
)

// exchange ends at its timeout, or as soon as a check finds the server silent.
func (e *executor) exchange(ctx context.Context, s *server, c *call) (outputs infer.Tensors, err error) {
	link, limit := s.link.Load(), e.timeout
	if c.Live {
		limit = min(limit, e.cameraTimeout)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(limit, func() { cancel(silentFor(limit)) })
	defer timer.Stop()
	defer context.AfterFunc(link.life, func() { cancel(silentFor(e.checkTimeout)) })()

	send := func(request *infer.Request) (infer.Tensors, error) {
		encoded, err := link.Encode(ctx, e.called(), request)
		if err != nil {
			return nil, err
		}
		s.sentBytes.Add(uint64(encoded.Size()))
		outputs, err := link.Send(ctx, encoded)
		s.countReceived(outputs)
		return outputs, err
	}
	switch {
	case e.description.Decoupled:
		s.sentBytes.Add(sizeOf(c.Inputs))
		err = link.Stream(ctx, e.model, &c.Request, func(response infer.Tensors) error {
			timer.Stop() // the timeout is for each response, and leaves out the wait for a slow caller
			defer timer.Reset(limit)
			s.countReceived(response)
			return c.Emit(response)
		})
	case e.sendJPEG:
		outputs, err = detectByJPEG(&c.Request, e.description, send)
	default:
		if outputs, err = send(&c.Request); err == nil {
			err = checkOutputs(outputs, e.description.Outputs)
		}
	}
	if err == nil {
		return outputs, nil
	}
	if outputs.Release(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, err
}

func silentFor(limit time.Duration) error {
	return infer.Errorf(errSilent, "no answer within %s", limit)
}

// checkOutputs catches a model that was replaced since its server's last check, while another can still be tried.
func checkOutputs(outputs infer.Tensors, wanted []infer.TensorInfo) error {
	var got []infer.TensorInfo
	for name, t := range outputs {
		got = append(got, infer.TensorInfo{Name: name, Type: t.Type, Shape: t.Shape})
	}
	if err := compare("output", wanted, got); err != nil {
		return infer.Errorf(v2client.ErrMalformed, "its answer differs: %w", err)
	}
	return nil
}

func sizeOf(tensors infer.Tensors) (bytes uint64) {
	for _, t := range tensors {
		bytes += uint64(t.Size())
	}
	return bytes
}
