package modbus

import "math"

const (
	// Addresses is how many registers the protocol has. They are numbered from 0.
	Addresses = 1 << 16

	unknown   = math.MaxUint16
	unknown32 = math.MaxUint32
	// largest keeps a 16-bit value clear of unknown, and positive in a PLC's signed INT.
	largest = math.MaxInt16
)

// Register is one value of the map.
type Register struct {
	// Path is that of the feed's tag with the same value, where there is one.
	Path, Description string
	Address           int
	// Words is 1 or 2. The high word comes first.
	Words int
	// Value is as a client reads it: all ones is unknown.
	Value uint32
}

func word(offset int, path string, value uint32, description string) Register {
	return Register{Path: path, Description: description, Address: offset, Words: 1, Value: value}
}

func doubleWord(offset int, path string, value uint32, description string) Register {
	return Register{Path: path, Description: description, Address: offset, Words: 2, Value: value}
}

// small encodes a 16-bit number.
func small(n int, known bool) uint32 {
	if !known {
		return unknown
	}
	return uint32(min(max(n, 0), largest))
}

// large encodes a 32-bit number that stops at its top. Totals roll over instead.
func large(n int64) uint32 { return uint32(min(max(n, 0), math.MaxInt32)) }

func flag(set, known bool) uint32 {
	if set {
		return small(1, known)
	}
	return small(0, known)
}

func rounded(value *float64) uint32 {
	if value == nil || math.IsNaN(*value) {
		return unknown
	}
	return uint32(min(max(math.Round(*value), 0), largest))
}
