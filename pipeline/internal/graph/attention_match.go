package graph

import "slices"

// attentionMatcher recognises attention in a graph whose shapes have been worked out.
type attentionMatcher struct {
	model     *Model
	producers map[string]*Node
	arrays    map[string]*array
}

// attentionEnd is a Reshape that makes a feature map of an attention's result, or of its values alone.
type attentionEnd struct {
	Attention
	// start is the Reshape that deals the map's channels out to the heads.
	start      *Node
	valuesOnly bool
}

// headRows is some rows of a Reshape to [batch, heads, rows, cells].
type headRows struct {
	of         *Node
	first, end int64
}

func (m attentionMatcher) match(end *Node) (attentionEnd, bool) {
	if end.Op != "Reshape" {
		return attentionEnd{}, false
	}
	values, product := end.Inputs[0], m.producer(end.Inputs[0], "MatMul")
	if product != nil {
		values = product.Inputs[0]
	}
	v := m.rows(values)
	if v.of == nil {
		return attentionEnd{}, false
	}
	in, dealt := m.arrays[v.of.Inputs[0]], m.arrays[v.of.Outputs[0]].shape
	if in == nil || len(in.shape) != 4 || dealt[0] != in.shape[0] || dealt[1]*dealt[2] != in.shape[1] ||
		v.end != dealt[2] || v.first < 2 || v.first%2 != 0 || v.first >= v.end ||
		!slices.Equal(m.arrays[end.Outputs[0]].shape, []int64{dealt[0], dealt[1] * (v.end - v.first), in.shape[2], in.shape[3]}) {
		return attentionEnd{}, false
	}
	found := attentionEnd{Attention{Heads: int(dealt[1]), Keys: int(v.first / 2), Values: int(v.end - v.first)}, v.of, product == nil}
	if found.valuesOnly {
		return found, true
	}
	var ok bool
	found.Scale, ok = m.shares(product.Inputs[1], v)
	return found, ok
}

// shares checks that a value is the transposed softmax of the products of v's queries and keys, and returns their scale.
func (m attentionMatcher) shares(name string, v headRows) (scale float32, ok bool) {
	softmax := m.producer(m.unswapped(name), "Softmax")
	if softmax == nil || !slices.Contains([]int64{-1, 3}, Attribute(softmax, "axis", m.model.usualSoftmaxAxis())) {
		return 0, false
	}
	scale = 1
	product := m.producer(m.unscaled(softmax.Inputs[0], &scale), "MatMul")
	if product == nil {
		return 0, false
	}
	queries := m.rows(m.unscaled(m.unswapped(m.unscaled(product.Inputs[0], &scale)), &scale))
	keys := m.rows(m.unscaled(product.Inputs[1], &scale))
	return scale, queries == headRows{v.of, 0, v.first / 2} && keys == headRows{v.of, v.first / 2, v.first}
}

// source looks behind changes of precision.
func (m attentionMatcher) source(name string) string {
	for n := m.producers[name]; n != nil && (n.Op == "Cast" || n.Op == "Identity") && !m.arrays[name].integer; n = m.producers[name] {
		name = n.Inputs[0]
	}
	return name
}

// producer returns the node that makes a value, if it is of that operator.
func (m attentionMatcher) producer(name, op string) *Node {
	if n := m.producers[m.source(name)]; n != nil && n.Op == op {
		return n
	}
	return nil
}

// unswapped returns the value of which this one has the last two axes swapped, or "".
func (m attentionMatcher) unswapped(name string) string {
	if n := m.producer(name, "Transpose"); n != nil && slices.Equal(Attribute[[]int64](n, "perm", nil), []int64{0, 1, 3, 2}) {
		return n.Inputs[0]
	}
	return ""
}

// unscaled looks behind a product with one number, by which it multiplies scale. Releases differ in where they put it.
func (m attentionMatcher) unscaled(name string, scale *float32) string {
	if n := m.producer(name, "Mul"); n != nil {
		for i, input := range n.Inputs[:2] {
			if factor := m.arrays[input]; factor != nil && len(factor.values) == 1 && len(factor.shape) <= 4 {
				*scale *= factor.values[0]
				return n.Inputs[1-i]
			}
		}
	}
	return name
}

// rows says which rows a Split gave as this value. It is zero for anything else.
func (m attentionMatcher) rows(name string) headRows {
	split := m.producer(name, "Split")
	if split == nil {
		return headRows{}
	}
	rows := headRows{of: m.producer(split.Inputs[0], "Reshape")}
	if axis, _ := axisOf(Attribute(split, "axis", int64(0)), 4); axis != 2 || rows.of == nil || len(m.arrays[split.Inputs[0]].shape) != 4 {
		return headRows{}
	}
	for _, output := range split.Outputs[:1+slices.Index(split.Outputs, m.source(name))] {
		rows.first, rows.end = rows.end, rows.end+m.arrays[output].shape[2]
	}
	return rows
}
