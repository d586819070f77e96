package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gantry/pipeline/tensor"
)

// PickColumns is the length of a row in the output of a detector that picks its own boxes: x1, y1, x2, y2, score and class.
const PickColumns = 6

// BeforePicks takes the graph of a detector that picks its own boxes, and returns it without the picking, giving what Head
// describes for every anchor. everyClass is false if the picking offered only each anchor's best class.
// m is not changed, but shares its weights with the result. Whether the boxes were corners is for SplitHead to prove.
func (m *Model) BeforePicks() (before *Model, everyClass bool, err error) {
	first := slices.IndexFunc(m.Nodes, func(n *Node) bool { return n.Op == "TopK" })
	if first < 0 || len(m.Outputs) != 1 {
		return nil, false, errors.New("it does not pick its boxes with TopK")
	}
	producers := m.producers()
	joined := m.Nodes[first]
	for joined != nil && joined.Op != "Concat" && len(joined.Inputs) > 0 {
		joined = producers[joined.Inputs[0]]
	}
	if joined == nil || len(joined.Inputs) != 2 || len(joined.Outputs) != 1 || Attribute(joined, "axis", int64(0)) != 1 {
		return nil, false, errors.New("its TopK does not read boxes and scores that were joined")
	}
	if everyClass, err = m.onlyPicks(joined.Outputs[0]); err != nil {
		return nil, false, err
	}
	copied := *m
	copied.Nodes, copied.Constants = slices.Clone(m.Nodes), maps.Clone(m.Constants)
	b := Extend(&copied)
	b.Scope = "centres"
	boxes := b.Op("MatMul", nil, b.cornersToCentres(), joined.Inputs[0])
	copied.Outputs = []Value{{Name: b.Op("Concat", Attributes{"axis": 1}, boxes, joined.Inputs[1]), Type: tensor.FP32}}
	copied.Prune()
	return &copied, everyClass, nil
}

// onlyPicks checks that the numbers in a value reach the output, and are only moved and compared on the way.
func (m *Model) onlyPicks(from string) (everyClass bool, err error) {
	everyClass = true
	numbers := map[string]bool{from: true}
	for _, n := range m.Nodes {
		if len(n.Outputs) == 0 || !slices.ContainsFunc(n.Inputs, func(name string) bool { return numbers[name] }) {
			continue
		}
		switch n.Op {
		case "Shape":
		case "ArgMax":
			everyClass = false
		case "TopK":
			numbers[n.Outputs[0]] = true
		case "Cast", "Concat", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "ReduceMax", "Reshape", "Slice", "Split",
			"Squeeze", "Transpose", "Unsqueeze":
			for _, name := range n.Outputs {
				numbers[name] = true
			}
		default:
			return false, fmt.Errorf("%s changes the boxes or scores that it picks", n)
		}
	}
	if !numbers[m.Outputs[0].Name] {
		return false, errors.New("its output is not what its TopK picks")
	}
	return everyClass, nil
}

// SpreadPicks turns [batch, picks, PickColumns] into [batch, 4+classes, picks], in which a pick scores only in its own class.
func (b *Builder) SpreadPicks(picks string, classes int) string {
	columns := b.Op("Transpose", Attributes{"perm": []int{0, 2, 1}}, picks)
	rows := func(first, end int64) string {
		return b.Op("Slice", nil, columns, b.Ints(first), b.Ints(end), b.Ints(1))
	}
	cast := func(x string, to tensor.DataType) string { return b.Op("Cast", Attributes{"to": TypeCode(to)}, x) }
	own := b.Op("Equal", nil, cast(rows(5, 6), tensor.Int64), cast(b.binSteps(int64(classes)), tensor.Int64))
	boxes := b.Op("MatMul", nil, b.cornersToCentres(), rows(0, 4))
	return b.Op("Concat", Attributes{"axis": 1}, boxes, b.Op("Mul", nil, rows(4, 5), cast(own, tensor.FP32)))
}

func (b *Builder) cornersToCentres() string {
	return b.Floats([]int64{4, 4}, []float32{
		0.5, 0, 0.5, 0,
		0, 0.5, 0, 0.5,
		-1, 0, 1, 0,
		0, -1, 0, 1,
	})
}
