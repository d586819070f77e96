package evidence

import (
	"slices"
	"sort"
	"time"

	"gantry/capture"
)

// packetOverhead is counted for each packet, so that the limit on bytes also bounds their number.
const packetOverhead = 128

// group is a keyframe and the packets up to the next one: the least that can be decoded alone.
type group struct {
	packets []capture.Packet
	format  format
	bytes   int64
}

func (g *group) began() time.Time { return g.packets[0].Received }
func (g *group) ended() time.Time { return g.packets[len(g.packets)-1].Received }
func (g *group) afterGap() bool   { return g.packets[0].AfterGap }

// history is a camera's recent packets, less those that cannot be decoded.
type history struct {
	// span is how far back it is to reach.
	span   time.Duration
	groups []group
	// first is the number of groups[0], where every group ever added has one.
	first   int
	bytes   int64
	stretch int
	broken  bool // a packet is missing since the last keyframe
	// squeezed is the end of the last group that went early for want of memory.
	squeezed time.Time
}

// add reports whether the packet was kept.
func (h *history) add(packet capture.Packet) bool {
	h.broken = h.broken || packet.AfterGap || len(h.groups) == 0
	if packet.Keyframe {
		f, ok := formatOf(packet)
		if !ok {
			h.broken = true
			return false
		}
		if h.broken && !resetsDecoder(packet) {
			h.stretch++
		}
		packet.AfterGap, h.broken, f.stretch = h.broken, false, h.stretch
		h.groups = append(h.groups, group{format: f})
	} else if h.broken {
		return false
	}
	g, size := &h.groups[len(h.groups)-1], int64(cap(packet.Data)+packetOverhead)
	g.packets, g.bytes, h.bytes = append(g.packets, packet), g.bytes+size, h.bytes+size
	return true
}

func (h *history) newest() (received time.Time, ok bool) {
	if len(h.groups) == 0 {
		return received, false
	}
	return h.groups[len(h.groups)-1].ended(), true
}

// needless reports whether a clip that begins at from can do without groups[i].
func (h *history) needless(i int, from time.Time) bool {
	if i+1 == len(h.groups) {
		return false
	}
	next := &h.groups[i+1]
	return !next.began().After(from) || next.afterGap() && h.groups[i].ended().Before(from)
}

func (h *history) dropOldest() {
	h.bytes -= h.groups[0].bytes
	h.groups[0], h.groups, h.first = group{}, h.groups[1:], h.first+1
}

// holding returns the index of the group that was arriving at a moment, or -1 if that has gone.
func (h *history) holding(moment time.Time) int {
	return sort.Search(len(h.groups), func(i int) bool { return h.groups[i].began().After(moment) }) - 1
}

// start returns the index at which a clip of groups[i] begins: at or before from, as far as the format is the same.
func (h *history) start(i int, from time.Time) int {
	for i > 0 && !h.needless(i-1, from) && h.groups[i-1].format == h.groups[i].format {
		i--
	}
	return i
}

// cut returns the packets from groups[i] to the first at or after until, or to a change of format.
func (h *history) cut(i int, until time.Time) (packets []capture.Packet) {
	for _, g := range h.groups[i:] {
		if g.format != h.groups[i].format || g.afterGap() && len(packets) > 0 && g.began().After(until) {
			break
		}
		if last := slices.IndexFunc(g.packets, func(p capture.Packet) bool { return !p.Received.Before(until) }); last >= 0 {
			return append(packets, g.packets[:last+1]...)
		}
		packets = append(packets, g.packets...)
	}
	return packets
}

// original returns the JPEG that arrived at a moment, if it is held and any program can read it.
func (h *history) original(received time.Time, pts time.Duration) []byte {
	for i := h.holding(received); i >= 0 && h.groups[i].began().Equal(received); i-- {
		if p := h.groups[i].packets[0]; p.Codec == capture.JPEG && p.PTS == pts && describeJPEG(p.Data).portable {
			return p.Data
		}
	}
	return nil
}
