package avc

import (
	"bytes"
	"maps"
	"slices"

	"github.com/bluenviron/mediacommon/v2/pkg/codecs/h264"

	"gantry/capture"
)

// The standard's ranges of ids, and a size far above that of any real parameter set.
const (
	maxSequenceID   = 31
	maxPictureID    = 255
	maxParameterSet = 8 << 10
)

// Packer makes packets of one stream's pictures, and remembers its parameter sets. The zero value is ready.
type Packer struct {
	sequenceSets, pictureSets map[uint32][]byte

	changed   bool // sets have come since the last packet
	announced bool // among them a sequence set in the stream itself
	unbroken  bool
}

// Lost marks the next packet as following a gap.
func (p *Packer) Lost() { p.unbroken = false }

// Remember keeps a unit if it is a parameter set, in place of any with its id, and reports whether it is one.
func (p *Packer) Remember(unit []byte) bool {
	kind := Type(unit)
	if kind != h264.NALUTypeSPS && kind != h264.NALUTypePPS {
		return false
	}
	if p.sequenceSets == nil {
		p.sequenceSets, p.pictureSets = map[uint32][]byte{}, map[uint32][]byte{}
	}
	header, sets, maxID := newReader(unit), p.pictureSets, uint32(maxPictureID)
	if kind == h264.NALUTypeSPS {
		header.bits(24) // profile, constraints and level
		sets, maxID = p.sequenceSets, maxSequenceID
	}
	if id := header.golomb(); header.err == nil && id <= maxID && len(unit) <= maxParameterSet {
		sets[id], p.changed = bytes.Clone(unit), true
	}
	return true
}

// Pack copies one picture's units into a packet, whose times the caller sets. It returns false if they hold no slice.
func (p *Packer) Pack(units [][]byte) (capture.Packet, bool) {
	var (
		kept            [][]byte
		sliced, restart bool
		intra           = true
	)
	for _, unit := range units {
		kind := Type(unit)
		switch {
		case p.Remember(unit):
			p.announced = p.announced || kind == h264.NALUTypeSPS
			continue
		case IsSlice(unit):
			sliced, intra, restart = true, intra && isIntra(unit), restart || kind == h264.NALUTypeIDR
		case kind == h264.NALUTypeSEI:
			restart = restart || hasRecoveryPoint(unit)
		case kind == 0, kind == h264.NALUTypeAccessUnitDelimiter, kind >= h264.NALUTypeFillerData:
			continue // nothing a decoder of the base picture needs; makers put private data in these
		}
		kept = append(kept, unit)
	}
	if !sliced {
		return capture.Packet{}, false
	}
	// Some encoders send one IDR picture ever, and mark later places to join only by repeating the parameter sets.
	keyframe := (restart || intra && p.announced) && len(p.sequenceSets) > 0 && len(p.pictureSets) > 0
	if keyframe || p.changed {
		kept = slices.Concat(inOrder(p.sequenceSets), inOrder(p.pictureSets), kept)
	}
	data := bytes.Join(slices.Insert(kept, 0, nil), []byte("\x00"+StartCode))
	packet := capture.Packet{Codec: capture.H264, Data: data, Keyframe: keyframe, AfterGap: !p.unbroken}
	p.changed, p.announced, p.unbroken = false, false, true
	return packet, true
}

func inOrder(sets map[uint32][]byte) (units [][]byte) {
	for _, id := range slices.Sorted(maps.Keys(sets)) {
		units = append(units, sets[id])
	}
	return units
}
