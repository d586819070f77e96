package convert

import (
	"errors"
	"fmt"
	"slices"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

// form is what a classifier's graph says of itself. A size that it leaves free is 0.
type form struct {
	width, height, outputs int
	order, scores          string
	grey                   bool
}

// classifierForm recognises a graph that takes a picture and gives a score for each class, or says why it is not one.
func classifierForm(model *graph.Model) (form, error) {
	if len(model.Inputs) != 1 || len(model.Outputs) != 1 {
		return form{}, fmt.Errorf("its inputs and outputs number %d and %d, not one of each", len(model.Inputs), len(model.Outputs))
	}
	input, output := model.Inputs[0], model.Outputs[0]
	isFloat := func(v graph.Value) bool { return v.Type == tensor.FP32 || v.Type == tensor.FP16 }
	notPicture := fmt.Errorf("its input is %s %v, not an FP32 or FP16 picture", input.Type, input.Shape)
	if len(input.Shape) != 4 || !isFloat(input) {
		return form{}, notPicture
	}
	fixed := func(size int64) int { return int(max(size, 0)) }
	f := form{scores: scoresOf(model)}
	switch s := input.Shape; {
	case s[1] == 3 || s[1] == 1 && s[3] != 3 || s[1] == -1 && s[3] != 3 && s[3] != 1:
		f.order, f.height, f.width, f.grey = builtin.OrderNCHW, fixed(s[2]), fixed(s[3]), s[1] == 1
	case s[3] == 3 || s[3] == 1:
		f.order, f.height, f.width, f.grey = builtin.OrderNHWC, fixed(s[1]), fixed(s[2]), s[3] == 1
	default:
		return form{}, notPicture
	}
	switch s := output.Shape; {
	case isFloat(output) && (len(s) == 2 || len(s) == 4 && s[2] == 1 && s[3] == 1):
		f.outputs = fixed(s[1])
	case isFloat(output) && len(s) == 1 && s[0] == input.Shape[0]:
		f.outputs = 1
	default:
		return form{}, fmt.Errorf("its output is %s %v, not a detector's boxes or a score for each class", output.Type, s)
	}
	if batch := input.Shape[0]; batch > 1 {
		return form{}, fmt.Errorf("its batch is fixed at %d, and a classifier's must be 1 or free", batch)
	}
	if last := lastComputation(model); f.outputs == 0 && last != nil && last.Op == "Gemm" && len(last.Inputs) > 1 {
		if weights := model.Constants[last.Inputs[1]]; weights != nil && len(weights.Shape) == 2 {
			f.outputs = fixed(weights.Shape[1-min(max(graph.Attribute(last, "transB", int64(0)), 0), 1)])
		}
	}
	return f, nil
}

func producer(model *graph.Model, value string) *graph.Node {
	if i := slices.IndexFunc(model.Nodes, func(n *graph.Node) bool { return slices.Contains(n.Outputs, value) }); i >= 0 {
		return model.Nodes[i]
	}
	return nil
}

// lastComputation looks back from the output, past the nodes that change only a shape or a type.
func lastComputation(model *graph.Model) *graph.Node {
	passive := []string{"Identity", "Cast", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "QuantizeLinear", "DequantizeLinear"}
	value := model.Outputs[0].Name
	for _, node := range slices.Backward(model.Nodes) {
		if !slices.Contains(node.Outputs, value) {
			continue
		}
		if !slices.Contains(passive, node.Op) || len(node.Inputs) == 0 {
			return node
		}
		value = node.Inputs[0]
	}
	return nil
}

// scoresOf takes a LogSoftmax for logits, which a softmax undoes.
func scoresOf(model *graph.Model) string {
	last := lastComputation(model)
	if last == nil || len(last.Inputs) == 0 {
		return builtin.ScoresLogits
	}
	before := ""
	if node := producer(model, last.Inputs[0]); node != nil {
		before = node.Op
	}
	if slices.Contains([]string{"Softmax", "Sigmoid", "QLinearSoftmax", "QLinearSigmoid"}, last.Op) ||
		last.Op == "Div" && before == "Exp" || last.Op == "Exp" && before == "LogSoftmax" {
		return builtin.ScoresProbabilities
	}
	return builtin.ScoresLogits
}

func readClassifier(model *graph.Model, f form, options Options) (*network, error) {
	converted := &network{kind: Classifier, graph: model, freeBatch: model.Inputs[0].Shape[0] == -1 && model.Outputs[0].Shape[0] == -1}
	if err := converted.chooseLabels(options.Labels, &f); err != nil {
		return nil, err
	}
	if f.outputs == 0 {
		return nil, errors.New("the graph does not say how many classes it has; name them with --labels")
	}
	var err error
	if converted.recipe, err = chooseRecipe(model, f, options); err != nil {
		return nil, err
	}
	if converted.labels == nil {
		converted.numberLabels()
	} else {
		converted.nameClassesIn(model)
	}
	adaptInput(model, f)
	adaptOutput(model, f)
	converted.input, converted.output = model.Inputs[0], model.Outputs[0]
	return converted, nil
}

// adaptInput makes an FP16 or grey graph take FP32 RGB, under its own input's name.
func adaptInput(model *graph.Model, f form) {
	original, nodes := model.Inputs[0], model.Nodes
	if original.Type == tensor.FP32 && !f.grey {
		return
	}
	b := graph.Extend(model)
	rgb := b.Name("rgb")
	model.Nodes, model.Inputs[0].Name, model.Inputs[0].Type = nil, rgb, tensor.FP32
	x, luma := rgb, []float32{0.299, 0.587, 0.114}
	switch {
	case f.grey && f.order == builtin.OrderNCHW:
		x = b.Op("Conv", graph.Attributes{"kernel_shape": []int{1, 1}}, x, b.Floats([]int64{1, 3, 1, 1}, luma))
		model.Inputs[0].Shape[1] = 3
	case f.grey:
		x = b.Op("MatMul", nil, x, b.Floats([]int64{3, 1}, luma))
		model.Inputs[0].Shape[3] = 3
	}
	model.Nodes = append(append(model.Nodes, &graph.Node{
		Op: "Cast", Inputs: []string{x}, Outputs: []string{original.Name}, Attributes: graph.Attributes{"to": graph.TypeCode(original.Type)},
	}), nodes...)
	b.Rename(rgb, original.Name)
}

// adaptOutput makes the graph give FP32 [batch, outputs], under its own output's name.
func adaptOutput(model *graph.Model, f form) {
	original, b := model.Outputs[0], graph.Extend(model)
	x := original.Name
	if original.Type != tensor.FP32 {
		x = b.Op("Cast", graph.Attributes{"to": graph.TypeCode(tensor.FP32)}, x)
	}
	if len(original.Shape) != 2 {
		x = b.Op("Flatten", nil, x)
	}
	model.Outputs = nil
	b.Output(graph.Value{
		Name: original.Name, Type: tensor.FP32, Shape: []int64{original.Shape[0], int64(f.outputs)}, FreeNames: []string{original.FreeNames[0], ""},
	}, x)
}

// renameTensors gives a classifier the names that its ensemble already calls, which another export's may not be.
func (n *network) renameTensors(inputs, outputs map[string]string) {
	if n.kind != Classifier || len(inputs) != 1 || len(outputs) != 1 {
		return
	}
	b := graph.Extend(n.graph)
	for name := range inputs {
		b.Rename(n.graph.Inputs[0].Name, name)
	}
	for name := range outputs {
		b.Rename(n.graph.Outputs[0].Name, name)
	}
	n.input, n.output = n.graph.Inputs[0], n.graph.Outputs[0]
}
