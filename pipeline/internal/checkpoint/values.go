package checkpoint

import (
	"encoding/binary"
	"math"
	"strings"
)

// The values of a checkpoint are nil, bool, int64, float64, string, []byte, and the types below.
// They can refer to each other in cycles, so never print one whole.

// Class is the dotted name of a Python class or function, such as "torch.nn.modules.conv.Conv2d".
type Class string

// Name is the last part of the dotted name.
func (c Class) Name() string { return string(c[strings.LastIndexByte(string(c), '.')+1:]) }

// Object records a call that Python would have made, and the state that it would have given the result.
type Object struct {
	Class Class
	Args  []any
	State any
}

// List is a list, tuple or set.
type List struct{ Items []any }

// Dict is a dictionary that keeps its order. Of its keys it keeps only what a lookup could ask for.
type Dict struct {
	keys   []any
	values map[any]any
}

const maxKeyBytes = 1024

func (d *Dict) set(key, value any) {
	if number, ok := Int(key); ok {
		key = number
	} else if text, ok := key.(string); !ok || len(text) > maxKeyBytes {
		return
	}
	if d.values == nil {
		d.values = map[any]any{}
	}
	if _, exists := d.values[key]; !exists {
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

// Get returns the entry of a dictionary, or the attribute of an object, for a string or int64 key. It is nil if there is none.
func Get(container, key any) any {
	if object, ok := container.(*Object); ok {
		container = object.State
	}
	if dict, ok := container.(*Dict); ok {
		return dict.values[key]
	}
	return nil
}

// Items returns the elements of a List or the values of a Dict, in order. It is nil for anything else.
func Items(container any) []any {
	switch container := container.(type) {
	case *List:
		return container.Items
	case *Dict:
		values := make([]any, len(container.keys))
		for i, key := range container.keys {
			values[i] = container.values[key]
		}
		return values
	}
	return nil
}

// Float returns a Python or NumPy number.
func Float(value any) (float64, bool) {
	switch value := value.(type) {
	case int64:
		return float64(value), true
	case float64:
		return value, true
	}
	le := binary.LittleEndian
	switch kind, data := numpyScalar(value); {
	case kind == "f8" && len(data) == 8:
		return math.Float64frombits(le.Uint64(data)), true
	case kind == "f4" && len(data) == 4:
		return float64(math.Float32frombits(le.Uint32(data))), true
	case (strings.HasPrefix(kind, "i") || strings.HasPrefix(kind, "u")) && len(data) <= 8:
		if kind[0] == 'u' {
			data = append(data[:len(data):len(data)], 0)
		}
		return Float(littleEndianInteger(data))
	}
	return 0, false
}

// Int returns a Python or NumPy number that is whole.
func Int(value any) (int64, bool) {
	if whole, ok := value.(int64); ok {
		return whole, true
	}
	number, ok := Float(value)
	if !ok || number != math.Trunc(number) || math.Abs(number) > 1<<53 {
		return 0, false
	}
	return int64(number), true
}

// Ints returns a List of up to 64 whole numbers, or a lone whole number as a list of one. It is nil for anything else.
func Ints(value any) []int64 {
	items := []any{value}
	if list, ok := value.(*List); ok {
		items = list.Items
	}
	if len(items) > 64 {
		return nil
	}
	numbers := make([]int64, len(items))
	for i, item := range items {
		var ok bool
		if numbers[i], ok = Int(item); !ok {
			return nil
		}
	}
	return numbers
}

// Text returns a Python or NumPy string.
func Text(value any) (string, bool) {
	if text, ok := value.(string); ok {
		return text, true
	}
	kind, data := numpyScalar(value)
	if !strings.HasPrefix(kind, "U") {
		return "", false
	}
	var text strings.Builder
	for ; len(data) >= 4; data = data[4:] {
		text.WriteRune(rune(binary.LittleEndian.Uint32(data)))
	}
	return strings.TrimRight(text.String(), "\x00"), true
}

// numpyScalar returns the type code, such as "f8", and the bytes of a short NumPy scalar.
func numpyScalar(value any) (kind string, data []byte) {
	scalar, ok := value.(*Object)
	if !ok || scalar.Class.Name() != "scalar" || len(scalar.Args) != 2 {
		return "", nil
	}
	switch payload := scalar.Args[1].(type) {
	case []byte:
		data = payload
	case *Object: // protocol 2 has no bytes, and writes _codecs.encode(text, "latin1")
		text := firstText(payload)
		if len(text) > maxKeyBytes {
			return "", nil
		}
		for _, r := range text {
			data = append(data, byte(r))
		}
	}
	dtype, ok := scalar.Args[0].(*Object)
	if !ok || len(data) > maxKeyBytes {
		return "", nil
	}
	return firstText(dtype), data
}

func firstText(call *Object) string {
	if len(call.Args) == 0 {
		return ""
	}
	text, _ := call.Args[0].(string)
	return text
}

// littleEndianInteger reads two's complement of any length: an int64 if it fits, else the nearest float64.
func littleEndianInteger(data []byte) any {
	if len(data) == 0 {
		return int64(0)
	}
	last := len(data) - 1
	whole, rough := int64(int8(data[last])), float64(int8(data[last]))
	for i := last - 1; i >= 0; i-- {
		whole, rough = whole<<8|int64(data[i]), rough*256+float64(data[i])
	}
	if len(data) > 8 {
		return rough
	}
	return whole
}
