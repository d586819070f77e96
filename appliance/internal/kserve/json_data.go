package kserve

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"strconv"
	"unicode/utf8"

	"gantry/appliance/internal/rawtensor"
	"gantry/pipeline/tensor"
)

// parseData turns an input's `data`, which is valid JSON nested in any way, into the binary layout.
func parseData(text []byte, in input, t *ticket) ([]byte, error) {
	if in.Type == tensor.FP16 || in.Type == tensor.BF16 {
		return nil, invalid("input '%s' is %s, which JSON cannot carry; send it as binary data", in.Name, in.Type)
	}
	if text[0] != '[' {
		return nil, invalid("the data of input '%s' must be an array, even for one element", in.Name)
	}
	// The shape is not trusted with memory until the text has shown that it can hold so many elements.
	size := min(in.count, len(text)/2) * in.Type.Size()
	if in.Type == tensor.Bytes {
		size = len(text) + min(in.count, len(text)/3)*lengthPrefix
	}
	if err := t.limiter.checkSize("input '"+in.Name+"'", int64(min(in.count, len(text)/2)*in.Type.Size())); err != nil {
		return nil, err
	}
	if err := t.reserve(int64(size)); err != nil {
		return nil, err
	}
	data, count := make([]byte, 0, size), 0
	for value := range leaves(text) {
		if count++; count > in.count {
			continue
		}
		var ok bool
		if data, ok = appendValue(data, value, in.Type); ok {
			continue
		}
		if in.Type == tensor.Bytes {
			return nil, invalid("element %d of input '%s' is not a string; %s", count-1, in.Name, howToSendFiles)
		}
		return nil, invalid("element %d of input '%s' is %.40s, which is no %s", count-1, in.Name, value, in.Type)
	}
	if count != in.count {
		return nil, invalid("input '%s' has shape %v, which is %d elements, but its data has %d", in.Name, in.Shape, in.count, count)
	}
	return data, nil
}

// leaves yields the text of each value in nested arrays. It does not keep an object whole, as no type takes one.
func leaves(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := 0; at < len(text); {
			end := at + 1
			switch {
			case separates(text[at]):
				at++
				continue
			case text[at] == '"':
				end = at + stringLength(text[at:])
			default:
				for end < len(text) && !separates(text[end]) {
					end++
				}
			}
			if !yield(text[at:end]) {
				return
			}
			at = end
		}
	}
}

func separates(c byte) bool { return c == ',' || c == '[' || c == ']' || c <= ' ' }

// appendValue narrows a number as Triton does: an integer wraps round, and a float becomes infinite.
func appendValue(data, value []byte, t tensor.DataType) ([]byte, bool) {
	var bits uint64
	var err error
	switch t {
	case tensor.Bytes:
		if value[0] != '"' {
			return nil, false
		}
		return rawtensor.AppendElement(data, unquote(value)), true
	case tensor.Bool:
		if string(value) == "true" {
			return append(data, 1), true
		}
		return append(data, 0), string(value) == "false"
	case tensor.FP32:
		number, ok := parseFloat(value)
		return binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(number))), ok
	case tensor.FP64:
		number, ok := parseFloat(value)
		return binary.LittleEndian.AppendUint64(data, math.Float64bits(number)), ok
	case tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64:
		var number int64
		number, err = strconv.ParseInt(string(value), 10, 64)
		bits = uint64(number)
	default:
		bits, err = strconv.ParseUint(string(value), 10, 64)
	}
	return rawtensor.AppendBits(data, bits, t.Size()), err == nil
}

// appendOutputHeading opens an output's object, with its name, type and shape.
func appendOutputHeading(text []byte, out output) []byte {
	text = appendString(append(text, `{"name":`...), out.name)
	text = append(append(append(text, `,"datatype":"`...), out.Type.String()...), `","shape":[`...)
	for _, size := range out.Shape {
		text = append(strconv.AppendInt(text, size, 10), ',')
	}
	return closeArray(text)
}

// appendData appends the member `data`, flat.
func appendData(text []byte, out output) ([]byte, error) {
	return appendArray(append(text, `,"data":`...), out, `ask for it with "parameters":{"binary_data":true}`)
}

// appendArray takes the way out for a tensor that JSON cannot carry.
func appendArray(text []byte, out output, askForBinary string) ([]byte, error) {
	text = append(text, '[')
	switch out.Type {
	case tensor.FP16, tensor.BF16:
		return nil, invalid("output '%s' is %s, which JSON cannot carry; %s", out.name, out.Type, askForBinary)
	case tensor.Bytes:
		for _, element := range out.Elements() {
			if !utf8.Valid(element) {
				return nil, invalid("output '%s' is not UTF-8 text, so JSON cannot carry it; %s", out.name, askForBinary)
			}
			text = append(appendString(text, string(element)), ',')
		}
	default:
		for data, size := out.Bytes(), out.Type.Size(); len(data) > 0; data = data[size:] {
			text = append(appendNumber(text, data[:size], out.Type), ',')
		}
	}
	return closeArray(text), nil
}

func closeArray(text []byte) []byte { return append(bytes.TrimSuffix(text, []byte(",")), ']') }

func appendNumber(text, element []byte, t tensor.DataType) []byte {
	var padded [8]byte
	copy(padded[:], element)
	bits := binary.LittleEndian.Uint64(padded[:])
	switch t {
	case tensor.Bool:
		return strconv.AppendBool(text, bits != 0)
	case tensor.FP32:
		return appendFloat(text, float64(math.Float32frombits(uint32(bits))))
	case tensor.FP64:
		return appendFloat(text, math.Float64frombits(bits))
	case tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64:
		spare := 64 - 8*len(element)
		return strconv.AppendInt(text, int64(bits)<<spare>>spare, 10)
	default:
		return strconv.AppendUint(text, bits, 10)
	}
}
