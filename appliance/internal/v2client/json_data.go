package v2client

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/x448/float16"

	"gantry/appliance/internal/rawtensor"
	"gantry/pipeline/tensor"
)

// formatData spells a tensor as a flat array. Its errors complete the phrase "input 'x' ...".
func formatData(t *tensor.Tensor) ([]byte, error) {
	switch t.Type {
	case tensor.FP16, tensor.BF16:
		return nil, fmt.Errorf("is %s", t.Type)
	case tensor.Bytes:
		texts := []string{}
		for _, element := range t.Elements() {
			if !utf8.Valid(element) {
				return nil, errors.New("has bytes that are not text")
			}
			texts = append(texts, string(element))
		}
		return json.Marshal(texts)
	}
	text, size := []byte{'['}, t.Type.Size()
	for data := t.Bytes(); len(data) > 0; data = data[size:] {
		var padded [8]byte
		copy(padded[:], data[:size])
		var ok bool
		if text, ok = appendNumber(text, binary.LittleEndian.Uint64(padded[:]), t.Type); !ok {
			return nil, errors.New("has NaN or infinity")
		}
		text = append(text, ',')
	}
	return append(bytes.TrimSuffix(text, []byte(",")), ']'), nil
}

func appendNumber(text []byte, bits uint64, kind tensor.DataType) (_ []byte, finite bool) {
	switch kind {
	case tensor.Bool:
		return strconv.AppendBool(text, bits != 0), true
	case tensor.FP32, tensor.FP64:
		number := math.Float64frombits(bits)
		if kind == tensor.FP32 {
			number = float64(math.Float32frombits(uint32(bits)))
		}
		return strconv.AppendFloat(text, number, 'g', -1, 8*kind.Size()), !math.IsNaN(number) && !math.IsInf(number, 0)
	case tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64:
		spare := 64 - 8*kind.Size()
		return strconv.AppendInt(text, int64(bits)<<spare>>spare, 10), true
	default:
		return strconv.AppendUint(text, bits, 10), true
	}
}

// jsonString matches a string, and stringOrNonFinite also the words that Triton and Python write for numbers that JSON lacks.
var (
	jsonString        = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	stringOrNonFinite = regexp.MustCompile(jsonString.String() + `|NaN|-?Infinity`)
)

// quoteNonFinite makes strings of those words, so that encoding/json takes the text.
func quoteNonFinite(text []byte) []byte {
	return stringOrNonFinite.ReplaceAllFunc(text, func(found []byte) []byte {
		if found[0] == '"' {
			return found
		}
		return strconv.AppendQuote(nil, string(found))
	})
}

// parseData turns valid JSON arrays, nested in any way, into the binary layout.
func parseData(text []byte, kind tensor.DataType) (data []byte, _ error) {
	if kind == tensor.Bytes {
		if len(bytes.Trim(jsonString.ReplaceAll(text, nil), "[], \t\r\n")) > 0 {
			return nil, errors.New("its data is not all strings")
		}
		for _, quoted := range jsonString.FindAll(text, -1) {
			var element string
			_ = json.Unmarshal(quoted, &element) // the whole message was checked
			data = rawtensor.AppendElement(data, []byte(element))
		}
		return data, nil
	}
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r <= ' ' || r == ',' || r == '[' || r == ']' || r == '"' }) {
		bits, err := parseNumber(string(word), kind)
		if err != nil {
			return nil, fmt.Errorf("%.40s is no %s", word, kind)
		}
		data = rawtensor.AppendBits(data, bits, kind.Size())
	}
	return data, nil
}

func parseNumber(word string, kind tensor.DataType) (uint64, error) {
	switch kind {
	case tensor.Bool:
		flag, err := strconv.ParseBool(word)
		return boolBits(flag), err
	case tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64:
		number, err := strconv.ParseInt(word, 10, 8*kind.Size())
		return uint64(number), err
	case tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64:
		return strconv.ParseUint(word, 10, 8*kind.Size())
	}
	number, err := strconv.ParseFloat(word, 64)
	switch kind {
	case tensor.FP16:
		return uint64(float16.Fromfloat32(float32(number)).Bits()), err
	case tensor.BF16:
		return uint64(math.Float32bits(float32(number)) >> 16), err
	case tensor.FP32:
		return uint64(math.Float32bits(float32(number))), err
	default:
		return math.Float64bits(number), err
	}
}
