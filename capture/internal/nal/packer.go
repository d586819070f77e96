package nal

import (
	"bytes"
	"maps"
	"slices"

	"gantry/capture"
)

// maxParameterSet is a size in bytes far above that of any real parameter set.
const maxParameterSet = 8 << 10

// Packer makes packets of one stream's pictures, and remembers its parameter sets.
type Packer struct {
	// Codec is H264 or H265, and is all that a new Packer needs.
	Codec capture.Codec

	sets      [PictureSet + 1]map[uint32][]byte // by role, then id
	changed   bool                              // sets have come since the last packet
	announced bool                              // among them a sequence set in the stream itself
	unbroken  bool
	keyframes int
	unusable  bool
}

// Lost marks the next packet as following a gap.
func (p *Packer) Lost() { p.unbroken = false }

// LacksSets reports whether the last picture would have been a keyframe, had the parameter sets been known.
func (p *Packer) LacksSets() bool { return p.unusable }

// Remember keeps a unit if it is a parameter set, in place of any with its id.
func (p *Packer) Remember(unit []byte) {
	role, setID := RoleOf(p.Codec, unit), h264SetID
	if !role.isSet() || len(unit) > maxParameterSet {
		return
	}
	if p.Codec == capture.H265 {
		setID = h265SetID
	}
	if id, ok := setID(role, unit); ok {
		if p.sets[role] == nil {
			p.sets[role] = map[uint32][]byte{}
		}
		p.sets[role][id], p.changed = bytes.Clone(unit), true
	}
}

// Pack copies one picture's units into a packet, whose times the caller sets. It returns false if they hold no
// slice, or a picture that leads the stream's first keyframe and refers to what came before the stream.
func (p *Packer) Pack(units [][]byte) (capture.Packet, bool) {
	p.forgetReplaced(units)
	kept, slice := p.sift(units)
	if slice == nil {
		return capture.Packet{}, false
	}
	known := len(p.sets[SequenceSet]) > 0 && len(p.sets[PictureSet]) > 0
	var restarts bool
	if p.Codec == capture.H265 {
		if isSkipped(h265Type(slice)) && p.keyframes == 1 {
			return capture.Packet{}, false
		}
		restarts, known = isEntry(h265Type(slice)), known && len(p.sets[VideoSet]) > 0
		if restarts && p.keyframes == 0 {
			kept = asSplice(kept)
		}
	} else {
		restarts = h264Restarts(kept, p.announced)
	}
	packet := capture.Packet{Codec: p.Codec, Keyframe: restarts && known, AfterGap: !p.unbroken}
	if packet.Keyframe {
		p.keyframes++
	}
	if packet.Keyframe || p.changed {
		kept = append(p.setsInOrder(), kept...)
	}
	packet.Data = bytes.Join(slices.Insert(kept, 0, nil), []byte("\x00"+StartCode))
	p.changed, p.announced, p.unbroken, p.unusable = false, false, true, restarts && !known
	return packet, true
}

// forgetReplaced drops all parameter sets when a picture of H.265 brings one of each kind. That decoder refuses a
// keyframe for any faulty set, so one under a spare id would otherwise spoil them all for as long as the connection lasts.
func (p *Packer) forgetReplaced(units [][]byte) {
	brings := func(role Role) bool {
		return slices.ContainsFunc(units, func(unit []byte) bool { return h265Role(unit) == role })
	}
	if p.Codec == capture.H265 && brings(VideoSet) && brings(SequenceSet) && brings(PictureSet) {
		clear(p.sets[:])
	}
}

// sift remembers the parameter sets, and returns the other units that a decoder needs and one slice among them.
func (p *Packer) sift(units [][]byte) (kept [][]byte, slice []byte) {
	for _, unit := range units {
		switch role := RoleOf(p.Codec, unit); {
		case role.isSet():
			p.Remember(unit)
			p.announced = p.announced || role == SequenceSet
		case role.IsSlice():
			kept, slice = append(kept, unit), unit
		case role == Prefix, role == Suffix:
			kept = append(kept, unit)
		}
	}
	return kept, slice
}

func (p *Packer) setsInOrder() (units [][]byte) {
	for _, sets := range p.sets {
		for _, id := range slices.Sorted(maps.Keys(sets)) {
			units = append(units, sets[id])
		}
	}
	return units
}
