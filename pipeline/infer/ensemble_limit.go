package infer

import (
	"context"
	"slices"
)

// limitedStep lets only so many of an ensemble's requests into a step at once. The rest wait in their order of arrival.
type limitedStep struct {
	model  Model
	inside chan struct{}
}

// limit returns the model, which is the node's own or a fusion that stands for it, behind the node's limit.
func (n *node) limit(model Model) Model {
	if n.inside == nil {
		return model
	}
	return &limitedStep{model, n.inside}
}

// Infer implements Model.
func (s *limitedStep) Infer(ctx context.Context, request *Request) (Tensors, error) {
	if !request.Live {
		select {
		case s.inside <- struct{}{}:
			defer func() { <-s.inside }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return s.model.Infer(ctx, request)
}

// keepsSequences reports whether the model, or a step of it, is a Sequencer.
func keepsSequences(model Scheduler) bool {
	switch m := model.(type) {
	case *Sequencer:
		return true
	case *Ensemble:
		return slices.ContainsFunc(m.graph.nodes, func(n *node) bool { return keepsSequences(n.model) })
	}
	return false
}
