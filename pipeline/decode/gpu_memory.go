package decode

import (
	"errors"
	"sync"

	"gantry/pipeline/internal/native/cuda"
)

const (
	blockStep = 256 << 10
	// Pictures waiting for the network may take this share of the card's memory, up to the limit.
	memoryShare, memoryLimit = 16, 2 << 30
)

var errNoRoom = errors.New("decoded pictures fill their share of the GPU's memory")

// cardMemory recycles the device memory of decoded pictures, as freeing any stalls the whole card.
type cardMemory struct {
	device *cuda.Device

	mu     sync.Mutex
	idle   map[int][]cuda.Address // by size; nil once closed
	held   int                    // bytes, idle or not
	budget int
}

func newCardMemory(device *cuda.Device) *cardMemory {
	m := &cardMemory{device: device, idle: map[int][]cuda.Address{}}
	_ = device.Do(func() error { // a card that does not answer gets no budget
		_, total, err := device.Memory()
		m.budget = min(total/memoryShare, memoryLimit)
		return err
	})
	return m
}

// block is a tensor.DeviceMemory.
type block struct {
	owner   *cardMemory
	address cuda.Address
	size    int
}

// get must be called inside the device's Do.
func (m *cardMemory) get(size int) (*block, error) {
	b := &block{owner: m, size: (size + blockStep - 1) / blockStep * blockStep}
	m.mu.Lock()
	defer m.mu.Unlock()
	if idle := m.idle[b.size]; len(idle) > 0 {
		b.address, m.idle[b.size] = idle[len(idle)-1], idle[:len(idle)-1]
		return b, nil
	}
	if m.held+b.size > m.budget {
		m.freeIdle()
	}
	if m.held+b.size > m.budget {
		return nil, errNoRoom
	}
	var err error
	if b.address, err = m.device.Allocate(b.size); err != nil {
		return nil, err
	}
	m.held += b.size
	return b, nil
}

func (m *cardMemory) freeIdle() {
	for size, addresses := range m.idle {
		for _, address := range addresses {
			m.device.Free(address)
			m.held -= size
		}
	}
	clear(m.idle)
}

func (m *cardMemory) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.device.Do(func() error { m.freeIdle(); return nil }) // a lost context has nothing left to free
	m.idle = nil
}

func (b *block) Location() (int, uintptr) { return b.owner.device.Ordinal, uintptr(b.address) }

func (b *block) Download(to []byte) error { return b.owner.device.Download(to, b.address) }

func (b *block) Release() {
	m := b.owner
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.idle != nil {
		m.idle[b.size] = append(m.idle[b.size], b.address)
		return
	}
	m.held -= b.size
	_ = m.device.Do(func() error { m.device.Free(b.address); return nil })
}

func (b *block) DownloadRows(to []byte, offset, pitch, width, rows int) error {
	return b.owner.device.DownloadRows(to, b.address.Plus(offset), pitch, width, rows)
}
