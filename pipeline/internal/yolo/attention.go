package yolo

import (
	"gantry/pipeline/internal/checkpoint"
	"gantry/pipeline/internal/graph"
)

// attention is self-attention among a map's cells, plus a convolution of the values that stands in for their positions.
func (w *walker) attention(m module, x features) features {
	scale, scaled := checkpoint.Float(m.get("scale"))
	a := graph.Attention{Heads: m.square("num_heads"), Keys: m.square("key_dim"), Values: m.square("head_dim"), Scale: float32(scale)}
	qkv := w.forward(m.child("qkv"), x)
	if !scaled || notFinite(a.Scale) || min(a.Heads, a.Keys, a.Values) < 1 || qkv.channels != a.Heads*a.HeadChannels() {
		return w.unusual(m, "has %d heads of %d key and %d value channels in %d, and the scale %g", a.Heads, a.Keys, a.Values, qkv.channels, scale)
	}
	w.b.Scope = m.path
	attended := features{w.b.Attend(qkv.name, a), a.Heads * a.Values, qkv.stride}
	values := features{w.b.AttentionValues(qkv.name, a), attended.channels, qkv.stride}
	return w.forward(m.child("proj"), w.add(m, attended, w.forward(m.child("pe"), values)))
}
