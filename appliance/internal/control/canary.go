package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"gantry/appliance/internal/canary"
)

// canaryRequest is in every request whose command is canaryCommand.
type canaryRequest struct {
	// Act is empty to ask only for the statuses.
	Act   string       `json:"act"`
	Model string       `json:"model"`
	Order canary.Order `json:"order"`
}

// Canary returns the version's status after the act, or with no act every status. It waits for as long as a model takes
// to load, and if ctx ends first the act goes on.
func Canary(ctx context.Context, stateDir, act, model string, order canary.Order) (statuses []canary.Status, err error) {
	answer, err := ask(ctx, stateDir, request{Command: canaryCommand, Canary: &canaryRequest{act, model, order}}, 0, io.Discard)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(answer.Status, &statuses)
	return statuses, err
}

func (s *Server) obeyCanary(ctx context.Context, r *canaryRequest, by string) (json.RawMessage, error) {
	manager := s.service.Canaries()
	if r == nil || manager == nil {
		return nil, errors.New("gantry is still loading its models; try again once `gantry status` says that it runs")
	}
	if r.Act == "" {
		return json.Marshal(manager.FreshStatuses())
	}
	status, err := manager.Do(ctx, r.Act, r.Model, r.Order)
	log := s.log.With("by", by, "act", fmt.Sprintf("canary_%.32s", r.Act), "model", fmt.Sprintf("%.128s", r.Model))
	if err != nil {
		log.Info("administrative act", "outcome", "failed")
		return nil, err
	}
	log.Info("administrative act", "outcome", "done")
	return json.Marshal([]canary.Status{status})
}
