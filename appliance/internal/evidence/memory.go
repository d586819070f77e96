package evidence

import (
	"syscall"

	"gantry/appliance/internal/still"
)

const (
	// Packets may take this share of the box's memory, but no less than leastHistory and no camera over cameraHistory.
	historyShare, leastHistory, cameraHistory = 16, 256 << 20, 128 << 20

	hostPictures = 128 << 20
	// devicePictures is small, as the decoders draw on the same pool, which is under 200 MB on a small card.
	devicePictures = 32 << 20
	// picturesPerCamera keeps one busy camera from taking the whole queue.
	picturesPerCamera = 8
)

// memory is what all cameras together may hold, in bytes.
type memory struct {
	history int64
	// clips is for those that wait for the disk.
	clips still.Budget
	// queued pictures wait for an encoder. The latest ones are kept in case the quality changes.
	queued, latest still.Room
}

func newMemory() *memory {
	var system syscall.Sysinfo_t
	_ = syscall.Sysinfo(&system) // if it fails, the least applies
	m := &memory{history: max(int64(system.Totalram)*int64(system.Unit)/historyShare, leastHistory)}
	m.clips.Limit = m.history
	for _, b := range []*still.Room{&m.queued, &m.latest} {
		b.Host.Limit, b.Device.Limit = hostPictures, devicePictures
	}
	return m
}
