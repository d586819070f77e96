package tensor

import (
	"errors"
	"testing"
)

type smallAllocator struct{ goHeap }

func (a smallAllocator) Allocate(size int) ([]byte, error) {
	if size > 1024 {
		return nil, errors.New("full")
	}
	return a.goHeap.Allocate(size)
}

func TestPinnedBytes(t *testing.T) {
	totalBefore, usedBefore := PinnedBytes()
	expect := func(wantTotal, wantUsed int) {
		t.Helper()
		if total, used := PinnedBytes(); total-totalBefore != wantTotal || used-usedBefore != wantUsed {
			t.Errorf("%d bytes with %d used, want %d with %d", total-totalBefore, used-usedBefore, wantTotal, wantUsed)
		}
	}
	pool := NewPool(smallAllocator{})
	small, _ := pool.Get(1)
	large, _ := pool.Get(1024)
	onHeap, _ := NewPool(nil).Get(1024)
	defer onHeap.Release()
	if _, err := pool.Get(2048); err == nil {
		t.Error("the allocator's error was lost")
	}
	expect(1280, 1280)
	large.Release()
	expect(1280, 256)
	small.Release()
	pool.Close()
	expect(0, 0)
}
