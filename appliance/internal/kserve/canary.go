package kserve

import (
	"context"
	"io"
	"net/http"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/remote"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

const maxOrderBytes = 16 << 10

// infer calls the model in its turn, or its canary. It leaves c.model at the version that answers.
func (c *call) infer(ctx context.Context) (results infer.Tensors, err error) {
	canaries := c.service.options.Canaries
	if !canaries.Concerns(c.acquired) {
		return c.service.turns.infer(ctx, c.model, &c.request)
	}
	// The wait for a turn is no part of either version's latency.
	leave, err := c.service.turns.enterWith(ctx, c.acquired, &c.request)
	if err != nil {
		return nil, err
	}
	defer leave()
	attempt := func(ctx context.Context, model *repository.Model, commit func()) (err error) {
		c.model = model
		request := c.request
		if emit := request.Emit; emit != nil {
			request.Emit = func(response infer.Tensors) error {
				commit()
				return emit(response)
			}
		}
		results, err = model.Infer(ctx, &request)
		return err
	}
	// Another box's camera counts with the stable version, as one of this box does.
	named := c.named || c.request.Parameters[remote.CameraParameter] == true
	err = canaries.Serve(ctx, canary.Request{Model: c.acquired, Named: named, Sequence: c.request.Sequence, Attempt: attempt})
	return results, err
}

// answerPicture is call.infer for /v1/detect.
func (h *httpServer) answerPicture(ctx context.Context, model pictureModel, request *detectRequest) (answer any, err error) {
	find := h.findObjects
	if model.classifier {
		find = h.findLabel
	}
	if !h.options.Canaries.Concerns(model.Model) {
		return find(ctx, model, request)
	}
	leave, err := h.turns.enter(ctx, model.Model, 0)
	if err != nil {
		return nil, err
	}
	defer leave()
	attempt := func(ctx context.Context, version *repository.Model, _ func()) (err error) {
		chosen, ok := asPictureModel(version)
		if !ok {
			return invalid("version %d of model %s takes no picture", version.Version(), model.shortName())
		}
		chosen.inTurn = true
		answer, err = find(ctx, chosen, request)
		return err
	}
	err = h.options.Canaries.Serve(ctx, canary.Request{Model: model.Model, Named: model.named, Route: "/v1/detect", Attempt: attempt})
	return answer, err
}

func (h *httpServer) canaries(x *httpExchange) error {
	return x.writeJSON(http.StatusOK, h.options.Canaries.FreshStatuses())
}

// canaryAct returns the handler of one act.
func canaryAct(act string) func(*httpServer, *httpExchange) error {
	return func(h *httpServer, x *httpExchange) error {
		text, err := io.ReadAll(io.LimitReader(&x.body, maxOrderBytes+1))
		if err != nil || len(text) > maxOrderBytes {
			return invalid("the body must be a whole JSON object of at most %d bytes", maxOrderBytes)
		}
		order, err := canary.ParseOrder(withoutByteOrderMark(text))
		if err != nil {
			return err
		}
		if h.draining() {
			return errDraining
		}
		status, err := h.options.Canaries.Do(x.r.Context(), act, x.r.PathValue("name"), order)
		if err != nil {
			return err
		}
		return x.writeJSON(http.StatusOK, status)
	}
}
