package cuda

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"
)

const granuleBytes = 16

// format is how feature maps and weights are stored, which follows from what the card computes quickly.
type format struct{ compute int }

func (f format) half() bool { return f.compute >= volta }

func (f format) elementBytes() int {
	if f.half() {
		return 2
	}
	return 4
}

func (f format) granule() int { return granuleBytes / f.elementBytes() }

func (f format) precision() string { return fmt.Sprint("fp", 8*f.elementBytes()) }

// appendElements encodes values for the card.
func (f format) appendElements(data []byte, values []float32) ([]byte, error) {
	for _, value := range values {
		if !f.half() {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(value))
			continue
		}
		narrow := float16.Fromfloat32(value)
		if !narrow.IsFinite() {
			return nil, fmt.Errorf("a weight of %g does not fit FP16", value)
		}
		data = binary.LittleEndian.AppendUint16(data, narrow.Bits())
	}
	return data, nil
}
