// Package still makes JPEGs of the cameras' pictures, and bounds the memory of those that wait for an encoder.
package still

import (
	"sync/atomic"

	"gantry/pipeline/vision"
)

// Budget is a number of bytes that any goroutine may draw on.
type Budget struct {
	Limit int64
	Used  atomic.Int64
}

// Take never refuses the only holder, so that there is room for the largest pictures too.
func (b *Budget) Take(size int64) bool {
	if used := b.Used.Add(size); used > b.Limit && used > size {
		b.Give(size)
		return false
	}
	return true
}

// Give returns what was taken.
func (b *Budget) Give(size int64) { b.Used.Add(-size) }

// Room is for pictures, by where their pixels lie.
type Room struct{ Host, Device Budget }

// Held is a share of a picture, charged to a Room.
type Held struct {
	*vision.Picture
	budget *Budget
	size   int64
}

// Hold borrows the picture. It returns nil if there is none, or no room.
func (r *Room) Hold(picture *vision.Picture) *Held {
	if picture == nil {
		return nil
	}
	from, size := &r.Host, picture.Pixels.Shape[0]
	if picture.Pixels.Device() != nil {
		from = &r.Device
	}
	if !from.Take(size) {
		return nil
	}
	return &Held{Picture: picture.Share(), budget: from, size: size}
}

// Release does nothing to nil.
func (h *Held) Release() {
	if h != nil {
		h.Picture.Release()
		h.budget.Give(h.size)
	}
}
