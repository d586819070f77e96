package spool

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

const testMaxBytes = 256 << 10

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entries(from, through uint64) (list []Entry) {
	for n := from; n <= through; n++ {
		list = append(list, Entry{Position: n, Epoch: "E", Camera: "dock", Seq: n, Body: bytes.Repeat([]byte{byte(n)}, 200)})
	}
	return list
}

// newStore has branch, leaf, overflow and free pages. It holds the entries from 21 to 80.
func newStore(t *testing.T) (path string, data []byte) {
	path = filepath.Join(t.TempDir(), "store.db")
	file, err := Create(path, testMaxBytes, Change{Append: entries(1, 60), Values: map[string][]byte{"long": make([]byte, 5000)}})
	must(t, err)
	must(t, file.Commit(Change{DropThrough: 20, Append: entries(61, 80), Values: map[string][]byte{"head": []byte("80")}}))
	file.Close()
	data, err = os.ReadFile(path)
	must(t, err)
	return path, data
}

// contents reads each entry by a search of its own, as readers do.
func contents(path string) (string, error) {
	file, values, err := Open(path, testMaxBytes)
	if err != nil {
		return "", err
	}
	defer file.Close()
	all := fmt.Appendf(nil, "%d %s %s", len(values), values["head"], values["long"])
	for after := range uint64(100) {
		err = errors.Join(err, file.Scan(after, func(e Entry) bool {
			all = append(fmt.Append(all, e.Position, e.Epoch, e.Camera, e.Seq), e.Body...)
			return false
		}))
	}
	return string(all), err
}

func TestAChangeMadeTwiceIsMadeOnce(t *testing.T) {
	path, _ := newStore(t)
	file, _, err := Open(path, testMaxBytes)
	must(t, err)
	for range 2 {
		must(t, file.Commit(Change{DropThrough: 70, Append: entries(81, 90), Values: map[string][]byte{"head": []byte("90")}}))
	}
	must(t, file.Shrink())
	file.Close()
	file, values, err := Open(path, testMaxBytes)
	must(t, err)
	defer file.Close()
	if want := 20 * entries(1, 1)[0].Size(); file.Used() != want || string(values["head"]) != "90" {
		t.Fatalf("holds %d bytes and head %s, want %d and 90", file.Used(), values["head"], want)
	}
}

// Any one wrong bit is either found at once, or changes nothing that is read.
func TestNoFlippedBitGoesUnnoticed(t *testing.T) {
	rounds, _ := strconv.Atoi(os.Getenv("GANTRY_TEST_ROUNDS"))
	rounds = max(rounds, 300)
	path, data := newStore(t)
	want, err := contents(path)
	must(t, err)
	raw, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer raw.Close()
	random, found := rand.New(rand.NewPCG(1, 2)), 0
	for range rounds {
		// A page's structure is at its start.
		at := random.IntN(len(data)/pageSize)*pageSize + random.IntN([]int{32, 160, pageSize}[random.IntN(3)])
		_, err := raw.WriteAt([]byte{data[at] ^ 1<<random.IntN(8)}, int64(at))
		must(t, err)
		if got, err := contents(path); errors.Is(err, ErrDamaged) {
			found++
		} else if err != nil || got != want {
			t.Fatalf("a flipped bit in byte %d of page %d changed what is read; error %v", at%pageSize, at/pageSize, err)
		}
		_, err = raw.WriteAt(data[at:at+1], int64(at))
		must(t, err)
	}
	if found < rounds/5 {
		t.Fatalf("only %d of %d flips hit anything", found, rounds)
	}
}

func TestDamageThatBoltWouldTrust(t *testing.T) {
	path, clean := newStore(t)
	raw, err := os.Open(path)
	must(t, err)
	defer raw.Close()
	meta, err := newerMeta(raw)
	must(t, err)
	for name, harm := range map[string]func(data []byte){
		"newer meta page lost": func(data []byte) { copy(data, bytes.Replace(data, meta, make([]byte, len(meta)), 1)) },
		"a used page is free":  func(data []byte) { copy(data[native.Uint64(meta[32:])*pageSize+pageHeaderSize:], meta[16:24]) },
		"branches in a loop": func(data []byte) {
			for ; len(data) >= pageSize; data = data[pageSize:] {
				if native.Uint16(data[8:]) == branchPage {
					copy(data[pageHeaderSize+8:], data[:8])
				}
			}
		},
	} {
		data := bytes.Clone(clean)
		harm(data)
		must(t, os.WriteFile(path, data, 0o600))
		if _, err := contents(path); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: error is %v", name, err)
		}
	}
}

func TestAWriteThatVanishesInUseIsDamage(t *testing.T) {
	path, before := newStore(t)
	file, _, err := Open(path, testMaxBytes)
	must(t, err)
	defer file.Close()
	must(t, file.Commit(Change{Append: entries(81, 81)}))
	raw, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer raw.Close()
	_, err = raw.Write(before)
	must(t, err)
	if err := file.Commit(Change{Append: entries(82, 82)}); !errors.Is(err, ErrDamaged) {
		t.Fatalf("error is %v", err)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	path, _ := newStore(t)
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		return errors.Join(tx.DeleteBucket(eventsBucket), tx.Bucket(metaBucket).Put(formatKey, seal(formatKey, []byte("2"))))
	}))
	must(t, db.Close())
	before, _ := os.ReadFile(path)
	if _, err = contents(path); !errors.Is(err, ErrNewer) || !strings.Contains(err.Error(), "has format 2, and this gantry reads 1") {
		t.Errorf("error is %v", err)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the file has changed")
	}
}
