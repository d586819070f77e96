package load

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/x448/float16"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// randomTextBytes is the length of a random BYTES element, as in perf_analyzer.
const randomTextBytes = 128

type randomItems struct{ *rand.Rand }

func newRandomItems() randomItems { return randomItems{rand.New(rand.NewPCG(1, 2))} }

// fill adds the required inputs that the step lacks.
func (r randomItems) fill(step map[string]item, inputs []infer.TensorInfo) error {
	for _, input := range inputs {
		if _, given := step[input.Name]; given || input.Optional {
			continue
		}
		count, size, err := sizeOf(input)
		if err != nil {
			return err
		}
		data := make([]byte, 0, size)
		isMask := strings.Contains(strings.ToLower(input.Name), "mask")
		for range count {
			data = r.appendValue(data, input.Type, isMask)
		}
		step[input.Name] = item{input.Shape, data}
	}
	return nil
}

// sizeOf is the elements and bytes of a random item.
func sizeOf(input infer.TensorInfo) (count, size int, err error) {
	if isFree(input.Shape) {
		return 0, 0, errFreeShape(input)
	}
	count, err = tensor.Count(input.Shape)
	size = count * input.Type.Size()
	if input.Type == tensor.Bytes {
		size = count * (4 + randomTextBytes)
	}
	if err != nil || size > mostRequestBytes {
		return 0, 0, fmt.Errorf("input %q of shape %v would be over 1 GiB", input.Name, input.Shape)
	}
	return count, size, nil
}

// appendValue gives wide integers no random value, as they are mostly ids, of which 0 is the one sure to be in a model's
// table. A mask of zeros would leave the model nothing to look at.
func (r randomItems) appendValue(data []byte, t tensor.DataType, isMask bool) []byte {
	switch {
	case t == tensor.Bytes:
		data = binary.LittleEndian.AppendUint32(data, randomTextBytes)
		for range randomTextBytes {
			data = append(data, byte('a'+r.IntN(26)))
		}
		return data
	case isFloat(t):
		return appendFloat(data, t, r.Float64())
	case isMask:
		return appendInteger(data, t, 1)
	case t == tensor.Bool:
		return appendInteger(data, t, r.Uint64N(2))
	case t.Size() == 1:
		return appendInteger(data, t, r.Uint64())
	}
	return appendInteger(data, t, 0)
}

func isFloat(t tensor.DataType) bool {
	return t == tensor.FP16 || t == tensor.BF16 || t == tensor.FP32 || t == tensor.FP64
}

func appendFloat(data []byte, t tensor.DataType, value float64) []byte {
	switch t {
	case tensor.FP16:
		return binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(float32(value)).Bits())
	case tensor.BF16:
		return binary.LittleEndian.AppendUint16(data, uint16(math.Float32bits(float32(value))>>16))
	case tensor.FP32:
		return binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(value)))
	}
	return binary.LittleEndian.AppendUint64(data, math.Float64bits(value))
}

func appendInteger(data []byte, t tensor.DataType, value uint64) []byte {
	for i := range t.Size() {
		data = append(data, byte(value>>(8*i)))
	}
	return data
}
