package tensor

import (
	"fmt"
	"sync"
)

// DeviceMemory is bytes on a GPU that are complete: no queued work still writes them.
type DeviceMemory interface {
	// Location is the card's ordinal, and the address on it.
	Location() (gpu int, address uintptr)
	Download(to []byte) error
	Release()
}

// onDevice is the part of a Buffer whose bytes start out on a GPU.
type onDevice struct {
	memory  DeviceMemory
	fetched sync.Once
	err     error
}

// OnDevice makes a UINT8 tensor of the memory, which it takes over.
func OnDevice(memory DeviceMemory, size int) *Tensor {
	b := &Buffer{size: size, device: &onDevice{memory: memory}}
	b.refs.Store(1)
	return &Tensor{Type: Uint8, Shape: []int64{int64(size)}, buffer: b}
}

// Device returns the memory of a tensor that is on a GPU, valid until Release, or else nil.
func (t *Tensor) Device() DeviceMemory {
	if t.buffer.device == nil {
		return nil
	}
	return t.buffer.device.memory
}

// Size is the tensor's length in bytes, wherever it is.
func (t *Tensor) Size() int {
	if t.buffer.device != nil {
		return t.buffer.size
	}
	return len(t.data)
}

// Fetch makes Bytes usable. For a tensor on a GPU it downloads a copy, once for all holders; for any other it is free.
func (t *Tensor) Fetch() error {
	b := t.buffer
	if b.device == nil {
		return nil
	}
	b.device.fetched.Do(func() {
		b.block = make([]byte, b.size)
		if err := b.device.memory.Download(b.block); err != nil {
			b.device.err = fmt.Errorf("fetch a tensor: %w", err)
		}
	})
	return b.device.err
}

// ReadRows copies rows of width bytes, the first at offset and each pitch after the last, end to end into to.
// From a GPU only those bytes come down.
func (t *Tensor) ReadRows(to []byte, offset, pitch, width, rows int) error {
	if min(width, rows) < 1 || offset < 0 || pitch < width || offset+(rows-1)*pitch+width > t.Size() || len(to) < width*rows {
		return fmt.Errorf("%d rows of %d bytes, %d apart from %d on, do not fit %d bytes or room for %d", rows, width, pitch, offset, t.Size(), len(to))
	}
	if memory, ok := t.Device().(rowReader); ok {
		return memory.DownloadRows(to, offset, pitch, width, rows)
	}
	if err := t.Fetch(); err != nil {
		return err
	}
	for row := range rows {
		copy(to[row*width:][:width], t.Bytes()[offset+row*pitch:])
	}
	return nil
}

// rowReader is DeviceMemory that can download a part of itself.
type rowReader interface {
	DownloadRows(to []byte, offset, pitch, width, rows int) error
}
