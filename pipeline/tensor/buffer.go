package tensor

import "sync/atomic"

// Buffer is reference-counted memory. Whoever gets one from a Pool, or calls Retain, calls Release once.
type Buffer struct {
	block  []byte // the whole allocation
	size   int
	refs   atomic.Int32
	pool   *Pool     // nil for wrapped Go memory
	device *onDevice // nil for host memory
	free   func()    // set for memory that the pool has adopted
}

// Wrap makes a Buffer of Go memory without copying it. The caller must not change data afterwards.
func Wrap(data []byte) *Buffer {
	b := &Buffer{block: data, size: len(data)}
	b.refs.Store(1)
	return b
}

// Bytes is the buffer's memory, valid until the last Release.
func (b *Buffer) Bytes() []byte { return b.block[:b.size:b.size] }

// Retain adds a reference and returns b.
func (b *Buffer) Retain() *Buffer {
	if b.refs.Add(1) <= 1 {
		panic("tensor: buffer retained after its last release")
	}
	return b
}

// Release drops a reference. The last one returns the memory to its pool.
func (b *Buffer) Release() {
	switch refs := b.refs.Add(-1); {
	case refs < 0:
		panic("tensor: buffer released twice")
	case refs == 0 && b.free != nil:
		b.free()
		b.pool.count(-1, 0)
	case refs == 0 && b.pool != nil:
		b.pool.put(b.block)
	case refs == 0 && b.device != nil:
		b.device.memory.Release()
	}
}
