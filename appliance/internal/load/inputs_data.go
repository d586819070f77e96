package load

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gantry/appliance/internal/rawtensor"
	"gantry/internal/textfile"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const mostDataFileBytes = 256 << 20

// dataSource reads perf_analyzer's format: {"data": [STEP, ...]}, where a step maps inputs to their values.
func dataSource(path string, inputs []infer.TensorInfo) (source, error) {
	text, err := textfile.Read(path, mostDataFileBytes)
	if err != nil {
		return source{}, fmt.Errorf("--input-data: %w", err)
	}
	var file map[string]any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&file)
	var syntax *json.SyntaxError
	if errors.As(err, &syntax) {
		return source{}, fmt.Errorf("%s:%d: %w", path, 1+strings.Count(text[:min(int(syntax.Offset), len(text))], "\n"), err)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return source{}, fmt.Errorf("%s: the JSON is cut short", path)
	}
	list, _ := file["data"].([]any)
	steps := flatten(nil, list) // perf_analyzer groups the steps of a sequence in a list of their own
	if len(steps) == 0 {
		return source{}, fmt.Errorf(`%s has no steps; it should look like {"data": [{"INPUT": [1, 2, 3]}]}`, path)
	}
	return source{steps: len(steps), step: func(index int) (map[string]item, error) {
		step, err := readStep(steps[index], inputs)
		if err != nil {
			return nil, fmt.Errorf("%s: step %d: %w", path, index+1, err)
		}
		return step, nil
	}}, nil
}

func flatten(into []any, value any) []any {
	list, isList := value.([]any)
	if !isList {
		return append(into, value)
	}
	for _, member := range list {
		into = flatten(into, member)
	}
	return into
}

func readStep(value any, inputs []infer.TensorInfo) (map[string]item, error) {
	fields, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.New("it is not an object of inputs")
	}
	step := map[string]item{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		input, err := find(inputs, name)
		if err != nil {
			return nil, err
		}
		if step[name], err = readItem(fields[name], input); err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
	}
	for _, input := range inputs {
		if _, given := step[input.Name]; !given && !input.Optional {
			return nil, fmt.Errorf("input %q is missing", input.Name)
		}
	}
	return step, nil
}

// readItem takes values, {"b64": ...}, or either as the "content" beside a "shape".
func readItem(value any, input infer.TensorInfo) (it item, err error) {
	it.shape = input.Shape
	if object, isObject := value.(map[string]any); isObject {
		if sizes, given := object["shape"]; given {
			if it.shape, err = readShape(sizes, input.Shape); err != nil {
				return it, err
			}
		}
		if content, given := object["content"]; given {
			value = content
		}
	}
	var count int
	if object, isObject := value.(map[string]any); isObject {
		it.data, count, err = readRaw(object, input.Type)
	} else {
		values := flatten(nil, value)
		count = len(values)
		for i := 0; i < count && err == nil; i++ {
			it.data, err = appendJSON(it.data, input.Type, values[i])
		}
	}
	if err != nil {
		return it, err
	}
	return it.holding(count)
}

// holding checks the shape against the number of values, which settles one free size.
func (it item) holding(count int) (item, error) {
	shape := slices.Clone(it.shape)
	if free := slices.Index(shape, -1); free >= 0 {
		if shape[free] = 1; isFree(shape) {
			return it, fmt.Errorf(`its shape %v has free sizes; give a "shape" beside its "content"`, it.shape)
		}
		rest, _ := tensor.Count(shape) // a fault shows below
		shape[free] = int64(count / max(rest, 1))
	}
	if wanted, err := tensor.Count(shape); err != nil || wanted != count {
		return it, fmt.Errorf("its %d values do not fill the shape %v", count, it.shape)
	}
	return item{shape, it.data}, nil
}

func readShape(value any, pattern []int64) ([]int64, error) {
	var shape []int64
	for _, member := range flatten(nil, value) {
		size, err := strconv.ParseInt(fmt.Sprint(member), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("its shape has %.40v, which is no size", member)
		}
		shape = append(shape, size)
	}
	if !fits(shape, pattern) {
		return nil, fmt.Errorf("its shape is %v, but an item has %v", shape, pattern)
	}
	return shape, nil
}

func readBase64(object map[string]any) ([]byte, error) {
	text, given := object["b64"].(string)
	if !given {
		return nil, errors.New(`an object needs "content" or "b64"`)
	}
	return base64.StdEncoding.DecodeString(text)
}

// readRaw reads a tensor's own bytes. BYTES that lack the lengths of their elements are one element, such as a JPEG.
func readRaw(object map[string]any, t tensor.DataType) (data []byte, count int, err error) {
	if data, err = readBase64(object); err != nil {
		return nil, 0, err
	}
	if t != tensor.Bytes {
		if len(data)%t.Size() != 0 {
			return nil, 0, fmt.Errorf("its %d bytes are no whole number of %v values", len(data), t)
		}
		return data, len(data) / t.Size(), nil
	}
	for rest := data; len(rest) > 0; count++ {
		if len(rest) < 4 || int(binary.LittleEndian.Uint32(rest)) > len(rest)-4 {
			return rawtensor.AppendElement(nil, data), 1, nil
		}
		rest = rest[4+binary.LittleEndian.Uint32(rest):]
	}
	return data, count, nil
}

func appendJSON(data []byte, t tensor.DataType, value any) ([]byte, error) {
	switch value := value.(type) {
	case string:
		if t == tensor.Bytes {
			return rawtensor.AppendElement(data, []byte(value)), nil
		}
	case map[string]any:
		if t == tensor.Bytes {
			element, err := readBase64(value)
			return rawtensor.AppendElement(data, element), err
		}
	case bool:
		if t == tensor.Bool && value {
			return append(data, 1), nil
		} else if t == tensor.Bool {
			return append(data, 0), nil
		}
	case json.Number:
		if number, err := value.Float64(); err == nil && isFloat(t) {
			return appendFloat(data, t, number), nil
		}
		if number, ok := readInteger(value, t); ok {
			return appendInteger(data, t, number), nil
		}
	}
	return nil, fmt.Errorf("%.40q is no %v value", fmt.Sprint(value), t)
}

func readInteger(value json.Number, t tensor.DataType) (uint64, bool) {
	text := value.String()
	if number, err := value.Float64(); err == nil && strings.ContainsAny(text, ".eE") && number == math.Trunc(number) {
		text = strconv.FormatFloat(number, 'f', 0, 64) // NumPy writes 1.0
	}
	switch t {
	case tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64:
		number, err := strconv.ParseInt(text, 10, 8*t.Size())
		return uint64(number), err == nil
	case tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64:
		number, err := strconv.ParseUint(text, 10, 8*t.Size())
		return number, err == nil
	case tensor.Bool:
		return uint64(text[0] - '0'), text == "0" || text == "1"
	}
	return 0, false
}
