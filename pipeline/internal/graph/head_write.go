package graph

import (
	"fmt"

	"gantry/pipeline/tensor"
)

// Head appends the decoding of a YOLOv8 head, for any batch and picture size, and returns [batch, 4+Classes, anchors].
func (b *Builder) Head(head *Head) string { return b.predictions(head, b.offsetsByProducts) }

// HeadWithoutMatMul is Head for TensorRT-RTX, which has no FP32 matrix product on Turing.
func (b *Builder) HeadWithoutMatMul(head *Head) string { return b.predictions(head, b.offsetsBySums) }

// offsetsFunc returns [batch, 4, cells]: how far each box's centre is from its cell's, then its width and height, in pixels.
type offsetsFunc func(level Level, bins int64) string

func (b *Builder) predictions(head *Head, offsets offsetsFunc) string {
	defer func(scope string) { b.Scope = scope }(b.Scope)
	boxes, logits := b.headRows(head, offsets)
	return b.Op("Concat", Attributes{"axis": 1}, boxes, b.Op("Sigmoid", nil, logits))
}

// CandidateRows is the number of rows in what Candidates returns.
const CandidateRows = 6

// Candidates appends the decoding of a YOLOv8 head, and keeps the count anchors whose best class scores highest.
//
// best is [batch, CandidateRows, count], best first: centre x and y, width, height, score and class. Columns of zeros
// make up for a picture with fewer anchors. sums is [batch], and is not finite where the network has overflowed,
// which picking the best could hide.
func (b *Builder) Candidates(head *Head, count int64) (best, sums string) {
	defer func(scope string) { b.Scope = scope }(b.Scope)
	boxes, logits := b.headRows(head, b.offsetsBySums)
	b.Scope = "candidates"
	rows := Attributes{"axis": 1}
	scores := b.Op("Sigmoid", nil, b.Op("ReduceMax", Attributes{"axes": []int{1}}, logits))
	classes := b.Op("Cast", Attributes{"to": TypeCode(tensor.FP32)}, b.Op("ArgMax", rows, logits))
	pad := func(value string) string { return b.Op("Pad", nil, value, b.Ints(0, 0, 0, 0, 0, count)) }
	anchors := b.OpN("TopK", 2, Attributes{"axis": 2}, pad(scores), b.Ints(count))[1]
	best = b.Op("GatherElements", Attributes{"axis": 2},
		pad(b.Op("Concat", rows, boxes, scores, classes)), b.Op("Tile", nil, anchors, b.Ints(1, CandidateRows, 1)))
	sum := func(value string) string { return b.Op("ReduceSum", Attributes{"keepdims": 0}, value, b.Ints(1, 2)) }
	return best, b.Op("Add", nil, sum(boxes), sum(logits))
}

// headRows returns [batch, 4, anchors] and [batch, Classes, anchors].
func (b *Builder) headRows(head *Head, offsets offsetsFunc) (boxes, logits string) {
	var allBoxes, allLogits []string
	for i, level := range head.Levels {
		b.Scope = fmt.Sprintf("head.%d", i)
		allBoxes = append(allBoxes, b.Op("Add", nil, offsets(level, int64(head.Bins)), b.cellCentres(level)))
		allLogits = append(allLogits, b.Op("Reshape", nil, level.Class, b.Ints(0, int64(head.Classes), -1)))
	}
	b.Scope = "head"
	return b.Op("Concat", Attributes{"axis": 2}, allBoxes...), b.Op("Concat", Attributes{"axis": 2}, allLogits...)
}

// binSteps returns [bins, 1]: 0, 1, 2 and so on.
func (b *Builder) binSteps(bins int64) string {
	steps := make([]float32, bins)
	for i := range steps {
		steps[i] = float32(i)
	}
	return b.Floats([]int64{bins, 1}, steps)
}

func (b *Builder) offsetsBySums(level Level, bins int64) string {
	weighed := b.Op("Reshape", nil, level.Box, b.Ints(0, 4, bins, -1))
	if bins > 1 {
		weighed = b.Op("Mul", nil, b.Op("Softmax", Attributes{"axis": 2}, weighed), b.binSteps(bins))
	}
	distances := b.Op("ReduceSum", Attributes{"keepdims": 0}, weighed, b.Ints(2))
	sides := b.OpN("Split", 2, Attributes{"axis": 1}, distances, b.Ints(2, 2)) // left and top, right and bottom
	s := float32(level.Stride)
	cells := b.Op("Concat", Attributes{"axis": 1}, b.Op("Sub", nil, sides[1], sides[0]), b.Op("Add", nil, sides[0], sides[1]))
	return b.Op("Mul", nil, cells, b.Floats([]int64{4, 1}, []float32{s / 2, s / 2, s, s}))
}

func (b *Builder) offsetsByProducts(level Level, bins int64) string {
	means := level.Box
	if bins > 1 {
		// Softmax is quickest along the last axis.
		sides := b.Op("Transpose", Attributes{"perm": []int{0, 1, 3, 2}}, b.Op("Reshape", nil, level.Box, b.Ints(0, 4, bins, -1)))
		means = b.Op("MatMul", nil, b.Op("Softmax", Attributes{"axis": 3}, sides), b.binSteps(bins))
	}
	distances := b.Op("Reshape", nil, means, b.Ints(0, 4, -1))

	s := float32(level.Stride)
	fromLeftTopRightBottom := b.Floats([]int64{4, 4}, []float32{
		-s / 2, 0, s / 2, 0,
		0, -s / 2, 0, s / 2,
		s, 0, s, 0,
		0, s, 0, s,
	})
	return b.Op("MatMul", nil, fromLeftTopRightBottom, distances)
}

// cellCentres returns [4, cells]: x, y, 0, 0.
func (b *Builder) cellCentres(level Level) string {
	shape := b.Op("Shape", nil, level.Box)
	middles := func(axis int64) string {
		cells := b.Op("Range", nil, b.Int(0), b.Op("Gather", nil, shape, b.Int(axis)), b.Int(1))
		return b.Op("Add", nil, b.Op("Cast", Attributes{"to": TypeCode(tensor.FP32)}, cells), b.Float(0.5))
	}
	s := float32(level.Stride)
	x := b.Op("Mul", nil, middles(3), b.Floats([]int64{4, 1, 1}, []float32{s, 0, 0, 0}))
	y := b.Op("Mul", nil, b.Op("Reshape", nil, middles(2), b.Ints(-1, 1)), b.Floats([]int64{4, 1, 1}, []float32{0, s, 0, 0}))
	return b.Op("Reshape", nil, b.Op("Add", nil, x, y), b.Ints(4, -1))
}
