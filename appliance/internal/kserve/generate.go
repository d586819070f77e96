package kserve

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"gantry/pipeline/tensor"
)

const contentTypeEvents = "text/event-stream; charset=utf-8"

// generate answers with the model's one response.
func (h *httpServer) generate(x *httpExchange) error {
	return h.withGenerateCall(x, func(c *httpCall) error {
		notOne := func(count string) error {
			return invalid("generate expects model to produce exactly 1 response, and '%s' gave %s; use generate_stream", c.model.Name(), count)
		}
		var text []byte
		_, err := c.runStreamed(x.r.Context(), func(outputs []output, _ bool) (err error) {
			if text != nil {
				return notOne("more")
			}
			text, err = c.generated(outputs)
			return err
		})
		if err != nil {
			return err
		}
		if text == nil {
			return notOne("none")
		}
		return c.send(x, [][]byte{text})
	})
}

// generateStream sends each response as a server-sent event.
func (h *httpServer) generateStream(x *httpExchange) error {
	return h.withGenerateCall(x, func(c *httpCall) error {
		events := eventWriter{httpExchange: x}
		_, err := c.runStreamed(x.r.Context(), func(outputs []output, _ bool) error {
			text, err := c.generated(outputs)
			if err != nil {
				return err
			}
			return events.send(http.StatusOK, text)
		})
		switch status := classify(err).http; {
		case err == nil:
			events.begin(http.StatusOK)
		case events.begun, status == http.StatusInternalServerError: // as in Triton, a model's own failure is always an event
			_ = events.send(status, append(appendString([]byte(`{"error":`), message(err)), '}')) // the client may have gone
		default:
			return err
		}
		_ = x.body.control.SetWriteDeadline(time.Now().Add(stallTimeout)) // for the end of the body
		return nil
	})
}

// withGenerateCall reads the request, and lends its call to run.
func (h *httpServer) withGenerateCall(x *httpExchange, run func(*httpCall) error) error {
	return h.withCall(x, func(c *httpCall) error {
		text, err := c.body.rest(0)
		if err != nil {
			return err
		}
		if err := c.ticket.reserve(jsonCopies * int64(len(text.Bytes()))); err != nil {
			return err
		}
		if err := c.readGenerate(text.Bytes()); err != nil {
			return err
		}
		c.forward(x.r.Header)
		if err := c.accept(); err != nil {
			return err
		}
		// The server's own limits are for short exchanges, and a model may take long over a response.
		_, _ = x.body.control.SetReadDeadline(time.Time{}), x.body.control.SetWriteDeadline(time.Time{})
		return run(c)
	})
}

// generated is a response as one flat object, in which an output of one element is no array.
func (c *call) generated(outputs []output) ([]byte, error) {
	text := append(make([]byte, 0, 256), '{')
	reserved := []string{"model_name", "model_version"}
	if text = c.appendIdentity(text); c.request.ID != "" {
		reserved = append(reserved, "id")
	}
	if len(c.model.Steps()) > 0 {
		text, reserved = c.appendSequence(append(text, ',')), append(reserved, "sequence_id", "sequence_start", "sequence_end")
	}
	for _, out := range outputs {
		if slices.Contains(reserved, out.name) {
			return nil, fmt.Errorf("output '%s' has the name of a member that generate adds; rename it, or use infer", out.name)
		}
		if err := c.ticket.reserveResponse(textPerByte * int64(out.Size())); err != nil {
			return nil, err
		}
		text = append(appendString(append(text, ','), out.name), ':')
		start := len(text)
		var err error
		if text, err = appendArray(text, out, "call the model with infer or ModelStreamInfer"); err != nil {
			return nil, err
		}
		if count, _ := tensor.Count(out.Shape); count == 1 {
			text = slices.Delete(text[:len(text)-1], start, start+1)
		}
	}
	return append(text, '}'), nil
}

// eventWriter holds the status back until the first event, so that an early failure can have its own.
type eventWriter struct {
	*httpExchange
	begun bool
}

func (e *eventWriter) begin(status int) {
	if e.begun {
		return
	}
	e.begun = true
	header := e.w.Header()
	header.Set("Content-Type", contentTypeEvents)
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no") // or nginx would gather the events
	e.w.WriteHeader(status)
}

// send fails once the client has gone or stopped reading. The JSON has no line break.
func (e *eventWriter) send(status int, text []byte) error {
	e.begin(status)
	err := e.writeParts([]byte("data: "), text, []byte("\n\n"))
	if err == nil {
		err = e.body.control.Flush()
	}
	if err != nil {
		return fmt.Errorf("%w: the client takes no more events: %w", context.Canceled, err)
	}
	_ = e.body.control.SetWriteDeadline(time.Time{}) // HTTP/2 would act on it during a pause
	return nil
}
