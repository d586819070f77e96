// Package tensor holds typed, shaped views of pooled, reference-counted memory.
package tensor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"
)

const (
	maxBytes     = 1 << 32
	lengthPrefix = 4 // bytes before each element of a Bytes tensor
)

// Tensor is a row-major, little-endian view of a Buffer, and holds one reference to it.
// Its shape is shared between holders: do not change it.
type Tensor struct {
	Type  DataType
	Shape []int64

	buffer *Buffer
	data   []byte
}

// New takes an uninitialised tensor of a fixed-size type from the pool.
func New(pool *Pool, t DataType, shape ...int64) (*Tensor, error) {
	if t.Size() == 0 {
		return nil, fmt.Errorf("%s elements have no fixed size", t)
	}
	count, err := Count(shape)
	if err != nil {
		return nil, err
	}
	buffer, err := pool.Get(count * t.Size())
	if err != nil {
		return nil, err
	}
	return &Tensor{Type: t, Shape: shape, buffer: buffer, data: buffer.Bytes()}, nil
}

// View returns a tensor over the whole buffer, if its length fits the shape. It borrows buffer and adds its own reference.
func View(buffer *Buffer, t DataType, shape ...int64) (*Tensor, error) {
	count, err := Count(shape)
	if err != nil {
		return nil, err
	}
	data := buffer.Bytes()
	if t == Bytes {
		if _, err := skipElements(data, count, true); err != nil {
			return nil, err
		}
	} else if want := count * t.Size(); len(data) != want {
		return nil, fmt.Errorf("%s %v takes %d bytes, got %d", t, shape, want, len(data))
	}
	return &Tensor{Type: t, Shape: shape, buffer: buffer.Retain(), data: data}, nil
}

// FromElements copies the elements into a Bytes tensor of shape [len(elements)].
func FromElements(elements ...[]byte) *Tensor {
	var data []byte
	for _, element := range elements {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(element))), element...)
	}
	return &Tensor{Type: Bytes, Shape: []int64{int64(len(elements))}, buffer: Wrap(data), data: data}
}

// Count is the number of elements in a shape. It refuses negative sizes and more than 2^32 elements.
func Count(shape []int64) (int, error) {
	if slices.ContainsFunc(shape, func(size int64) bool { return size < 0 }) {
		return 0, fmt.Errorf("shape %v has a negative size", shape)
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	count := int64(1)
	for _, size := range shape {
		if size > maxBytes/count {
			return 0, fmt.Errorf("shape %v has more than %d elements", shape, maxBytes)
		}
		count *= size
	}
	return int(count), nil
}

// Bytes is the tensor's memory, valid until Release. Of a tensor that may be on a GPU, call Fetch first:
// a download that fails here is a panic, because blank bytes could pass for an empty scene.
func (t *Tensor) Bytes() []byte {
	if t.buffer.device == nil {
		return t.data
	}
	if err := t.Fetch(); err != nil {
		panic(err)
	}
	return t.buffer.block
}

// Elements returns the members of a Bytes tensor, as views of its memory.
func (t *Tensor) Elements() [][]byte {
	var elements [][]byte
	for rest := t.data; len(rest) > 0; {
		end := lengthPrefix + int(binary.LittleEndian.Uint32(rest))
		elements = append(elements, rest[lengthPrefix:end:end])
		rest = rest[end:]
	}
	return elements
}

// Values is the tensor's memory as a slice of T, which must be as wide as its elements.
func Values[T uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64](t *Tensor) []T {
	var zero T
	if int(unsafe.Sizeof(zero)) != t.Type.Size() {
		panic(fmt.Sprintf("tensor: %s read as %T", t.Type, zero))
	}
	data := t.Bytes()
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/t.Type.Size())
}

// Share returns a second holder of the same memory, to be released on its own.
func (t *Tensor) Share() *Tensor {
	return &Tensor{Type: t.Type, Shape: t.Shape, buffer: t.buffer.Retain(), data: t.data}
}

// Reshape is Share under another shape with as many elements.
func (t *Tensor) Reshape(shape ...int64) (*Tensor, error) {
	want, err := Count(shape)
	if err != nil {
		return nil, err
	}
	if have, _ := Count(t.Shape); have != want {
		return nil, fmt.Errorf("cannot reshape %v to %v", t.Shape, shape)
	}
	shared := t.Share()
	shared.Shape = shape
	return shared, nil
}

// Rows is Share of the items from first up to end along the first axis.
func (t *Tensor) Rows(first, end int64) (*Tensor, error) {
	if len(t.Shape) == 0 || first < 0 || first > end || end > t.Shape[0] {
		return nil, fmt.Errorf("rows %d to %d are outside shape %v", first, end, t.Shape)
	}
	if t.Device() != nil {
		return nil, errors.New("a tensor on a GPU cannot be cut into rows")
	}
	perRow, err := Count(t.Shape[1:])
	if err != nil {
		return nil, err
	}
	offset := func(row int64) int {
		if t.Type != Bytes {
			return int(row) * perRow * t.Type.Size()
		}
		at, _ := skipElements(t.data, int(row)*perRow, false) // View checked the framing
		return at
	}
	shared := t.Share()
	shared.Shape = append([]int64{end - first}, t.Shape[1:]...)
	shared.data = t.data[offset(first):offset(end)]
	return shared, nil
}

// Release drops this holder's reference. The tensor must not be used afterwards.
func (t *Tensor) Release() {
	buffer := t.buffer
	t.buffer, t.data = nil, nil
	buffer.Release()
}

// skipElements returns the offset after count framed elements. If whole, they must fill data.
func skipElements(data []byte, count int, whole bool) (int, error) {
	at := 0
	for i := range count {
		if len(data)-at < lengthPrefix {
			return 0, fmt.Errorf("BYTES data ends after %d of %d elements", i, count)
		}
		length := int(binary.LittleEndian.Uint32(data[at:]))
		if at += lengthPrefix; length > len(data)-at {
			return 0, fmt.Errorf("BYTES element %d declares %d bytes, but %d follow; each element needs a 4-byte length prefix",
				i, length, len(data)-at)
		}
		at += length
	}
	if whole && at != len(data) {
		return 0, fmt.Errorf("%d bytes are left over after %d BYTES elements", len(data)-at, count)
	}
	return at, nil
}
