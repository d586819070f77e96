package evidence

import (
	"sync/atomic"
	"syscall"

	"gantry/pipeline/vision"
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
	clips budget
	// queued pictures wait for an encoder. The latest ones are kept in case the quality changes.
	queued, latest pictureBudget
}

func newMemory() *memory {
	var system syscall.Sysinfo_t
	_ = syscall.Sysinfo(&system) // if it fails, the least applies
	m := &memory{history: max(int64(system.Totalram)*int64(system.Unit)/historyShare, leastHistory)}
	m.clips.limit = m.history
	for _, b := range []*pictureBudget{&m.queued, &m.latest} {
		b.host.limit, b.device.limit = hostPictures, devicePictures
	}
	return m
}

type budget struct {
	limit int64
	used  atomic.Int64
}

// take never refuses the only holder, so that the largest pictures still have evidence.
func (b *budget) take(size int64) bool {
	if used := b.used.Add(size); used > b.limit && used > size {
		b.give(size)
		return false
	}
	return true
}

func (b *budget) give(size int64) { b.used.Add(-size) }

type pictureBudget struct{ host, device budget }

// heldPicture is a share of a picture, charged to a budget.
type heldPicture struct {
	*vision.Picture
	budget *budget
	size   int64
}

// hold returns nil if there is no picture, or no room.
func (b *pictureBudget) hold(picture *vision.Picture) *heldPicture {
	if picture == nil {
		return nil
	}
	from, size := &b.host, picture.Pixels.Shape[0]
	if picture.Pixels.Device() != nil {
		from = &b.device
	}
	if !from.take(size) {
		return nil
	}
	return &heldPicture{Picture: picture.Share(), budget: from, size: size}
}

func (h *heldPicture) release() {
	if h != nil {
		h.Release()
		h.budget.give(h.size)
	}
}
