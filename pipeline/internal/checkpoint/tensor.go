package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/x448/float16"
)

const maxRank = 8

var errNotATensor = errors.New("missing, or not a tensor")

// Tensor holds row-major values.
type Tensor struct {
	Shape  []int64
	Values []float32
}

// view is a tensor as PyTorch stores it: a way through a storage that other tensors may share. It counts in elements.
type view struct {
	storage        string
	kind           Class
	offset         int64
	shape, strides []int64
}

// Tensor reads a floating-point tensor or parameter of this checkpoint.
func (f *File) Tensor(value any) (*Tensor, error) {
	v, ok := viewOf(value)
	if !ok {
		return nil, errNotATensor
	}
	size, read := elementReader(v.kind)
	if read == nil {
		return nil, fmt.Errorf("stored as %s, not as floating point", v.kind)
	}
	data, err := f.storage(v.storage)
	if err != nil {
		return nil, err
	}
	count, err := v.count(int64(len(data))/size, f.room)
	if err != nil {
		return nil, err
	}
	f.room -= count

	t := &Tensor{Shape: v.shape, Values: make([]float32, count)}
	index, at := make([]int64, len(v.shape)), v.offset
	for i := range t.Values {
		t.Values[i] = read(data[at*size:])
		for axis := len(index) - 1; axis >= 0; axis-- {
			at += v.strides[axis]
			if index[axis]++; index[axis] < v.shape[axis] {
				break
			}
			at -= index[axis] * v.strides[axis]
			index[axis] = 0
		}
	}
	return t, nil
}

func (f *File) storage(key string) ([]byte, error) {
	if data, ok := f.storages[key]; ok {
		return data, nil
	}
	data, err := f.entry("data/"+key, 4*maxElements)
	if err == nil {
		f.storages[key] = data
	}
	return data, err
}

// count returns the number of elements, once it is sure that they all lie within the storage.
func (v view) count(stored, room int64) (int64, error) {
	count, last := int64(1), v.offset
	inside := v.offset >= 0 && v.offset <= stored
	for axis, size := range v.shape {
		if size < 0 || size > room/max(count, 1) {
			return 0, fmt.Errorf("shape %v is more than the file holds, or than the limit of %d weights", v.shape, maxElements)
		}
		count *= size
		if stride := v.strides[axis]; size > 1 {
			inside = inside && stride >= 0 && stride <= stored
			last += (size - 1) * stride
		}
	}
	if count > 0 && (!inside || last >= stored) {
		return 0, fmt.Errorf("shape %v reaches outside its %d stored values; the file is damaged, so copy it again", v.shape, stored)
	}
	return count, nil
}

func viewOf(value any) (v view, ok bool) {
	call, _ := value.(*Object)
	if call != nil && len(call.Args) > 0 && (call.Class.Name() == "_rebuild_parameter" || call.Class.Name() == "_rebuild_parameter_with_state") {
		call, _ = call.Args[0].(*Object)
	}
	if call == nil || len(call.Args) < 4 {
		return v, false
	}
	args := call.Args
	switch call.Class.Name() {
	case "_rebuild_tensor", "_rebuild_tensor_v2":
	case "_rebuild_from_type_v2": // a tensor with attributes of its own: function, type, arguments, state
		if args = Items(args[2]); len(args) < 4 {
			return v, false
		}
	default:
		return v, false
	}
	storage, _ := args[0].(*Object) // "storage", type, key, device, length
	if storage == nil || storage.Class != storageClass || len(storage.Args) < 3 {
		return v, false
	}
	v.kind, _ = storage.Args[1].(Class)
	v.storage, _ = storage.Args[2].(string)
	v.shape, v.strides = Ints(args[2]), Ints(args[3])
	v.offset, ok = Int(args[1])
	return v, ok && v.shape != nil && len(v.shape) <= maxRank && len(v.strides) == len(v.shape)
}

// IsTensor reports whether a value is a tensor or parameter.
func IsTensor(value any) bool {
	_, ok := viewOf(value)
	return ok
}

func elementReader(storage Class) (size int64, read func([]byte) float32) {
	le := binary.LittleEndian
	switch storage {
	case "torch.HalfStorage":
		return 2, func(b []byte) float32 { return float16.Frombits(le.Uint16(b)).Float32() }
	case "torch.BFloat16Storage":
		return 2, func(b []byte) float32 { return math.Float32frombits(uint32(le.Uint16(b)) << 16) }
	case "torch.FloatStorage":
		return 4, func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) }
	case "torch.DoubleStorage":
		return 8, func(b []byte) float32 { return float32(math.Float64frombits(le.Uint64(b))) }
	}
	return 0, nil
}
