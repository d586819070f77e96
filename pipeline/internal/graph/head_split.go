package graph

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	maxLevels = 8
	// probeSide is a multiple of every stride in use, up to the 128 of a P7 level.
	probeSide = 128
)

// SplitHead finds the YOLOv8 head at the end of m, and returns the trunk that feeds it. An error says why it found none.
//
// The head is found by structure, and proved by evaluating it on random maps against the formula that Head describes.
// The trunk's outputs are each level's Box and Class map. It is FP32 and of operator set Opset whatever m is, has no
// shape arithmetic but that of Attend, and runs at any batch, and at any height and width that are multiples of its Stride.
// Its Split nodes have their sizes, its Slice nodes starts, ends and axes, and its Resize nodes their scales as constant inputs.
// m is not changed, but shares its weights with the trunk.
func (m *Model) SplitHead() (trunk *Model, head *Head, err error) {
	if trunk, head, err = m.splitHead(); err != nil {
		return nil, nil, fmt.Errorf("no YOLOv8 head: %w", err)
	}
	return trunk, head, nil
}

func (m *Model) splitHead() (*Model, *Head, error) {
	switch {
	case len(m.Inputs) != 1 || len(m.Outputs) != 1:
		return nil, nil, fmt.Errorf("the graph has %d inputs and %d outputs, not one of each", len(m.Inputs), len(m.Outputs))
	case len(m.Inputs[0].Shape) != 4 || !isFloat(m.Inputs[0].Type):
		return nil, nil, fmt.Errorf("the input is %s %v, not floating-point [batch, channels, height, width]", m.Inputs[0].Type, m.Inputs[0].Shape)
	case m.Opset < 11:
		return nil, nil, fmt.Errorf("operator set %d is older than 11", m.Opset)
	}
	maps := m.headMaps()
	if len(maps) == 0 || len(maps)%2 != 0 || len(maps) > 2*maxLevels {
		return nil, nil, fmt.Errorf("the output is made from %d convolutions, not from a box and a class one for each level", len(maps))
	}
	first, err := m.prove(maps, 2, probeSide, 2*probeSide)
	if err != nil {
		return nil, nil, err
	}
	second := first
	if slices.Contains(m.Inputs[0].Shape, -1) { // what is free must be seen to be free
		if second, err = m.prove(maps, 1, 3*probeSide, probeSide); err != nil {
			return nil, nil, err
		}
	}
	if !slices.Equal(first.head.Levels, second.head.Levels) {
		return nil, nil, errors.New("the strides depend on the size of the picture")
	}
	trunk, err := m.trunk(first, second)
	return trunk, first.head, err
}

// headMaps lists the last convolutions before the output, box before class within a level.
// The convolution that weighs the bins does not count: it belongs to the head.
func (m *Model) headMaps() []string {
	producers := m.producers()
	var maps []string
	seen := map[*Node]bool{}
	for stack := []string{m.Outputs[0].Name}; len(stack) > 0; {
		name := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		n := producers[name]
		if n == nil || seen[n] || n.Op == "Shape" {
			continue
		}
		seen[n] = true
		if n.Op == "Conv" && !followsSoftmax(n, producers) {
			maps = append(maps, name)
			continue
		}
		for _, input := range slices.Backward(n.Inputs) {
			stack = append(stack, input)
		}
	}
	return maps
}

func followsSoftmax(n *Node, producers map[string]*Node) bool {
	for range 4 {
		if len(n.Inputs) == 0 || producers[n.Inputs[0]] == nil {
			return false
		}
		if n = producers[n.Inputs[0]]; !slices.Contains([]string{"Transpose", "Cast", "Identity"}, n.Op) {
			break
		}
	}
	return n.Op == "Softmax"
}

// proof is one evaluation in which the head gave what the formula gives.
type proof struct {
	head   *Head
	arrays map[string]*array
}

// prove evaluates the graph with random values in maps. The sizes given stand in for those that the input leaves free.
func (m *Model) prove(maps []string, batch, height, width int64) (*proof, error) {
	shape := []int64{batch, 3, height, width}
	for axis, size := range m.Inputs[0].Shape {
		if size > 0 {
			shape[axis] = size
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	logits := map[string]*array{}
	arrays, err := evaluate(m, shape, func(e *evaluation, name string, a *array) error {
		if !slices.Contains(maps, name) {
			return nil
		}
		if err := e.allocate(a); err != nil {
			return err
		}
		for i := range a.values {
			a.values[i] = 12*random.Float32() - 6
		}
		e.live += int64(len(a.values)) // kept for the check, after the evaluation has let go of them
		logits[name] = &array{shape: a.shape, values: a.values}
		return nil
	})
	if err != nil {
		return nil, err
	}
	head, err := pairMaps(maps, logits, shape)
	if err != nil {
		return nil, err
	}
	return &proof{head, arrays}, head.check(logits, arrays[m.Outputs[0].Name])
}

// pairMaps takes the two maps of each size as a level.
func pairMaps(maps []string, logits map[string]*array, input []int64) (*Head, error) {
	head := &Head{}
	for _, name := range maps {
		shape := logits[name].shape
		stride := input[2] / max(shape[2], 1)
		if shape[0] != input[0] || shape[2]*stride != input[2] || shape[3]*stride != input[3] {
			return nil, fmt.Errorf("the map %q of shape %v is no whole fraction of the input, %v", name, shape, input)
		}
		if i := slices.IndexFunc(head.Levels, func(l Level) bool { return l.Stride == int(stride) && l.Class == "" }); i >= 0 {
			head.Levels[i].Class = name
		} else {
			head.Levels = append(head.Levels, Level{Box: name, Stride: int(stride)})
		}
	}
	if 2*len(head.Levels) != len(maps) {
		return nil, errors.New("the maps do not come in pairs of one size")
	}
	head.Bins, head.Classes = int(logits[head.Levels[0].Box].shape[1]/4), int(logits[head.Levels[0].Class].shape[1])
	for _, level := range head.Levels {
		box, class := logits[level.Box].shape[1], logits[level.Class].shape[1]
		if head.Bins < 1 || head.Classes < 1 || box != int64(4*head.Bins) || class != int64(head.Classes) {
			return nil, fmt.Errorf("the level of stride %d has %d box and %d class channels", level.Stride, box, class)
		}
	}
	return head, nil
}

// check compares every element of output with the formula.
func (h *Head) check(logits map[string]*array, output *array) error {
	batch, rows, anchors := logits[h.Levels[0].Box].shape[0], int64(4+h.Classes), int64(0)
	for _, level := range h.Levels {
		anchors += elementCount(logits[level.Box].shape[2:])
	}
	if want := []int64{batch, rows, anchors}; output == nil || !slices.Equal(output.shape, want) {
		return fmt.Errorf("the output is not of shape %v", want)
	}
	if output.values == nil {
		return errors.New("the output depends on more than the box and class maps")
	}
	want := make([]float64, rows)
	for item := range batch {
		column := output.values[item*rows*anchors:]
		for _, level := range h.Levels {
			box, class := logits[level.Box], logits[level.Class]
			for cell := range elementCount(box.shape[2:]) {
				h.decode(want, box, class, item, cell, float64(level.Stride))
				for row, value := range want {
					tolerance := 1e-5
					if row < 4 {
						tolerance = 1e-3 * float64(level.Stride)
					}
					if got := float64(column[int64(row)*anchors]); math.IsNaN(got) || math.Abs(got-value) > tolerance {
						return fmt.Errorf("row %d of the output is %.4g where YOLOv8's formula gives %.4g", row, got, value)
					}
				}
				column = column[1:]
			}
		}
	}
	return nil
}

// decode is the formula: it sets out to one cell's box and scores.
func (h *Head) decode(out []float64, box, class *array, item, cell int64, stride float64) {
	width, cells := box.shape[3], box.shape[2]*box.shape[3]
	logit := func(a *array, channel int) float64 {
		return float64(a.values[(item*a.shape[1]+int64(channel))*cells+cell])
	}
	var sides [4]float64
	for side := range sides {
		if h.Bins == 1 {
			sides[side] = logit(box, side)
			continue
		}
		var sum float64
		for bin := range h.Bins {
			weight := math.Exp(logit(box, side*h.Bins+bin))
			sum += weight
			sides[side] += weight * float64(bin)
		}
		sides[side] /= sum
	}
	left, top, right, bottom := sides[0], sides[1], sides[2], sides[3]
	out[0] = (float64(cell%width) + 0.5 + (right-left)/2) * stride
	out[1] = (float64(cell/width) + 0.5 + (bottom-top)/2) * stride
	out[2], out[3] = (left+right)*stride, (top+bottom)*stride
	for c := range h.Classes {
		out[4+c] = sigmoid(logit(class, c))
	}
}
