package pipeline

import (
	"time"

	"gantry/capture"
)

const (
	// A camera may send its whole current group of pictures at once on connecting, so the bounds are generous.
	maxBacklogPackets = 1024
	maxBacklogBytes   = 32 << 20
	// maxBacklogDelay is how far behind the decoder may be before a new keyframe replaces all that is waiting.
	maxBacklogDelay = 500 * time.Millisecond
)

// backlog queues video packets for the decoder. Each picture refers to earlier ones, so it drops only whole runs
// that end at a keyframe. It is pure: time comes with the packets.
type backlog struct {
	packets  []capture.Packet
	bytes    int
	skipping bool // to the next keyframe
}

// push returns how many packets were dropped.
func (b *backlog) push(packet capture.Packet) (dropped int) {
	full := len(b.packets) >= maxBacklogPackets || len(b.packets) > 0 && b.bytes+len(packet.Data) > maxBacklogBytes
	if !packet.Keyframe && (full || b.skipping) {
		b.skipping = true
		return 1
	}
	if packet.Keyframe {
		if full || len(b.packets) > 0 && packet.Received.Sub(b.packets[0].Received) > maxBacklogDelay {
			dropped, b.packets, b.bytes = len(b.packets), nil, 0
		}
		packet.AfterGap = packet.AfterGap || b.skipping || dropped > 0
		b.skipping = false
	}
	b.packets = append(b.packets, packet)
	b.bytes += len(packet.Data)
	return dropped
}

func (b *backlog) pop() (packet capture.Packet, ok bool) {
	if len(b.packets) == 0 {
		return packet, false
	}
	packet, b.packets[0] = b.packets[0], capture.Packet{}
	b.packets = b.packets[1:]
	b.bytes -= len(packet.Data)
	return packet, true
}
