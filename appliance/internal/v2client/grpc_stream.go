package v2client

import (
	"context"
	"errors"
	"io"
	"strings"

	"gantry/pipeline/infer"
)

// Stream calls a decoupled model, which takes gRPC. It hands each response to emit, which owns it and whose error ends
// the call, and returns after the last.
func (c *Client) Stream(ctx context.Context, model Model, request *infer.Request, emit func(infer.Tensors) error) error {
	p, isGRPC := c.protocol.(*grpcProtocol)
	if !isGRPC {
		return infer.Errorf(errors.ErrUnsupported, "a decoupled model needs a grpc:// or grpcs:// URL")
	}
	if err := fetch(request.Inputs); err != nil {
		return err
	}
	message, err := messageOf(model, request)
	if err != nil {
		return err
	}
	message.Parameters["triton_enable_empty_final_response"] = grpcParameter(true)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := p.service.ModelStreamInfer(p.withHeaders(ctx))
	if err != nil {
		return p.explain(ctx, err, false)
	}
	_ = stream.Send(message) // Recv has the reason
	for {
		answer, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return p.failure(ErrUnreachable, "the server ended the stream before its final response")
		case err != nil:
			return p.explain(ctx, err, len(stream.Trailer()) > 0)
		case answer.GetErrorMessage() != "":
			return p.failure(kindOfText(answer.GetErrorMessage()), answer.GetErrorMessage())
		}
		response := answer.GetInferResponse()
		outputs, err := p.outputsOf(response)
		if err == nil && len(outputs) > 0 {
			err = emit(outputs)
		}
		if err != nil || response.GetParameters()["triton_final_response"].GetBoolParam() {
			return err
		}
	}
}

// kindOfText goes by Triton's wording, as an error within a stream has no code.
func kindOfText(text string) error {
	for _, phrase := range []string{"Exceeds maximum queue size", "Request timeout expired", "Server exiting", "Server not ready"} {
		if strings.Contains(text, phrase) {
			return infer.ErrUnavailable
		}
	}
	if strings.Contains(text, "Request for unknown model") {
		return infer.ErrNotFound
	}
	return errFailed
}
