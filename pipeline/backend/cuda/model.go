package cuda

import (
	"fmt"
	"slices"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/layers"
	"gantry/pipeline/tensor"
)

const weightAlignment = 256 // bytes

// model is an ONNX file compiled for one format, before anything is on the card.
type model struct {
	network *layers.Network
	// head is nil for a graph whose outputs are feature maps.
	head *graph.Head
	// stem is the first layer, if the stem kernel runs it.
	stem            *layers.Layer
	input           infer.TensorInfo
	outputs         []infer.TensorInfo
	packed          []byte                // all weights and biases, until they are uploaded
	weights, biases map[*layers.Layer]int // offsets in packed
}

func readModel(path string, f format) (*model, error) {
	source, err := graph.Read(path)
	if err != nil {
		return nil, err
	}
	return compileModel(source, f)
}

func compileModel(source *graph.Model, f format) (*model, error) {
	m := &model{}
	trunk, head, headErr := source.SplitHead()
	if headErr != nil {
		trunk = source
	} else if m.head = head; len(head.Levels) > maxLevels {
		return nil, fmt.Errorf("the head has %d levels; at most %d are supported", len(head.Levels), maxLevels)
	}
	var err error
	if m.network, err = layers.Compile(trunk, f.granule()); err != nil {
		if headErr != nil {
			err = fmt.Errorf("%w (%w)", err, headErr)
		}
		return nil, err
	}
	if f.compute >= turing {
		m.stem = m.network.NarrowInput(stemChannels, suitsStem)
	}
	if err := m.describe(source); err != nil {
		return nil, err
	}
	return m, m.pack(f)
}

func suitsStem(layer *layers.Layer) bool {
	one, two, three := [2]int{1, 1}, [2]int{2, 2}, [2]int{3, 3}
	return layer.Kind == layers.Conv && layer.Activation == layers.SiLU && layer.Groups == 1 &&
		layer.Window == layers.Window{Kernel: three, Stride: two, Dilation: one, PadBefore: one, PadAfter: one}
}

func (m *model) describe(source *graph.Model) error {
	for i, value := range slices.Concat(source.Inputs, source.Outputs) {
		if value.Type != tensor.FP32 {
			return fmt.Errorf("tensor %q is %s; only FP32 inputs and outputs are supported", value.Name, value.Type)
		}
		info := infer.TensorInfo{Name: value.Name, Type: value.Type, Shape: value.Shape}
		if i == 0 {
			m.input = info
		} else {
			m.outputs = append(m.outputs, info)
		}
	}
	return nil
}

func (m *model) pack(f format) error {
	m.weights, m.biases = map[*layers.Layer]int{}, map[*layers.Layer]int{}
	for _, layer := range m.network.Layers {
		if layer.Weights == nil {
			continue
		}
		for i, values := range [][]float32{layer.Weights, layer.Bias} {
			offsets := []map[*layers.Layer]int{m.weights, m.biases}[i]
			offsets[layer] = len(m.packed)
			packed, err := f.appendElements(m.packed, values)
			if err != nil {
				return fmt.Errorf("node %q: %w", layer.Name, err)
			}
			m.packed = packed
			m.packed = append(m.packed, make([]byte, roundUp(len(packed), weightAlignment)-len(packed))...)
		}
		layer.Weights, layer.Bias = nil, nil
	}
	return nil
}

// layout checks that the network takes that shape.
func (m *model) layout(shape layers.Shape) (*layers.Layout, error) {
	layout, err := m.network.Layout(shape, false)
	if err != nil {
		return nil, infer.Errorf(infer.ErrInvalid, "%w", err)
	}
	return layout, nil
}

// outputShape is one picture's part of an output, without the batch axis.
func (m *model) outputShape(layout *layers.Layout, name string) []int64 {
	if m.head == nil {
		view := m.network.Outputs[name]
		at := layout.Map(view)
		return []int64{int64(view.Channels), int64(at.Height), int64(at.Width)}
	}
	anchors := 0
	for _, level := range m.head.Levels {
		at := layout.Map(m.network.Outputs[level.Box])
		anchors += at.Height * at.Width
	}
	return []int64{int64(4 + m.head.Classes), int64(anchors)}
}

func divideUp(n, by int) int { return (n + by - 1) / by }

func roundUp(n, to int) int { return divideUp(n, to) * to }
