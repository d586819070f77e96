package repository

import (
	"io"
	"iter"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protowire"

	"gantry/pipeline/infer"
)

// The numbers of the fields in onnx.proto that lead to the shapes of a graph's tensors.
const (
	onnxGraph                                 = 7
	onnxInput, onnxOutput                     = 11, 12
	onnxName, onnxType                        = 1, 2
	onnxTensor, onnxShape, onnxDim, onnxFixed = 1, 2, 1, 1

	maxONNXName = 4096
)

// skimONNX reads the names and shapes of a graph's tensors, and steps over its weights. It is only a guess at what
// the engine will describe, which saves loading a model twice to learn that it can batch. It gives none for a bad file.
func skimONNX(path string) (inputs, outputs []infer.TensorInfo) {
	if isFolder(path) {
		path = filepath.Join(path, formats[0].file)
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil
	}
	defer func() { _ = file.Close() }() // it was only read
	for number, field := range (wireField{file: file, size: info.Size()}).find(onnxGraph).fields() {
		switch {
		case len(inputs)+len(outputs) > maxItems:
			return nil, nil
		case number == onnxInput:
			inputs = append(inputs, skimValue(field))
		case number == onnxOutput:
			outputs = append(outputs, skimValue(field))
		}
	}
	return inputs, outputs
}

func skimValue(value wireField) infer.TensorInfo {
	name := value.find(onnxName)
	text := make([]byte, min(name.size, maxONNXName))
	_, _ = value.file.ReadAt(text, name.start) // a wrong name only spoils the guess
	info := infer.TensorInfo{Name: string(text)}
	for number, dim := range value.find(onnxType).find(onnxTensor).find(onnxShape).fields() {
		if size := int64(dim.find(onnxFixed).value); number == onnxDim && len(info.Shape) < maxItems {
			if size <= 0 {
				size = -1
			}
			info.Shape = append(info.Shape, size)
		}
	}
	return info
}

// wireField is a protobuf field in a file: a number, or the place of a string or message.
type wireField struct {
	file        io.ReaderAt
	start, size int64
	value       uint64
}

// find returns the first field with the number, or an empty one.
func (f wireField) find(wanted protowire.Number) wireField {
	for number, field := range f.fields() {
		if number == wanted {
			return field
		}
	}
	return wireField{}
}

// fields ends at the first that is malformed, or of a fixed width, which the messages on the way do not have.
func (f wireField) fields() iter.Seq2[protowire.Number, wireField] {
	return func(yield func(protowire.Number, wireField) bool) {
		var head [20]byte // a tag and a length
		for at, end := f.start, f.start+f.size; at < end; {
			read, _ := f.file.ReadAt(head[:], at) // too few bytes fail below
			number, kind, tagSize := protowire.ConsumeTag(head[:read])
			if tagSize < 0 || kind != protowire.VarintType && kind != protowire.BytesType {
				return
			}
			value, valueSize := protowire.ConsumeVarint(head[tagSize:read])
			at += int64(tagSize + valueSize)
			field := wireField{file: f.file, start: at, value: value}
			if kind == protowire.BytesType {
				field.size = int64(value)
			}
			if valueSize < 0 || field.size < 0 || field.size > end-at || !yield(number, field) {
				return
			}
			at += field.size
		}
	}
}
