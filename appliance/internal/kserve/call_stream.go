package kserve

import (
	"context"

	"gantry/pipeline/infer"
)

func (c *call) decoupled() bool { return c.model.Description().Decoupled }

// refuseDecoupled is for a call that has room for one response. It keeps the phrase that Triton's clients match.
func (c *call) refuseDecoupled(protocol string) error {
	if !c.decoupled() {
		return nil
	}
	return unsupported("%s doesn't support models with decoupled transaction policy; call '%s' with generate_stream or ModelStreamInfer",
		protocol, c.model.Name())
}

// runStreamed lends each response of any model to respond, and reports whether the last was known to be the final one.
func (c *call) runStreamed(ctx context.Context, respond func(outputs []output, final bool) error) (hadFinal bool, err error) {
	if c.decoupled() {
		c.request.Emit = func(response infer.Tensors) error {
			defer c.ticket.shrinkTo(c.ticket.bytes)
			return c.present(response, func(outputs []output) error { return respond(outputs, false) })
		}
	}
	final, err := c.infer(ctx)
	if err != nil || final == nil && c.decoupled() {
		return false, err
	}
	return true, c.present(final, func(outputs []output) error { return respond(outputs, true) })
}
