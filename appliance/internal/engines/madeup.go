package engines

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/x448/float16"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// freeSize suits a sentence, and a picture that five layers each halve.
const freeSize = 32

// madeUpInputs is a batch of one that most models accept: seeded floats from 0 to 1, and ones for indices and masks.
func madeUpInputs(pool *tensor.Pool, infos []infer.TensorInfo) (infer.Tensors, error) {
	random, inputs := rand.New(rand.NewPCG(2, 5)), infer.Tensors{}
	for _, info := range infos {
		if info.Optional {
			continue
		}
		shape := slices.Clone(info.Shape)
		for axis, size := range shape {
			if size < 0 && axis == 0 {
				shape[axis] = 1
			} else if size < 0 {
				shape[axis] = freeSize
			}
		}
		input, err := madeUp(pool, info.Type, shape, random)
		if err != nil {
			inputs.Release()
			return nil, err
		}
		inputs[info.Name] = input
	}
	return inputs, nil
}

func madeUp(pool *tensor.Pool, dataType tensor.DataType, shape []int64, random *rand.Rand) (*tensor.Tensor, error) {
	count, err := tensor.Count(shape)
	if err != nil {
		return nil, err
	}
	if dataType == tensor.Bytes {
		words := tensor.FromElements(slices.Repeat([][]byte{[]byte("1")}, count)...)
		defer words.Release()
		return words.Reshape(shape...)
	}
	t, err := tensor.New(pool, dataType, shape...)
	if err != nil {
		return nil, err
	}
	for element := range slices.Chunk(t.Bytes(), dataType.Size()) {
		bits := uint64(1)
		switch value := random.Float32(); dataType {
		case tensor.FP64:
			bits = math.Float64bits(float64(value))
		case tensor.FP32:
			bits = uint64(math.Float32bits(value))
		case tensor.BF16:
			bits = uint64(math.Float32bits(value) >> 16)
		case tensor.FP16:
			bits = uint64(float16.Fromfloat32(value).Bits())
		}
		copy(element, binary.LittleEndian.AppendUint64(nil, bits))
	}
	return t, nil
}
