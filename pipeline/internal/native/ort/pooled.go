package ort

import (
	"fmt"
	"slices"
	"sync"

	"gantry/pipeline/tensor"
)

const shapesRemembered = 256

// shapeMemory learns the outputs' shapes for each shape of the inputs. The binding can write only into outputs of the
// right shape, and otherwise copies them to new memory on every run.
type shapeMemory struct {
	mu      sync.Mutex
	outputs map[string][][]int64
	// varies is set for a model whose shapes have turned out to depend on its data.
	varies bool
}

func shapesOf(tensors []*tensor.Tensor) string {
	var key []byte
	for _, t := range tensors {
		key = fmt.Append(key, t.Shape)
	}
	return string(key)
}

func (m *shapeMemory) note(inputs string, outputs []*tensor.Tensor, guessedWrong bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// The binding gives scalars, empty tensors and 16-bit floats memory of their own.
	unfit := func(t *tensor.Tensor) bool { return len(t.Shape) == 0 || t.Size() == 0 || isHalf(t.Type) }
	if m.varies = m.varies || guessedWrong; m.varies || slices.ContainsFunc(outputs, unfit) {
		m.outputs = nil
		return
	}
	if m.outputs == nil || len(m.outputs) >= shapesRemembered {
		m.outputs = map[string][][]int64{}
	}
	var shapes [][]int64
	for _, output := range outputs {
		shapes = append(shapes, output.Shape)
	}
	m.outputs[inputs] = shapes
}

// pooledOutputs returns nil unless the shapes are known.
func (s *Session) pooledOutputs(inputs string) (outputs []*tensor.Tensor) {
	if s.Pool == nil {
		return nil
	}
	s.shapes.mu.Lock()
	shapes := s.shapes.outputs[inputs]
	s.shapes.mu.Unlock()
	for i, shape := range shapes {
		output, err := tensor.New(s.Pool, s.Outputs[i].Type, shape...)
		if err != nil {
			release(outputs)
			return nil
		}
		outputs = append(outputs, output)
	}
	return outputs
}

func release(tensors []*tensor.Tensor) {
	for _, t := range tensors {
		t.Release()
	}
}
