package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"
)

// The layout of bbolt's file, version 2.
const (
	pageSize                           = 4096
	pageHeaderSize, bucketHeaderSize   = 16, 16
	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
	longFreelist                       = 0xFFFF
	boltVersion                        = 2
	maxDepth                           = 64
)

var native = binary.NativeEndian

// pageWalk checks a file's structure before bbolt sees it. bbolt trusts its pages: it follows a loop until memory runs
// out, hands out used pages from a wrong freelist, and silently goes back one commit if the newer meta page is bad.
// Its own Check reads the mapped file on another goroutine, where a fault ends the process.
type pageWalk struct {
	file    *os.File
	claimed []bool
}

// checkPages must run under guard: an offset that points outside its page is a panic.
func checkPages(file *os.File) error {
	meta, err := newerMeta(file)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	root, freelist, pages := native.Uint64(meta[16:]), native.Uint64(meta[32:]), native.Uint64(meta[40:])
	if pages > uint64(info.Size())/pageSize {
		return fmt.Errorf("%w: cut short at %d bytes of %d", ErrDamaged, info.Size(), pages*pageSize)
	}
	walk := pageWalk{file: file, claimed: make([]bool, pages)}
	if err := walk.tree(root, &keyOrder{}, 0); err != nil {
		return err
	}
	return walk.freelist(freelist)
}

func newerMeta(file *os.File) (newer []byte, err error) {
	for id := range int64(2) {
		meta := make([]byte, 64)
		if _, err := file.ReadAt(meta, id*pageSize+pageHeaderSize); err != nil {
			return nil, fmt.Errorf("%w: meta page %d: %w", ErrDamaged, id, err)
		}
		sum := fnv.New64a()
		sum.Write(meta[:56])
		switch {
		case sum.Sum64() != native.Uint64(meta[56:]):
			return nil, fmt.Errorf("%w: meta page %d fails its checksum", ErrDamaged, id)
		case native.Uint32(meta[4:]) > boltVersion:
			return nil, fmt.Errorf("%w: it has bbolt's layout %d, and this gantry reads %d", ErrNewer, native.Uint32(meta[4:]), boltVersion)
		case newer == nil || native.Uint64(meta[48:]) > native.Uint64(newer[48:]):
			newer = meta
		}
	}
	return newer, nil
}

func (w *pageWalk) claim(id uint64) error {
	if id < 2 || id >= uint64(len(w.claimed)) || w.claimed[id] {
		return fmt.Errorf("%w: page %d is out of range or used twice", ErrDamaged, id)
	}
	w.claimed[id] = true
	return nil
}

// read claims and returns a page with its overflow.
func (w *pageWalk) read(id uint64) (page []byte, err error) {
	for i, overflow := uint64(0), uint64(0); i <= overflow; i++ {
		if err := w.claim(id + i); err != nil {
			return nil, err
		}
		page = append(page, make([]byte, pageSize)...)
		if _, err := w.file.ReadAt(page[i*pageSize:], int64(id+i)*pageSize); err != nil {
			return nil, fmt.Errorf("%w: page %d: %w", ErrDamaged, id+i, err)
		}
		if native.Uint64(page) != id {
			return nil, fmt.Errorf("%w: page %d has been overwritten", ErrDamaged, id)
		}
		overflow = uint64(native.Uint32(page[12:]))
	}
	return page, nil
}

// keyOrder follows one bucket's keys. Only a branch's key may be repeated, by the first key below it.
type keyOrder struct {
	last     []byte
	inBranch bool
}

func (o *keyOrder) next(key []byte, inBranch bool) bool {
	order := bytes.Compare(key, o.last)
	rises := order > 0 || order == 0 && o.inBranch
	o.last, o.inBranch = key, inBranch
	return rises
}

func (w *pageWalk) tree(id uint64, order *keyOrder, depth int) error {
	page, err := w.read(id)
	if err != nil {
		return err
	}
	return w.node(page, order, depth)
}

func (w *pageWalk) node(page []byte, order *keyOrder, depth int) (err error) {
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if depth > maxDepth || kind != leafPage && (kind != branchPage || count == 0) {
		return fmt.Errorf("%w: page %d is not part of a tree", ErrDamaged, native.Uint64(page))
	}
	for i := 0; i < count && err == nil; i++ {
		element := page[pageHeaderSize+i*elementSize:]
		field := func(n int) int { return int(native.Uint32(element[4*n:])) }
		switch {
		case kind == branchPage && order.next(cut(element, field(0), field(1)), true):
			err = w.tree(native.Uint64(element[8:]), order, depth+1)
		case kind == leafPage && order.next(cut(element, field(1), field(2)), false):
			if value := cut(element, field(1)+field(2), field(3)); field(0)&bucketElement != 0 {
				err = w.bucket(value, depth+1)
			}
		default:
			err = fmt.Errorf("%w: page %d has keys out of order", ErrDamaged, native.Uint64(page))
		}
	}
	return err
}

// cut panics for a range past the end of data, even within its capacity.
func cut(data []byte, start, length int) []byte {
	return data[:len(data):len(data)][start : start+length]
}

func (w *pageWalk) bucket(value []byte, depth int) error {
	if root := native.Uint64(value); root != 0 {
		return w.tree(root, &keyOrder{}, depth)
	}
	return w.node(value[bucketHeaderSize:], &keyOrder{}, depth)
}

func (w *pageWalk) freelist(id uint64) error {
	page, err := w.read(id)
	if err != nil {
		return err
	}
	if native.Uint16(page[8:]) != freelistPage {
		return fmt.Errorf("%w: page %d is no freelist", ErrDamaged, id)
	}
	count, ids := uint64(native.Uint16(page[10:])), page[pageHeaderSize:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[8:]
	}
	for i := uint64(0); i < count && err == nil; i++ {
		err = w.claim(native.Uint64(ids[8*i:]))
	}
	return err
}
