package tensorrt

import (
	"errors"
	"slices"
	"strings"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// engine is one built graph, with an instance for each batch that may be on a card at once.
type engine struct {
	plan *blueprint
	idle chan *instance
}

type instance struct {
	card    card
	session session
}

func (e *engine) run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	i := <-e.idle
	defer func() { e.idle <- i }()
	return i.run(inputs)
}

// close takes a nil engine too. No run may be in progress.
func (e *engine) close() (err error) {
	for e != nil && len(e.idle) > 0 {
		err = errors.Join(err, (<-e.idle).close())
	}
	return err
}

func (i *instance) run(inputs []*tensor.Tensor) (outputs []*tensor.Tensor, err error) {
	err = i.card.Do(func() error {
		outputs, err = i.session.Run(inputs)
		return err
	})
	if err != nil {
		return nil, explain(i.card, err)
	}
	return outputs, nil
}

func (i *instance) close() error { return i.card.Do(i.session.Close) }

// explain gives a failure its kind. The providers report only text, so the card itself is asked whether it still works.
func explain(on card, err error) error {
	if lost := on.Lost(); lost != nil {
		return infer.Errorf(infer.ErrDeviceLost, "GPU %d has failed: %w: %w", on.ordinal(), lost, err)
	}
	if isOutOfMemory(err) {
		return infer.Errorf(infer.ErrUnavailable, "%w; stop other users of the GPU, or lower the model's max_batch_size", err)
	}
	return err
}

func isOutOfMemory(err error) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc([]string{"out of memory", "out of gpu memory", "failed to allocate", "bad_alloc"},
		func(sign string) bool { return strings.Contains(text, sign) })
}

func release(tensors []*tensor.Tensor) {
	for _, t := range tensors {
		t.Release()
	}
}
