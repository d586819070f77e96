package tensor

import "fmt"

// DataType is a tensor's element type. Its text form is KServe's name for it.
type DataType uint8

// The data types of KServe v2. The values match Triton's DataType enum.
const (
	Bool DataType = iota + 1
	Uint8
	Uint16
	Uint32
	Uint64
	Int8
	Int16
	Int32
	Int64
	FP16
	FP32
	FP64
	Bytes // each element is a 4-byte little-endian length, then that many bytes
	BF16
)

var dataTypes = [...]struct {
	name string
	size int
}{
	Bool: {"BOOL", 1}, Uint8: {"UINT8", 1}, Uint16: {"UINT16", 2}, Uint32: {"UINT32", 4}, Uint64: {"UINT64", 8},
	Int8: {"INT8", 1}, Int16: {"INT16", 2}, Int32: {"INT32", 4}, Int64: {"INT64", 8},
	FP16: {"FP16", 2}, FP32: {"FP32", 4}, FP64: {"FP64", 8}, Bytes: {"BYTES", 0}, BF16: {"BF16", 2},
}

// ParseDataType returns the type with the given KServe name, such as "FP32".
func ParseDataType(name string) (DataType, error) {
	for t := Bool; t.valid(); t++ {
		if dataTypes[t].name == name {
			return t, nil
		}
	}
	return 0, fmt.Errorf("unknown datatype %q", name)
}

func (t DataType) valid() bool { return t >= Bool && int(t) < len(dataTypes) }

func (t DataType) String() string {
	if !t.valid() {
		return "INVALID"
	}
	return dataTypes[t].name
}

// Size is the bytes in one element, or 0 for Bytes, whose elements vary.
func (t DataType) Size() int {
	if !t.valid() {
		return 0
	}
	return dataTypes[t].size
}
