package graph

import (
	"maps"
	"slices"
)

// AttentionOp names the node that FoldAttention makes. It is in a domain of our own, and is never written to a file.
const AttentionOp = "gantry.Attention"

// Attention is self-attention among the cells of a feature map, as in YOLO11. The map's channels are, for each head
// in turn, its Keys channels of query, as many of key, and its Values channels of value.
type Attention struct {
	Heads, Keys, Values int
	// Scale multiplies the products of queries and keys before the softmax.
	Scale float32
}

// HeadChannels is how many of the map's channels belong to one head.
func (a Attention) HeadChannels() int { return 2*a.Keys + a.Values }

// Attend appends the attention over qkv, for any batch and size, and returns a map of Heads*Values channels.
func (b *Builder) Attend(qkv string, a Attention) string {
	swap := func(x string) string { return b.Op("Transpose", Attributes{"perm": []int{0, 1, 3, 2}}, x) }
	keys := int64(a.Keys)
	heads := b.Op("Reshape", nil, qkv, b.Ints(0, int64(a.Heads), int64(a.HeadChannels()), -1))
	parts := b.OpN("Split", 3, Attributes{"axis": 2}, heads, b.Ints(keys, keys, int64(a.Values)))
	logits := b.Op("MatMul", nil, swap(b.Op("Mul", nil, parts[0], b.Float(a.Scale))), parts[1])
	mixed := b.Op("MatMul", nil, parts[2], swap(b.Op("Softmax", Attributes{"axis": 3}, logits)))
	sides := b.Op("Slice", nil, b.Op("Shape", nil, qkv), b.Ints(2), b.Ints(4))
	return b.Op("Reshape", nil, mixed, b.Op("Concat", Attributes{"axis": 0}, b.Ints(0, int64(a.Heads*a.Values)), sides))
}

// AttentionValues returns all the heads' values in qkv as one map.
func (b *Builder) AttentionValues(qkv string, a Attention) string {
	var parts []string
	for head := range a.Heads {
		end := int64((head + 1) * a.HeadChannels())
		parts = append(parts, b.Op("Slice", nil, qkv, b.Ints(end-int64(a.Values)), b.Ints(end), b.Ints(1)))
	}
	return b.Op("Concat", Attributes{"axis": 1}, parts...)
}

// FoldAttention returns the graph with a single node for each attention that Attend wrote, which AttentionOf reads.
// m is not changed.
func (m *Model) FoldAttention() *Model {
	if len(m.Inputs) != 1 || len(m.Inputs[0].Shape) != 4 || !slices.ContainsFunc(m.Nodes, func(n *Node) bool { return n.Op == "Softmax" }) {
		return m
	}
	arrays, err := shapesOf(m, 2, probeSide, 2*probeSide)
	if err != nil {
		return m
	}
	folded, matcher := *m, attentionMatcher{m, m.producers(), arrays}
	folded.Nodes, folded.Constants = slices.Clone(m.Nodes), maps.Clone(m.Constants)
	for i, n := range m.Nodes {
		if found, ok := matcher.match(n); ok && !found.valuesOnly {
			folded.Nodes[i] = &Node{
				Name: n.Name, Domain: "gantry", Op: "Attention", Inputs: found.start.Inputs[:1], Outputs: n.Outputs,
				Attributes: Attributes{"attention": found.Attention},
			}
		}
	}
	folded.Prune()
	return &folded
}

// AttentionOf describes a node that FoldAttention made. For any other it has no heads.
func AttentionOf(n *Node) Attention { return Attribute(n, "attention", Attention{}) }
