package yolo

import (
	"errors"
	"fmt"
	"strings"

	"gantry/pipeline/internal/checkpoint"
	"gantry/pipeline/internal/graph"
)

// Modules can hold themselves, or each other many times over.
const (
	maxModules = 20_000
	maxDepth   = 32
)

// walker writes the operators that each module's forward method would run.
// The first error sticks, and later steps then do nothing.
type walker struct {
	b             *graph.Builder
	file          *checkpoint.File
	modules       int
	largestStride int
	err           error
}

// features is a value of the graph: a map with a cell for every stride pixels.
type features struct {
	name             string
	channels, stride int
}

func (w *walker) fail(m module, format string, args ...any) features {
	if w.err == nil {
		w.err = fmt.Errorf("layer %s: %w", m.path, fmt.Errorf(format, args...))
	}
	return features{}
}

func (w *walker) unusual(m module, format string, args ...any) features {
	return w.fail(m, format+", unlike a stock YOLOv8 or YOLO11; export the model with `yolo export format=onnx` and give that file", args...)
}

// layers walks the top level, where each layer's attribute "f" says which earlier ones feed it.
func (w *walker) layers(layers []module) (*graph.Head, error) {
	if len(layers) == 0 || layers[len(layers)-1].kind() != "Detect" {
		return nil, errors.New("the network does not end in a Detect layer; give the best.pt or last.pt that training wrote")
	}
	if layers[len(layers)-1].child("one2one_cv2").value != nil {
		return nil, errors.New(otherFamily("YOLO26"))
	}
	w.modules = len(layers)
	// outputs[i+1] is layer i's.
	outputs := []features{{name: w.b.Input(freeInput()), channels: 3, stride: 1}}
	for i := 0; ; i++ {
		layer := layers[i]
		inputs := w.inputsOf(layer, outputs)
		switch {
		case w.err != nil:
			return nil, w.err
		case i == len(layers)-1:
			head := w.detect(layer, inputs)
			return head, w.err
		case layer.kind() == "Concat" && layer.square("d") == 1:
			outputs = append(outputs, w.concat(layer, inputs...))
		case len(inputs) == 1:
			outputs = append(outputs, w.forward(layer, inputs[0]))
		default:
			w.unusual(layer, "has %d inputs", len(inputs))
		}
	}
}

func (w *walker) inputsOf(layer module, outputs []features) []features {
	sources := checkpoint.Ints(layer.get("f"))
	if len(sources) == 0 {
		w.unusual(layer, "does not say which layers feed it")
		return nil
	}
	var inputs []features
	for _, source := range sources {
		index := source + 1
		if source < 0 {
			index = int64(len(outputs)) + source
		}
		if index < 0 || index >= int64(len(outputs)) {
			w.unusual(layer, "reads layer %d, which is not before it", source)
			return nil
		}
		inputs = append(inputs, outputs[index])
	}
	return inputs
}

func (w *walker) forward(m module, x features) features {
	if w.modules++; w.modules > maxModules || strings.Count(m.path, ".") > maxDepth {
		return w.fail(m, "the network has more than %d modules, or nests them more than %d deep", maxModules, maxDepth)
	}
	if w.err != nil {
		return features{}
	}
	w.b.Scope = m.path
	switch m.kind() {
	case "Conv", "DWConv":
		return w.forward(m.child("act"), w.conv(m.child("conv"), m.child("bn"), x))
	case "Conv2d":
		return w.conv(m, module{}, x)
	case "Sequential":
		for _, child := range m.children() {
			x = w.forward(child, x)
		}
		return x
	case "Bottleneck":
		return w.shortcut(m, x, w.forward(m.child("cv2"), w.forward(m.child("cv1"), x)))
	case "C2f", "C3k2":
		parts := w.halves(m, w.forward(m.child("cv1"), x))
		for _, block := range m.child("m").children() {
			parts = append(parts, w.forward(block, parts[len(parts)-1]))
		}
		return w.forward(m.child("cv2"), w.concat(m, parts...))
	case "C2":
		parts := w.halves(m, w.forward(m.child("cv1"), x))
		return w.forward(m.child("cv2"), w.concat(m, w.forward(m.child("m"), parts[0]), parts[1]))
	case "C3k":
		deep := w.forward(m.child("m"), w.forward(m.child("cv1"), x))
		return w.forward(m.child("cv3"), w.concat(m, deep, w.forward(m.child("cv2"), x)))
	case "C2PSA":
		parts := w.halves(m, w.forward(m.child("cv1"), x))
		return w.forward(m.child("cv2"), w.concat(m, parts[0], w.forward(m.child("m"), parts[1])))
	case "PSABlock":
		x = w.shortcut(m, x, w.forward(m.child("attn"), x))
		return w.shortcut(m, x, w.forward(m.child("ffn"), x))
	case "Attention":
		return w.attention(m, x)
	case "SPPF":
		return w.pyramid(m, x)
	case "MaxPool2d":
		return w.maxPool(m, x)
	case "Upsample":
		return w.upsample(m, x)
	}
	return w.activation(m, x)
}

func (w *walker) activation(m module, x features) features {
	switch m.kind() {
	case "Identity":
	case "SiLU":
		x.name = w.b.Op("Mul", nil, x.name, w.b.Op("Sigmoid", nil, x.name))
	case "ReLU":
		x.name = w.b.Op("Relu", nil, x.name)
	case "LeakyReLU":
		slope, _ := checkpoint.Float(m.get("negative_slope"))
		x.name = w.b.Op("LeakyRelu", graph.Attributes{"alpha": slope}, x.name)
	case "Hardswish":
		x.name = w.b.Op("HardSwish", nil, x.name)
	case "":
		return w.unusual(m, "is missing")
	default:
		return w.unusual(m, "is a %s in this place", m.kind())
	}
	return x
}

// shortcut adds a block's input x to its result y, if the block has one.
func (w *walker) shortcut(m module, x, y features) features {
	if add, _ := m.get("add").(bool); !add {
		return y
	}
	return w.add(m, x, y)
}

func (w *walker) add(m module, x, y features) features {
	if x.channels != y.channels || x.stride != y.stride {
		return w.unusual(m, "adds maps of different sizes")
	}
	w.b.Scope = m.path
	y.name = w.b.Op("Add", nil, x.name, y.name)
	return y
}

func (w *walker) halves(m module, x features) []features {
	first, second := (x.channels+1)/2, x.channels/2
	w.b.Scope = m.path
	names := w.b.OpN("Split", 2, graph.Attributes{"axis": 1}, x.name, w.b.Ints(int64(first), int64(second)))
	return []features{{names[0], first, x.stride}, {names[1], second, x.stride}}
}

func (w *walker) concat(m module, parts ...features) features {
	joined := features{stride: parts[0].stride}
	var names []string
	for _, part := range parts {
		if part.stride != joined.stride {
			return w.unusual(m, "joins maps of stride %d and %d", joined.stride, part.stride)
		}
		names = append(names, part.name)
		joined.channels += part.channels
	}
	w.b.Scope = m.path
	joined.name = w.b.Op("Concat", graph.Attributes{"axis": 1}, names...)
	return joined
}

// pyramid is SPPF. Its attributes "n" and "add" came with Ultralytics 8.4.
func (w *walker) pyramid(m module, x features) features {
	poolings := m.square("n")
	if poolings < 0 {
		poolings = 3
	}
	parts := []features{w.forward(m.child("cv1"), x)}
	for i := 0; i < poolings && w.err == nil; i++ {
		parts = append(parts, w.forward(m.child("m"), parts[i]))
	}
	return w.shortcut(m, x, w.forward(m.child("cv2"), w.concat(m, parts...)))
}

func (w *walker) maxPool(m module, x features) features {
	kernel := m.square("kernel_size")
	if ceil, _ := m.get("ceil_mode").(bool); ceil || m.square("dilation") != 1 {
		return w.unusual(m, "pools with ceil_mode or dilation")
	}
	attributes, stride := w.window(m, kernel, x)
	return features{w.b.Op("MaxPool", attributes, x.name), x.channels, stride}
}

// window returns the attributes of a convolution or pooling, and the stride of its result.
// The padding must be such that a side that is a multiple of the step is divided by it exactly.
func (w *walker) window(m module, kernel int, x features) (graph.Attributes, int) {
	step, pad, dilation := m.square("stride"), m.square("padding"), m.square("dilation")
	lost := dilation*(kernel-1) - 2*pad
	stride := x.stride * step
	if min(kernel, step, dilation) < 1 || pad < 0 || lost < 0 || lost >= step || stride > maxStride || stride&(stride-1) != 0 {
		w.unusual(m, "has kernel %d, stride %d, padding %d and dilation %d", kernel, step, pad, dilation)
	}
	w.largestStride = max(w.largestStride, stride)
	return graph.Attributes{
		"kernel_shape": []int{kernel, kernel}, "strides": []int{step, step},
		"pads": []int{pad, pad, pad, pad}, "dilations": []int{dilation, dilation},
	}, stride
}

func (w *walker) upsample(m module, x features) features {
	factor := m.square("scale_factor")
	if mode, _ := m.get("mode").(string); mode != "nearest" || factor < 1 || x.stride%factor != 0 {
		return w.unusual(m, "upsamples other than by repeating cells")
	}
	scales := w.b.Floats([]int64{4}, []float32{1, 1, float32(factor), float32(factor)})
	attributes := graph.Attributes{"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
	return features{w.b.Op("Resize", attributes, x.name, "", scales), x.channels, x.stride / factor}
}

func (w *walker) detect(m module, inputs []features) *graph.Head {
	boxes, classes := m.child("cv2").children(), m.child("cv3").children()
	if len(boxes) != len(inputs) || len(classes) != len(inputs) {
		w.unusual(m, "has %d box and %d class branches for %d inputs", len(boxes), len(classes), len(inputs))
		return nil
	}
	head := &graph.Head{Bins: w.bins(m.child("dfl"))}
	for i, x := range inputs {
		box, class := w.forward(boxes[i], x), w.forward(classes[i], x)
		if i == 0 {
			head.Classes = class.channels
		}
		if box.channels != 4*head.Bins || class.channels != head.Classes || box.stride != class.stride {
			w.unusual(m, "gives %d box and %d class channels at level %d", box.channels, class.channels, i)
		}
		head.Levels = append(head.Levels, graph.Level{Box: box.name, Class: class.name, Stride: box.stride})
	}
	if head.Classes > maxClasses {
		w.fail(m, "has %d classes, over the limit of %d", head.Classes, maxClasses)
	}
	return head
}

// bins returns the length of the box distribution, whose mean DFL takes with the fixed weights 0, 1, 2...
func (w *walker) bins(dfl module) int {
	if dfl.kind() != "DFL" {
		w.unusual(dfl, "is not a DFL")
		return 0
	}
	steps := w.tensor(dfl.child("conv"), "weight").Values
	for i, step := range steps {
		// The moving average of a constant can drift by a rounding step.
		if drift := step - float32(i); max(drift, -drift) > 0.001*float32(i+1) {
			w.unusual(dfl, "gives bin %d the weight %g", i, step)
		}
	}
	return len(steps)
}
