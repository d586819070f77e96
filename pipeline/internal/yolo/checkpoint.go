package yolo

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"gantry/pipeline/internal/checkpoint"
	"gantry/pipeline/internal/graph"
)

// FromCheckpoint converts an Ultralytics YOLOv8 or YOLO11 detection checkpoint, which it reads as data and never runs.
func FromCheckpoint(path string) (*Network, error) {
	file, err := checkpoint.Open(path, allow)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer file.Close()
	network, err := convert(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return network, nil
}

func convert(file *checkpoint.File) (*Network, error) {
	model, err := findModel(file.Root)
	if err != nil {
		return nil, err
	}
	imgsz := checkpoint.Get(checkpoint.Get(file.Root, "train_args"), "imgsz")
	if imgsz == nil {
		imgsz = checkpoint.Get(model.get("args"), "imgsz")
	}
	size, err := heightAndWidth(checkpoint.Ints(imgsz))
	if err != nil {
		return nil, err
	}
	w := walker{b: graph.NewBuilder(), file: file}
	head, err := w.layers(model.child("model").children())
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"date", "version", "license"} {
		if text, ok := checkpoint.Get(file.Root, key).(string); ok {
			w.b.Model().Metadata[key] = text
		}
	}
	names := model.get("names")
	return finish(w.b, head, w.largestStride, size, labelsOf(head.Classes, func(class int) string { return nameOf(names, class) })), nil
}

// findModel prefers the moving average of the weights, as Ultralytics does.
func findModel(root any) (module, error) {
	candidates := []any{checkpoint.Get(root, "ema"), checkpoint.Get(root, "model"), root}
	for _, candidate := range candidates {
		if model := (module{value: candidate}); model.kind() == "DetectionModel" {
			return model, nil
		}
	}
	for _, candidate := range append(candidates, checkpoint.Get(root, "state_dict"), checkpoint.Get(root, "model_state_dict")) {
		if slices.ContainsFunc(checkpoint.Items(candidate), checkpoint.IsTensor) {
			return module{}, errors.New("a bare state_dict, which has weights but not the network; give the best.pt or last.pt that training wrote")
		}
	}
	return module{}, errors.New(`no YOLOv8 or YOLO11 detector under "ema" or "model"; give the best.pt or last.pt that training wrote`)
}

// nameOf looks a class up in a list or a dictionary. YAML turns names such as 7 or yes into other types, which Ultralytics prints.
func nameOf(names any, class int) string {
	name := checkpoint.Get(names, int64(class))
	if list, ok := names.(*checkpoint.List); ok && class < len(list.Items) {
		name = list.Items[class]
	} else if name == nil {
		name = checkpoint.Get(names, strconv.Itoa(class))
	}
	if truth, ok := name.(bool); ok {
		return map[bool]string{true: "True", false: "False"}[truth]
	}
	if number, ok := checkpoint.Float(name); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	text, _ := checkpoint.Text(name)
	return text
}

// module is a pickled torch.nn.Module. One that is absent has a nil value, and no kind, attributes or children.
type module struct {
	value any
	path  string // as in a state_dict, such as model.2.cv1
}

func (m module) kind() string {
	if object, ok := m.value.(*checkpoint.Object); ok {
		return object.Class.Name()
	}
	return ""
}

func (m module) get(attribute string) any { return checkpoint.Get(m.value, attribute) }

// tensor finds a parameter or a buffer.
func (m module) tensor(name string) any {
	for _, holder := range []any{m.get("_parameters"), m.get("_buffers"), m.value} {
		if value := checkpoint.Get(holder, name); value != nil {
			return value
		}
	}
	return nil
}

func (m module) child(name string) module {
	child := module{checkpoint.Get(m.get("_modules"), name), name}
	if m.path != "" {
		child.path = m.path + "." + name
	}
	return child
}

// children lists the members of a Sequential or ModuleList.
func (m module) children() []module {
	var children []module
	for i, value := range checkpoint.Items(m.get("_modules")) {
		children = append(children, module{value, m.path + "." + strconv.Itoa(i)})
	}
	return children
}

// square returns an attribute that is one number, or the same for height and width. It is -1 otherwise.
func (m module) square(attribute string) int {
	sides := checkpoint.Ints(m.get(attribute))
	if len(sides) == 0 || len(sides) > 2 || sides[0] != sides[len(sides)-1] || sides[0] < 0 || sides[0] > 1<<20 {
		return -1
	}
	return int(sides[0])
}
