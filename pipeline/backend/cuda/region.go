package cuda

import (
	"time"

	gpu "gantry/pipeline/internal/native/cuda"
)

const (
	partAlignment = 256 // bytes
	shrinkAfter   = time.Minute
)

// region is device memory that grows to the most that it has been asked for, and shrinks when most of it has long been idle.
type region struct {
	device  *gpu.Device
	address gpu.Address
	size    int
	needed  time.Time // when a quarter or more of it last was
}

// part asks for bytes of a region, and says where to note their address.
type part struct {
	address *gpu.Address
	bytes   int
}

// divide lays the parts out one after another. Resizing moves the region and loses its contents.
func (r *region) divide(parts ...part) error {
	total := 0
	for _, p := range parts {
		total += roundUp(p.bytes, partAlignment)
	}
	if total >= r.size/4 {
		r.needed = time.Now()
	}
	if total > r.size || time.Since(r.needed) > shrinkAfter {
		r.free()
		address, err := r.device.Allocate(total)
		if err != nil {
			return err
		}
		r.address, r.size = address, total
	}
	next := r.address
	for _, p := range parts {
		*p.address, next = next, next.Plus(roundUp(p.bytes, partAlignment))
	}
	return nil
}

func (r *region) free() {
	r.device.Free(r.address)
	r.address, r.size = 0, 0
}
