package modbus

import (
	"time"

	"gantry/appliance/internal/feed"
)

// started is on the monotonic clock, so a step of the wall clock does not disturb the heartbeat.
var started = time.Now()

// Snapshot is all that the registers show at one moment.
type Snapshot struct {
	Box       feed.BoxView
	Cameras   []feed.View
	Epoch     string
	Heartbeat uint32
}

// Take reads the feed as it is now.
func Take(f *feed.Feed) Snapshot {
	return Snapshot{Box: f.Box(), Cameras: f.Cameras(), Epoch: f.Epoch(), Heartbeat: heartbeatAfter(time.Since(started))}
}

func heartbeatAfter(running time.Duration) uint32 { return uint32(running/time.Second%largest) + 1 }

// BoxRegisters lists the box's registers, less the spare ones.
func (s Snapshot) BoxRegisters() []Register { return boxBlock.place(s.boxLayout()) }

// CameraRegisters lists those of one of the Cameras, and of its zones, lines and rules.
func (s Snapshot) CameraRegisters(view feed.View) []Register {
	var registers []Register
	for block := range blocksOf(view.Camera) {
		registers = append(registers, block.place(layout(block, view, s.Heartbeat))...)
	}
	return registers
}

func (b Block) place(registers []Register) []Register {
	for i := range registers {
		registers[i].Address += b.Start
	}
	return registers
}

// read gives unknown for spare registers and for those between blocks, as drivers merge nearby tags into one request.
// A range that meets no block at all is a wrong address, and not mapped.
func (s Snapshot) read(start, quantity int) (words []uint16, mapped bool) {
	words = make([]uint16, quantity)
	for i := range words {
		words[i] = unknown
	}
	meets := func(b Block) bool { return b.Start < start+quantity && start < b.Start+b.Length }
	fill := func(registers []Register) {
		mapped = true
		for _, r := range registers {
			for w := range r.Words {
				if at := r.Address + w - start; at >= 0 && at < quantity {
					words[at] = uint16(r.Value >> (16 * (r.Words - 1 - w)))
				}
			}
		}
	}
	if meets(boxBlock) {
		fill(s.BoxRegisters())
	}
	for _, view := range s.Cameras {
		for block := range blocksOf(view.Camera) {
			if meets(block) {
				fill(block.place(layout(block, view, s.Heartbeat)))
			}
		}
	}
	return words, mapped
}
