package detr

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/x448/float16"
)

// A safetensors file is the length of a JSON header in 8 bytes, that header, and the tensors' bytes.
const (
	lengthBytes    = 8
	maxHeaderBytes = 16 << 20
	// Half-precision weights double in size, and an ONNX file must stay under 2 GiB.
	maxFileBytes = 900 << 20
)

type storedTensor struct {
	Type    string   `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
	data    []byte
}

// IsSafetensors judges a file by its first 9 bytes or more.
func IsSafetensors(start []byte) bool {
	return len(start) > lengthBytes && start[lengthBytes] == '{' && binary.LittleEndian.Uint64(start) <= maxHeaderBytes
}

func readSafetensors(path string) (map[string]storedTensor, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return nil, fmt.Errorf("it has %d MiB, and the limit is %d; %s", info.Size()>>20, maxFileBytes>>20, supported)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseSafetensors(data)
}

func parseSafetensors(data []byte) (map[string]storedTensor, error) {
	if !IsSafetensors(data) {
		return nil, errors.New("not a safetensors file")
	}
	errCutOff := errors.New("the file is cut off or damaged; copy or download it again")
	headerEnd := lengthBytes + int(binary.LittleEndian.Uint64(data))
	if headerEnd > len(data) {
		return nil, errCutOff
	}
	var header map[string]json.RawMessage
	if err := json.Unmarshal(data[lengthBytes:headerEnd], &header); err != nil {
		return nil, fmt.Errorf("header: %w: %w", err, errCutOff)
	}
	delete(header, "__metadata__")

	body := data[headerEnd:]
	unclaimed := int64(len(body)) // tensors may not share bytes, or a small file could ask for any amount of memory
	tensors := make(map[string]storedTensor, len(header))
	for name, entry := range header {
		var t storedTensor
		if err := json.Unmarshal(entry, &t); err != nil {
			return nil, fmt.Errorf("header of %q: %w: %w", name, err, errCutOff)
		}
		from, to := t.Offsets[0], t.Offsets[1]
		if from < 0 || to < from || to > int64(len(body)) || to-from > unclaimed {
			return nil, errCutOff
		}
		unclaimed -= to - from
		t.data = body[from:to]
		tensors[name] = t
	}
	return tensors, nil
}

// float32s returns the tensor's values in a new slice.
func (t storedTensor) float32s() ([]float32, error) {
	var size int
	var decode func([]byte) float32
	switch t.Type {
	case "F32":
		size, decode = 4, func(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) }
	case "F16":
		size, decode = 2, func(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() }
	case "BF16":
		size, decode = 2, func(b []byte) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16) }
	default:
		return nil, fmt.Errorf("has type %q; save the model as F32, F16 or BF16", t.Type)
	}
	count := 1.0 // a float cannot overflow into a match
	for _, length := range t.Shape {
		count *= float64(max(length, 0))
	}
	if count == 0 || count*float64(size) != float64(len(t.data)) {
		return nil, fmt.Errorf("has %d bytes, which is not what %s %v takes; the file is damaged", len(t.data), t.Type, t.Shape)
	}
	values := make([]float32, len(t.data)/size)
	for i := range values {
		values[i] = decode(t.data[i*size:])
		if v := float64(values[i]); math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, errors.New("holds values that are not finite; the file is damaged, or its training diverged")
		}
	}
	return values, nil
}
