package nal

import (
	"github.com/bluenviron/mediacommon/v2/pkg/bits"
	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"
)

// headerBytes covers every field that is read from the front of a unit.
const headerBytes = 160

// reader reads the fields after a unit's header. After an error, every field is 0.
type reader struct {
	data []byte
	at   int
	err  error
}

func newReader(payload []byte) *reader {
	return &reader{data: h264.EmulationPreventionRemove(payload[:min(len(payload), headerBytes)])}
}

func (r *reader) golomb() (value uint32) {
	if r.err == nil {
		value, r.err = bits.ReadGolombUnsigned(r.data, &r.at)
	}
	return value
}

func (r *reader) bits(n int) (value uint64) {
	if r.err == nil {
		value, r.err = bits.ReadBits(r.data, &r.at, n)
	}
	return value
}

func (r *reader) flag() bool { return r.bits(1) == 1 }

func (r *reader) skip(n int) {
	if r.err == nil {
		r.err = bits.HasSpace(r.data, r.at, n)
		r.at += n
	}
}
