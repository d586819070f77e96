package checkpoint

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func seedArchives(t testing.TB) [][]byte {
	view := tensorPickle("FloatStorage", 0, []int32{3, 2}, []int32{1, 3})
	return [][]byte{
		zipOf(t, "a/data.pkl", view, "a/data/0", counting(), "a/byteorder", "little"),
		zipOf(t, `a\data.pkl`, tensorPickle("HalfStorage", 1, []int32{2}, []int32{2}), `a\data\0`, counting()),
		zipOf(t, "data.pkl", "\x80\x02}q\x00(K\x01]q\x01(h\x00h\x01eK\x02cargparse\nNamespace\n)\x81h\x00bu."),
	}
}

// readWhole reports whether the data opens, and reads every value at its top.
func readWhole(t *testing.T, data []byte) bool {
	file, err := open(data)
	if err != nil {
		return false
	}
	for _, value := range append(Items(file.Root), file.Root) {
		Float(value)
		Ints(value)
		Text(value)
		got, err := file.Tensor(value)
		if err != nil {
			continue
		}
		count := 1
		for _, size := range got.Shape {
			count *= int(size)
		}
		if count != len(got.Values) {
			t.Fatalf("%q gives %d values for the shape %v", data, len(got.Values), got.Shape)
		}
	}
	return true
}

func FuzzArchive(f *testing.F) {
	for _, seed := range seedArchives(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) { readWhole(t, data) })
}

// Pickles are spoilt before they are zipped, as the checksum would stop them at the archive.
func TestSeededDamageIsReadOrRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	spoil := func(data []byte) []byte {
		data = bytes.Clone(data)
		for range 1 + random.IntN(3) {
			data[random.IntN(len(data))] = byte(random.Uint32())
		}
		return data
	}
	seeds, pickle := seedArchives(t), []byte(tensorPickle("FloatStorage", 0, []int32{3, 2}, []int32{1, 3}))
	archives, pickles := map[bool]int{}, map[bool]int{}
	for i := range 2000 {
		archives[readWhole(t, spoil(seeds[i%len(seeds)]))]++
	}
	for range 200 {
		pickles[readWhole(t, zipOf(t, "a/data.pkl", string(spoil(pickle)), "a/data/0", counting()))]++
	}
	if len(archives) != 2 || len(pickles) != 2 {
		t.Errorf("want some read and some refused; archives %v, pickles %v", archives, pickles)
	}
}
