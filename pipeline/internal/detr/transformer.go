package detr

import (
	"fmt"
	"iter"
	"math"

	"gantry/pipeline/internal/graph"
)

const layerNormEpsilon = 1e-5

// transformer turns a feature map into [batch, queries, channels]: a description of one object, or none, per query.
func (n network) transformer(featureMap features) (objects features, queries int64) {
	projected := n.pointwiseConv("model.input_projection", featureMap)
	width := projected.channels
	queryValues, queryShape := n.weights.take("model.query_position_embeddings.weight", anyLength, width)
	if n.weights.err == nil && (width%4 != 0 || width%n.config.EncoderHeads != 0 || width%n.config.DecoderHeads != 0) {
		n.weights.err = fmt.Errorf("its %d channels cannot be shared among the attention heads in config.json; use the config.json saved with it", width)
	}
	if n.weights.err != nil {
		return projected, 0
	}
	cells := features{n.transpose(n.reshape(projected.name, 0, width, -1), 0, 2, 1), width}
	cellPositions := n.positions(projected)
	for layer := range n.layers("model.encoder") {
		placed := n.add(cells, cellPositions)
		cells = n.attend(layer+".self_attn", n.config.EncoderHeads, cells, placed, placed, cells)
		cells = n.feedForward(layer, cells)
	}

	// The queries start as zeros with a batch of 1, which the first look at the cells broadcasts.
	queries = queryShape[0]
	queryPositions := n.Floats([]int64{1, queries, width}, queryValues)
	objects = features{n.Floats([]int64{1, queries, width}, make([]float32, len(queryValues))), width}
	placedCells := n.add(cells, cellPositions)
	for layer := range n.layers("model.decoder") {
		placed := n.add(objects, queryPositions)
		objects = n.attend(layer+".self_attn", n.config.DecoderHeads, objects, placed, placed, objects)
		objects = n.attend(layer+".encoder_attn", n.config.DecoderHeads, objects, n.add(objects, queryPositions), placedCells, cells)
		objects = n.feedForward(layer, objects)
		if n.config.AuxiliaryLoss { // transformers then normalises between the layers too, also outside training
			objects = n.layerNorm("model.decoder.layernorm", objects)
		}
	}
	return n.layerNorm("model.decoder.layernorm", objects), queries
}

// layers yields the names of a stack's layers: the first, and as many more as the file has.
func (n network) layers(stack string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; ; i++ {
			layer := fmt.Sprintf("%s.layers.%d", stack, i)
			if (i > 0 && !n.weights.has(layer+".fc1.weight")) || !yield(layer) {
				return
			}
		}
	}
}

// positions gives [1, cells, channels] for a map of any size. The first half of the channels encodes a cell's row
// and the second its column, each as pairs of sine and cosine at falling frequencies.
func (n network) positions(featureMap features) string {
	const temperature = 10000
	n.Scope = "positions"
	channels, half := featureMap.channels, featureMap.channels/2
	rowRates, columnRates, phases := make([]float32, channels), make([]float32, channels), make([]float32, channels)
	for i := range half {
		rate := float32(2 * math.Pi / math.Pow(temperature, float64(i-i%2)/float64(half)))
		rowRates[i], columnRates[half+i] = rate, rate
		if i%2 == 1 { // a quarter turn makes the sine a cosine
			phases[i], phases[half+i] = math.Pi/2, math.Pi/2
		}
	}
	shape := n.Op("Shape", nil, featureMap.name)
	perChannel := []int64{channels}
	rows := n.Op("Mul", nil, n.reshape(n.fractionsAlong(shape, 2), -1, 1, 1), n.Floats(perChannel, rowRates))
	columns := n.Op("Mul", nil, n.reshape(n.fractionsAlong(shape, 3), 1, -1, 1), n.Floats(perChannel, columnRates))
	angles := n.Op("Add", nil, rows, n.Op("Add", nil, columns, n.Floats(perChannel, phases)))
	return n.reshape(n.Op("Sin", nil, angles), 1, -1, channels)
}

// fractionsAlong gives 1/length, 2/length and so on up to 1, for an axis of a shape.
func (n network) fractionsAlong(shape string, axis int64) string {
	length := n.Op("Gather", nil, shape, n.Int(axis))
	counts := n.Op("Range", nil, n.Int(1), n.Op("Add", nil, length, n.Int(1)), n.Int(1))
	return n.Op("Div", nil, n.toFloat(counts), n.toFloat(length))
}

// attend adds multi-head attention to x, and normalises the sum.
func (n network) attend(layer string, heads int64, x, query, key, value features) features {
	perHead := x.channels / heads
	split := func(projection string, from features, order ...int) string {
		projected := n.linear(layer+"."+projection, from, x.channels)
		return n.transpose(n.reshape(projected.name, 0, 0, heads, perHead), order...)
	}
	queries := n.Op("Mul", nil, split("q_proj", query, 0, 2, 1, 3), n.Float(float32(1/math.Sqrt(float64(perHead)))))
	keys := split("k_proj", key, 0, 2, 3, 1)
	values := split("v_proj", value, 0, 2, 1, 3)

	n.Scope = layer
	shares := n.Op("Softmax", graph.Attributes{"axis": -1}, n.Op("MatMul", nil, queries, keys))
	joined := n.reshape(n.transpose(n.Op("MatMul", nil, shares, values), 0, 2, 1, 3), 0, 0, x.channels)
	attended := n.linear(layer+".out_proj", features{joined, x.channels}, x.channels)
	return n.layerNorm(layer+"_layer_norm", n.add(attended, x.name))
}

func (n network) feedForward(layer string, x features) features {
	hidden := n.relu(n.linear(layer+".fc1", x, anyLength))
	return n.layerNorm(layer+".final_layer_norm", n.add(n.linear(layer+".fc2", hidden, x.channels), x.name))
}

func (n network) linear(layer string, x features, channels int64) features {
	n.Scope = layer
	matrix, shape := n.weights.take(layer+".weight", channels, x.channels)
	rows, columns := shape[0], shape[1]
	bias, _ := n.weights.take(layer+".bias", rows)
	if n.weights.err != nil {
		return x
	}
	transposed := make([]float32, len(matrix))
	for row := range rows {
		for column := range columns {
			transposed[column*rows+row] = matrix[row*columns+column]
		}
	}
	product := n.Op("MatMul", nil, x.name, n.Floats([]int64{columns, rows}, transposed))
	return n.add(features{product, rows}, n.Floats([]int64{rows}, bias))
}

func (n network) layerNorm(layer string, x features) features {
	n.Scope = layer
	gain, shape := n.weights.take(layer+".weight", x.channels)
	bias, _ := n.weights.take(layer+".bias", x.channels)
	if n.weights.err != nil {
		return x
	}
	attributes := graph.Attributes{"axis": -1, "epsilon": layerNormEpsilon}
	return features{n.Op("LayerNormalization", attributes, x.name, n.Floats(shape, gain), n.Floats(shape, bias)), x.channels}
}
