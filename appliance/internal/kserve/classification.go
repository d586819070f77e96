package kserve

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"

	"gantry/pipeline/tensor"
)

const (
	maxClasses = 1_000_000 // scores in one batch item
	// classBytes covers the text of a usual class, without its label.
	classBytes = 32
)

// ranker compares and prints the elements of one tensor, by their flat index.
type ranker struct {
	compare     func(a, b int) int
	appendScore func(text []byte, index int) []byte
}

// rankers has the types that can be classified.
var rankers = map[tensor.DataType]func(*tensor.Tensor) ranker{
	tensor.Uint8: rankerOf(appendUnsigned[uint8]), tensor.Uint16: rankerOf(appendUnsigned[uint16]),
	tensor.Uint32: rankerOf(appendUnsigned[uint32]), tensor.Uint64: rankerOf(appendUnsigned[uint64]),
	tensor.Int8: rankerOf(appendSigned[int8]), tensor.Int16: rankerOf(appendSigned[int16]),
	tensor.Int32: rankerOf(appendSigned[int32]), tensor.Int64: rankerOf(appendSigned[int64]),
	tensor.FP32: rankerOf(appendDecimals[float32]), tensor.FP64: rankerOf(appendDecimals[float64]),
}

func appendUnsigned[T uint8 | uint16 | uint32 | uint64](text []byte, score T) []byte {
	return strconv.AppendUint(text, uint64(score), 10)
}

func appendSigned[T int8 | int16 | int32 | int64](text []byte, score T) []byte {
	return strconv.AppendInt(text, int64(score), 10)
}

func appendDecimals[T float32 | float64](text []byte, score T) []byte {
	return strconv.AppendFloat(text, float64(score), 'f', 6, 64)
}

func rankerOf[T uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64](
	appendScore func([]byte, T) []byte,
) func(*tensor.Tensor) ranker {
	return func(t *tensor.Tensor) ranker {
		scores := tensor.Values[T](t)
		return ranker{
			// Highest first, NaN last, and equal scores by index.
			compare:     func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) },
			appendScore: func(text []byte, index int) []byte { return appendScore(text, scores[index]) },
		}
	}
}

func noRanker(t tensor.DataType) error {
	return invalid("classification is not available for %s; it needs integers, FP32 or FP64", t)
}

// topClasses returns the best classes of each batch item as "score:index" or "score:index:label", in Go memory.
func (c *call) topClasses(out output, wanted uint64) (*tensor.Tensor, error) {
	if rankers[out.Type] == nil { // a Python model may give another type than it declares
		return nil, noRanker(out.Type)
	}
	items, shape := 1, []int64{}
	if c.model.MaxBatchSize() > 0 && len(out.Shape) > 0 {
		items, shape = int(out.Shape[0]), []int64{out.Shape[0]}
	}
	classes := out.Size() / out.Type.Size() / max(items, 1)
	if classes > maxClasses {
		return nil, invalid("classification takes up to %d scores for each item, but there are %d", maxClasses, classes)
	}
	kept := int(min(wanted, uint64(classes)))
	if err := c.ticket.reserveResponse(int64(items*kept*classBytes + classes*costOfNumber)); err != nil {
		return nil, err
	}
	rank, labels := rankers[out.Type](out.Tensor), c.model.OutputLabels(out.name)
	order, data := make([]int, classes), make([]byte, 0, items*kept*classBytes)
	for item := range items {
		first := item * classes
		for class := range order {
			order[class] = first + class
		}
		slices.SortFunc(order, rank.compare)
		for _, index := range order[:kept] {
			start, class := len(data), index-first
			data = rank.appendScore(append(data, 0, 0, 0, 0), index)
			data = strconv.AppendInt(append(data, ':'), int64(class), 10)
			if class < len(labels) && labels[class] != "" {
				data = append(append(data, ':'), labels[class]...)
			}
			binary.LittleEndian.PutUint32(data[start:], uint32(len(data)-start-lengthPrefix))
		}
	}
	return tensor.View(tensor.Wrap(data), tensor.Bytes, append(shape, int64(kept))...)
}
