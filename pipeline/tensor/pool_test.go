package tensor

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
)

// ledger is an Allocator that counts the bytes it has lent. Its blocks share one array, so huge ones cost nothing.
type ledger struct {
	memory            []byte
	lent, allocations int
	err               error
}

func (l *ledger) Allocate(size int) ([]byte, error) {
	if l.err != nil {
		return nil, l.err
	}
	if len(l.memory) < size {
		l.memory = make([]byte, size)
	}
	l.lent, l.allocations = l.lent+size, l.allocations+1
	return l.memory[:size], nil
}

func (l *ledger) Free(block []byte) { l.lent -= len(block) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func expectPanic(t *testing.T, want string, misuse func()) {
	t.Helper()
	defer func() {
		if cause := recover(); !strings.Contains(fmt.Sprint(cause), want) {
			t.Errorf("got panic %v, want %q", cause, want)
		}
	}()
	misuse()
}

func TestBlocksHoldTheirSizeAndWasteLittle(t *testing.T) {
	for around := 1; around < maxBytes; around += 1 + around/16 {
		for _, size := range []int{around - 1, blockSize(around), blockSize(around) + 1} {
			if block := blockSize(size); block < size || block > max(smallestBlock, size+size/4) || blockSize(block) != block {
				t.Fatalf("%d bytes get a block of %d", size, block)
			}
		}
	}
}

func TestTheLastReleaseRecycles(t *testing.T) {
	memory := &ledger{}
	pool := NewPool(memory)
	first := must(pool.Get(1000))
	if got := first.Bytes(); len(got) != 1000 || cap(got) != 1000 {
		t.Errorf("length %d, capacity %d", len(got), cap(got))
	}
	first.Retain().Release()
	second := must(pool.Get(1000))
	first.Release()
	third := must(pool.Get(990))
	if memory.allocations != 2 || pool.Outstanding() != 2 {
		t.Errorf("%d allocations and %d outstanding, want 2 of each", memory.allocations, pool.Outstanding())
	}
	second.Release()
	pool.Close()
	if memory.lent != blockSize(990) {
		t.Errorf("after Close %d bytes are lent, want only the outstanding buffer's", memory.lent)
	}
	if third.Release(); memory.lent != 0 || pool.Outstanding() != 0 {
		t.Errorf("%d bytes lent, %d buffers outstanding", memory.lent, pool.Outstanding())
	}
	expectPanic(t, "released twice", third.Release)
	expectPanic(t, "after its last release", func() { second.Retain() })
}

func TestAFailedGetHoldsNothing(t *testing.T) {
	pool := NewPool(&ledger{err: errors.New("no pinned memory")})
	for size, want := range map[int]string{-1: "outside 0 to", maxBytes + 1: "outside 0 to", 5: "allocate 5 bytes: no pinned memory"} {
		_, err := pool.Get(size)
		expectError(t, err, want)
	}
	if pool.Outstanding() != 0 {
		t.Errorf("%d buffers outstanding", pool.Outstanding())
	}
}

func TestIdleMemoryIsBoundedAndGoesToTheSizeInUse(t *testing.T) {
	memory := &ledger{}
	pool := NewPool(memory)
	cycle := func(count, size int) {
		var buffers []*Buffer
		for range count {
			buffers = append(buffers, must(pool.Get(size)))
		}
		for _, buffer := range buffers {
			buffer.Release()
		}
	}
	if cycle(100, maxIdleBytes/64); memory.lent != maxIdleBytes {
		t.Errorf("%d bytes are kept, want %d", memory.lent, maxIdleBytes)
	}
	cycle(3, 1024)
	cycle(3, 1024)
	if memory.lent != 3*1024 || memory.allocations != 103 {
		t.Errorf("%d bytes are kept after %d allocations", memory.lent, memory.allocations)
	}
}

func TestNoTwoHoldersGetOneBlock(t *testing.T) {
	pool := NewPool(nil)
	var holders sync.WaitGroup
	for holder := range byte(8) {
		holders.Go(func() {
			for range 500 {
				a, b := must(pool.Get(1)), must(pool.Get(1))
				a.Bytes()[0], b.Bytes()[0] = holder, ^holder
				if a.Bytes()[0] != holder || b.Bytes()[0] != ^holder {
					t.Error("a buffer changed under its holder")
				}
				a.Release()
				b.Release()
			}
		})
	}
	holders.Wait()
	if pool.Outstanding() != 0 {
		t.Errorf("%d buffers outstanding", pool.Outstanding())
	}
}
