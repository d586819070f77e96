package tensor

import (
	"fmt"
	"math/bits"
	"sync"
)

const (
	smallestBlock = 256
	maxIdleBytes  = 512 << 20 // beyond this, released blocks go back to the allocator
)

// Allocator supplies a Pool with memory that the host can address, such as a GPU driver's pinned memory.
type Allocator interface {
	Allocate(size int) ([]byte, error)
	Free(block []byte)
}

type goHeap struct{}

func (goHeap) Allocate(size int) ([]byte, error) { return make([]byte, size), nil }
func (goHeap) Free([]byte)                       {}

// Pool recycles buffers by size. It is safe for concurrent use.
type Pool struct {
	allocator Allocator

	mu          sync.Mutex
	idle        map[int][][]byte // by block size
	idleBytes   int
	usedBytes   int // of the blocks handed out
	outstanding int
	closed      bool
}

// NewPool returns a pool over the allocator, or over the Go heap if that is nil.
func NewPool(allocator Allocator) *Pool {
	p := &Pool{allocator: goHeap{}, idle: map[int][][]byte{}}
	if allocator != nil {
		p.allocator = allocator
		pinnedPools.Store(p, nil)
	}
	return p
}

// Get returns a buffer of size bytes, which still holds whatever its last user wrote.
func (p *Pool) Get(size int) (*Buffer, error) {
	if size < 0 || size > maxBytes {
		return nil, fmt.Errorf("buffer of %d bytes is outside 0 to %d", size, maxBytes)
	}
	block := p.take(blockSize(size))
	if block == nil {
		var err error
		if block, err = p.allocator.Allocate(blockSize(size)); err != nil {
			p.count(-1, -blockSize(size))
			return nil, fmt.Errorf("allocate %d bytes: %w", size, err)
		}
	}
	b := &Buffer{block: block, size: size, pool: p}
	b.refs.Store(1)
	return b, nil
}

// Adopt makes a buffer of a library's own memory, without copying it. The last Release calls free.
func (p *Pool) Adopt(data []byte, free func()) *Buffer {
	p.count(1, 0)
	b := Wrap(data)
	b.pool, b.free = p, free
	return b
}

func (p *Pool) count(buffers, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outstanding += buffers
	p.usedBytes += bytes
}

// Outstanding counts the buffers that have been handed out and not released.
func (p *Pool) Outstanding() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outstanding
}

// Close frees the idle memory. Outstanding buffers stay valid, and are freed as they are released.
func (p *Pool) Close() {
	pinnedPools.Delete(p)
	p.mu.Lock()
	idle := p.idle
	p.idle, p.idleBytes, p.closed = nil, 0, true
	p.mu.Unlock()
	for _, blocks := range idle {
		for _, block := range blocks {
			p.allocator.Free(block)
		}
	}
}

// take counts one buffer out, and returns an idle block for it if there is one.
func (p *Pool) take(size int) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outstanding++
	p.usedBytes += size
	blocks := p.idle[size]
	if len(blocks) == 0 {
		return nil
	}
	last := len(blocks) - 1
	block := blocks[last]
	blocks[last] = nil
	p.idle[size] = blocks[:last]
	p.idleBytes -= size
	return block
}

func (p *Pool) put(block []byte) {
	for _, surplus := range p.keep(block) {
		p.allocator.Free(surplus)
	}
}

// keep stores block and returns those to free. When full it evicts other sizes first,
// so that a burst of odd pictures cannot shut the cameras' size out for good.
func (p *Pool) keep(block []byte) (surplus [][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outstanding--
	p.usedBytes -= len(block)
	if p.closed || len(block) > maxIdleBytes {
		return [][]byte{block}
	}
	for size, blocks := range p.idle {
		if p.idleBytes+len(block) <= maxIdleBytes {
			break
		}
		if size != len(block) {
			surplus = append(surplus, blocks...)
			p.idleBytes -= size * len(blocks)
			delete(p.idle, size)
		}
	}
	if p.idleBytes+len(block) > maxIdleBytes {
		return append(surplus, block)
	}
	p.idle[len(block)] = append(p.idle[len(block)], block)
	p.idleBytes += len(block)
	return surplus
}

// blockSize rounds up to one of four sizes per power of two, which wastes under a quarter.
func blockSize(size int) int {
	if size <= smallestBlock {
		return smallestBlock
	}
	step := 1 << (bits.Len(uint(size-1)) - 3)
	return (size + step - 1) / step * step
}
