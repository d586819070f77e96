// Package rawtensor writes elements in KServe's binary layout, for the server and its clients alike.
package rawtensor

import "encoding/binary"

// AppendElement appends one BYTES element after its length.
func AppendElement(data, element []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(data, uint32(len(element))), element...)
}

// AppendBits appends the low size bytes of bits.
func AppendBits(data []byte, bits uint64, size int) []byte {
	for i := range size {
		data = append(data, byte(bits>>(8*i)))
	}
	return data
}
