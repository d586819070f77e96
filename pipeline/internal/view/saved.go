package view

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
)

// A saved view is the magic, a byte for the version, a record in little-endian order, and the CRC-32 of all that.
const (
	magic   = "gantry view\n"
	version = 1
	// MaxSaved bounds the size of a saved view, in bytes.
	MaxSaved = 1 << 16
)

// record is the stored format, with the types that it holds: a change to any of them needs a new version.
type record struct {
	Age  time.Duration
	Soft bool
	// BeforeDark is the usual light if the camera is dark, or else zero: a box that is off until night has seen no fall.
	BeforeDark       light
	Accepted, Recent reference
}

// Saved is a copy of what a Watch has learnt.
type Saved struct{ record record }

// Changes returns what to save if there is news worth a write, or else nil. With closing, any news is.
func (w *Watch) Changes(closing bool) *Saved {
	if !w.mustSave && (!closing || w.unsaved == 0) {
		return nil
	}
	w.mustSave, w.unsaved = false, 0
	s := new(Saved)
	if w.age >= settleAfter {
		s.record = record{Age: w.age, Soft: w.soft, Accepted: *w.accepted, Recent: *w.recent}
	}
	if w.picture.raised == Dark {
		s.record.BeforeDark = w.usual
	}
	return s
}

// MarshalBinary gives what Restore takes.
func (s *Saved) MarshalBinary() ([]byte, error) {
	data, err := binary.Append(append([]byte(magic), version), binary.LittleEndian, &s.record)
	if err != nil {
		return nil, err
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), nil
}

// Restore returns a Watch that knows a saved view.
func Restore(data []byte) (*Watch, error) {
	const header = len(magic) + 1
	if len(data) < header || !strings.HasPrefix(string(data), magic) {
		return nil, errors.New("not a saved view")
	}
	if found := data[header-1]; found != version {
		return nil, fmt.Errorf("a saved view of version %d, but this program reads version %d", found, version)
	}
	var r record
	end := header + binary.Size(&r)
	if len(data) != end+crc32.Size || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, errors.New("the saved view is damaged")
	}
	if _, err := binary.Decode(data[header:], binary.LittleEndian, &r); err != nil {
		return nil, fmt.Errorf("the saved view is damaged: %w", err)
	}
	w := &Watch{memory: memory{usual: r.BeforeDark}, restored: true}
	if r.Age >= settleAfter {
		w.accepted, w.recent, w.age, w.soft = &r.Accepted, &r.Recent, r.Age, r.Soft
		if r.Soft {
			w.softness.raised = Blurred
		}
	}
	return w, nil
}
