// Package spool is the store's file: a log of events and a set of named values, which change together or not at all.
// Whatever the file holds, now or later, the worst outcome is ErrDamaged.
package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	bolt "go.etcd.io/bbolt"
)

// format rises when an older gantry could no longer use the file. Every later one keeps formatKey's place and seal.
const format = 1

var (
	metaBucket, eventsBucket, valuesBucket = []byte("meta"), []byte("events"), []byte("values")
	formatKey, talliesKey                  = []byte("format"), []byte("tallies")
)

// ErrDamaged and ErrNewer mark a file that cannot be used. After any other error, a later call may succeed.
var (
	ErrDamaged = errors.New("damaged")
	ErrNewer   = errors.New("written by a newer gantry")
)

// Change is one write. Making it twice is the same as making it once.
type Change struct {
	// DropThrough removes the entries up to that position.
	DropThrough uint64
	Append      []Entry
	Values      map[string][]byte
}

// File is an open store. It is for one goroutine at a time.
type File struct {
	path     string
	maxBytes int64
	handle   *handle
	used     int64
}

// Open checks the whole file and returns its values. It writes nothing, and so works on a read-only disk.
func Open(path string, maxBytes int64) (*File, map[string][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if _, err := guard(func() error { return checkPages(file) }); err != nil {
		return nil, nil, err
	}
	f := &File{path: path, maxBytes: maxBytes}
	if f.handle, err = openHandle(path, maxBytes, true); err != nil {
		return nil, nil, err
	}
	values := map[string][]byte{}
	if err := f.handle.view(func(tx *bolt.Tx) error { return f.load(tx, values) }); err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, values, nil
}

func (f *File) load(tx *bolt.Tx, values map[string][]byte) error {
	meta := tx.Bucket(metaBucket)
	found, err := unseal(formatKey, meta.Get(formatKey))
	if err != nil {
		return err
	}
	if string(found) != strconv.Itoa(format) {
		return fmt.Errorf("%w: it has format %s, and this gantry reads %d", ErrNewer, found, format)
	}
	want, err := decodeTallies(meta.Get(talliesKey))
	if err != nil {
		return err
	}
	var got tallies
	err = errors.Join(
		checkRecords(tx.Bucket(eventsBucket), &got.Events, func(_, _ []byte) {}),
		checkRecords(tx.Bucket(valuesBucket), &got.Values, func(key, data []byte) { values[string(key)] = bytes.Clone(data) }))
	if err == nil && got != want {
		return fmt.Errorf("%w: records are missing", ErrDamaged)
	}
	f.used = got.Events.Bytes
	return err
}

func checkRecords(bucket *bolt.Bucket, sum *tally, visit func(key, data []byte)) error {
	return bucket.ForEach(func(key, sealed []byte) error {
		data, err := unseal(key, sealed)
		if err == nil {
			sum.add(1, key, sealed)
			visit(key, data)
		}
		return err
	})
}

// Create makes a file that holds the change. It appears under its name only when whole, so an empty file there is damage.
func Create(path string, maxBytes int64, change Change) (*File, error) {
	f := &File{path: path, maxBytes: maxBytes}
	err := f.replace(func(db *bolt.DB) error {
		return db.Update(func(tx *bolt.Tx) error {
			for _, name := range [][]byte{metaBucket, eventsBucket, valuesBucket} {
				if _, err := tx.CreateBucket(name); err != nil {
					return err
				}
			}
			if err := tx.Bucket(metaBucket).Put(formatKey, seal(formatKey, []byte(strconv.Itoa(format)))); err != nil {
				return err
			}
			var err error
			f.used, err = apply(tx, tallies{}, change)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Commit returns once the change is on disk.
func (f *File) Commit(change Change) error {
	if err := f.makeWritable(); err != nil {
		return err
	}
	var used int64
	err := f.handle.update(func(tx *bolt.Tx) error {
		sums, err := decodeTallies(tx.Bucket(metaBucket).Get(talliesKey))
		if err == nil {
			used, err = apply(tx, sums, change)
		}
		return err
	})
	if err == nil {
		f.used = used
	}
	return err
}

func apply(tx *bolt.Tx, sums tallies, change Change) (used int64, err error) {
	events, values := tx.Bucket(eventsBucket), tx.Bucket(valuesBucket)
	events.FillPercent = 1 // keys only rise
	through, cursor := positionKey(change.DropThrough), events.Cursor()
	for key, sealed := cursor.First(); key != nil && bytes.Compare(key, through) <= 0; key, sealed = cursor.Seek(key) {
		sums.Events.add(-1, key, sealed)
		if err := cursor.Delete(); err != nil {
			return 0, err
		}
	}
	for _, entry := range change.Append {
		if err := put(events, &sums.Events, positionKey(entry.Position), entry.encode()); err != nil {
			return 0, err
		}
	}
	for key, data := range change.Values {
		if err := put(values, &sums.Values, []byte(key), data); err != nil {
			return 0, err
		}
	}
	return sums.Events.Bytes, tx.Bucket(metaBucket).Put(talliesKey, sums.encode())
}

func put(bucket *bolt.Bucket, sum *tally, key, data []byte) error {
	sealed := seal(key, data)
	sum.add(-1, key, bucket.Get(key))
	sum.add(1, key, sealed)
	return bucket.Put(key, sealed)
}

// Scan visits the entries after a position, in order, until visit returns false. Each Body is borrowed for the call.
func (f *File) Scan(after uint64, visit func(Entry) bool) error {
	return f.handle.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(eventsBucket).Cursor()
		for key, sealed := cursor.Seek(positionKey(after + 1)); key != nil; key, sealed = cursor.Next() {
			entry, err := decodeEntry(key, sealed)
			if err != nil || !visit(entry) {
				return err
			}
		}
		return nil
	})
}

// ScanBack is Scan for the entries before a position, from the last to the first.
func (f *File) ScanBack(before uint64, visit func(Entry) bool) error {
	return f.handle.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(eventsBucket).Cursor()
		first := cursor.Prev
		if found, _ := cursor.Seek(positionKey(before)); found == nil {
			first = cursor.Last
		}
		for key, sealed := first(); key != nil; key, sealed = cursor.Prev() {
			entry, err := decodeEntry(key, sealed)
			if err != nil || !visit(entry) {
				return err
			}
		}
		return nil
	})
}

// Used is the sum of the entries' sizes.
func (f *File) Used() int64 { return f.used }

// Size is the file's length.
func (f *File) Size() int64 { return f.handle.info.Size() }

// Shrink gives the free pages back to the disk, which bbolt never does. It needs room for a second copy of what is used.
func (f *File) Shrink() error {
	const bytesPerCommit = 4 << 20
	return f.replace(func(db *bolt.DB) error {
		return f.handle.use(func() error { return bolt.Compact(db, f.handle.db, bytesPerCommit) })
	})
}

// SetMaxBytes fits the steps in which the file grows to another cap.
func (f *File) SetMaxBytes(maxBytes int64) {
	f.maxBytes, f.handle.db.AllocSize = maxBytes, growthStep(maxBytes)
}

// CopyTo writes the whole file, which is consistent between any two commits.
func (f *File) CopyTo(w io.Writer) error {
	if err := f.handle.inPlace(); err != nil {
		return err
	}
	_, err := io.CopyN(w, io.NewSectionReader(f.handle.file, 0, f.Size()), f.Size())
	return err
}

// Close writes nothing.
func (f *File) Close() { f.handle.close() }
