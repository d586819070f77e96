package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

const (
	checksumSize = 4
	positionSize = 8
	// elementSize is what bbolt adds to each key and value.
	elementSize = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry is one event. Its epoch, camera and seq stand beside its body, so that a loss is told without parsing that.
type Entry struct {
	Position      uint64
	Epoch, Camera string
	Seq           uint64
	Body          []byte
}

// Size is the room that the entry takes in a page.
func (e Entry) Size() int64 {
	const fixed = elementSize + positionSize + checksumSize + 8 + 2 + 2
	return int64(fixed + len(e.Epoch) + len(e.Camera) + len(e.Body))
}

func positionKey(position uint64) []byte { return binary.BigEndian.AppendUint64(nil, position) }

func (e Entry) encode() []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, e.Size()), e.Seq)
	for _, text := range []string{e.Epoch, e.Camera} {
		data = append(binary.BigEndian.AppendUint16(data, uint16(len(text))), text...)
	}
	return append(data, e.Body...)
}

func decodeEntry(key, sealed []byte) (Entry, error) {
	data, err := unseal(key, sealed)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Position: binary.BigEndian.Uint64(key), Seq: binary.BigEndian.Uint64(data)}
	data = data[8:]
	for _, text := range []*string{&entry.Epoch, &entry.Camera} {
		end := 2 + int(binary.BigEndian.Uint16(data))
		*text, data = string(data[2:end]), data[end:]
	}
	entry.Body = data
	return entry, nil
}

// seal puts a checksum of the key and the data in front of the data. bbolt has none of its own for either.
func seal(key, data []byte) []byte {
	sealed := binary.BigEndian.AppendUint32(make([]byte, 0, checksumSize+len(data)), checksum(key, data))
	return append(sealed, data...)
}

func unseal(key, sealed []byte) ([]byte, error) {
	if len(sealed) < checksumSize || binary.BigEndian.Uint32(sealed) != checksum(key, sealed[checksumSize:]) {
		return nil, fmt.Errorf("%w: record %.40q is missing or fails its checksum", ErrDamaged, key)
	}
	return sealed[checksumSize:], nil
}

func checksum(key, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, data)
}

// tally adds up the records of a bucket, so that one that vanishes whole is missed.
type tally struct{ Checksums, Bytes int64 }

func (t *tally) add(sign int64, key, sealed []byte) {
	if sealed != nil {
		t.Checksums += sign * int64(binary.BigEndian.Uint32(sealed))
		t.Bytes += sign * int64(elementSize+len(key)+len(sealed))
	}
}

type tallies struct{ Events, Values tally }

func (t tallies) encode() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, t) // fails only for a type of no fixed size
	return seal(talliesKey, data)
}

func decodeTallies(sealed []byte) (t tallies, err error) {
	data, err := unseal(talliesKey, sealed)
	if err != nil {
		return t, err
	}
	return t, binary.Read(bytes.NewReader(data), binary.BigEndian, &t)
}
