package checkpoint

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

func refuseAll(class Class) error { return fmt.Errorf("refused %s", class) }

// zipOf compresses pairs of name and content.
func zipOf(t testing.TB, pairs ...string) []byte {
	t.Helper()
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for pair := range slices.Chunk(pairs, 2) {
		w, err := archive.Create(pair[0])
		if err == nil {
			_, err = w.Write([]byte(pair[1]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func open(data []byte) (*File, error) {
	return read(bytes.NewReader(data), int64(len(data)), refuseAll)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// declaring returns an archive whose one entry claims a size and checksum.
func declaring(t *testing.T, size uint64, checksum uint32) []byte {
	t.Helper()
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	w, err := archive.CreateRaw(&zip.FileHeader{Name: "a/data.pkl", CompressedSize64: 2, UncompressedSize64: size, CRC32: checksum})
	if err == nil {
		_, err = w.Write([]byte("N."))
	}
	if err != nil || archive.Close() != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestOtherFilesAreNamedForWhatTheyAre(t *testing.T) {
	whole := zipOf(t, "a/data.pkl", "N.")
	for want, data := range map[string][]byte{
		"empty":              nil,
		"git lfs pull":       []byte("\ufeffversion https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\n"),
		"web page":           []byte("\n<!DOCTYPE html>"),
		"before 1.6":         []byte("\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."),
		"ONNX":               []byte("\x08\x08\x12\x07pytorch"),
		"is a zip archive":   []byte("\xff\xd8\xff\xe0"),
		"archive is cut off": whole[:len(whole)-10],
		"unpack it first":    zipOf(t, "weights/best.pt", string(whole)),
		"TorchScript":        zipOf(t, "a/data.pkl", "N.", "a/constants.pkl", ")."),
		"big-endian":         zipOf(t, "a/data.pkl", "N.", "a/byteorder", "big"),
		"zip bomb":           declaring(t, 1<<30, 1),
		"checksum":           declaring(t, 2, 1),
		"is damaged":         declaring(t, 1, 1),
	} {
		_, err := open(data)
		wantError(t, err, want)
	}
}

func TestAnArchiveThatWasZippedAgainIsRead(t *testing.T) {
	for _, data := range [][]byte{
		zipOf(t, "data.pkl", "K\x07."),
		zipOf(t, `best\data.pkl`, "K\x07.", `best\byteorder`, "little\n"),
		zipOf(t, "best/", "", "__MACOSX/best/._data.pkl", "", "best/data.pkl", "K\x07."),
	} {
		if f, err := open(data); err != nil || f.Root != int64(7) {
			t.Errorf("got %v, %v", f, err)
		}
	}
}

func TestPicklesAreHeldToTheAllowListAndLimits(t *testing.T) {
	for pickle, want := range map[string]string{
		"cfractions\nFraction\n)R.":                      "refused fractions.Fraction",
		"\x8c\x09fractions\x8c\x08Fraction\x93.":         "refused fractions.Fraction",
		"c__builtin__\ncomplex\n.":                       "refused builtins.complex",
		"cdill._dill\n_load_type\n\x8c\x07complex\x85R.": "refused builtins.complex",
		"(ifractions\nFraction\n.":                       "instruction 0x69",
		"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f.":          "damaged",
		"h\x05.":                                         "damaged",
		"N)R.":                                           "damaged",
		"(NN000t.":                                       "damaged",
		"}(Nu.":                                          "damaged",
		"N":                                              "damaged",
		strings.Repeat("\x88", maxSteps) + "N.":          "more than 1000000 instructions",
	} {
		_, err := unpickle([]byte(pickle), refuseAll)
		wantError(t, err, want)
	}
}

func TestNumbersOfEveryWidth(t *testing.T) {
	for pickle, want := range map[string]float64{
		"K\xff.": 255, "M\x00\x80.": 32768, "J\xfe\xff\xff\xff.": -2, "\x8a\x00.": 0, "\x8a\x02\x00\xff.": -256,
		"\x8a\x09\x00\x00\x00\x00\x00\x00\x00\x00\x01.": 1 << 64, "G\x3f\xf8\x00\x00\x00\x00\x00\x00.": 1.5,
		"cnumpy.core.multiarray\nscalar\ncnumpy\ndtype\nU\x02u1\x85RC\x01\xff\x86R.":              255,
		"cnumpy._core.multiarray\nscalar\ncnumpy\ndtype\nU\x02f4\x85RC\x04\x00\x00\xc0\x3f\x86R.": 1.5,
	} {
		value, err := unpickle([]byte(pickle), refuseAll)
		if got, ok := Float(value); err != nil || !ok || got != want {
			t.Errorf("%q: got %v (%v), want %v", pickle, got, err, want)
		}
	}
}

// tensorPickle is a view of storage "0".
func tensorPickle(storage string, offset int32, shape, strides []int32) string {
	integers := func(numbers ...int32) (data []byte) {
		for _, number := range numbers {
			data = binary.LittleEndian.AppendUint32(append(data, 'J'), uint32(number))
		}
		return data
	}
	return fmt.Sprintf("ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\n%s\nU\x010tQ%s(%st(%sttR.",
		storage, integers(offset), integers(shape...), integers(strides...))
}

// counting is a storage of the floats 0 to 5.
func counting() string {
	var data []byte
	for i := range 6 {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(i)))
	}
	return string(data)
}

func TestTensorViews(t *testing.T) {
	for _, test := range []struct {
		storage        string
		offset         int32
		shape, strides []int32
		want           []float32
		fault          string
	}{
		{"FloatStorage", 0, []int32{3, 2}, []int32{1, 3}, []float32{0, 3, 1, 4, 2, 5}, ""},
		{"FloatStorage", 1, []int32{2, 2}, []int32{0, 4}, []float32{1, 5, 1, 5}, ""},
		{"FloatStorage", 5, nil, nil, []float32{5}, ""},
		{"BFloat16Storage", 3, []int32{2}, []int32{2}, []float32{1, 2}, ""},
		{"FloatStorage", 1, []int32{6}, []int32{1}, nil, "reaches outside"},
		{"FloatStorage", 0, []int32{2}, []int32{-1}, nil, "reaches outside"},
		{"FloatStorage", -1, []int32{2}, []int32{1}, nil, "reaches outside"},
		{"FloatStorage", 0, []int32{1 << 14, 1 << 14}, []int32{0, 0}, nil, "more than the file holds"},
		{"FloatStorage", 0, []int32{2}, nil, nil, "not a tensor"},
		{"LongStorage", 0, []int32{2}, []int32{1}, nil, "torch.LongStorage"},
	} {
		f, err := open(zipOf(t, "a/data.pkl", tensorPickle(test.storage, test.offset, test.shape, test.strides), "a/data/0", counting()))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := f.Tensor(f.Root); test.fault != "" {
			wantError(t, err, test.fault)
		} else if err != nil || !slices.Equal(got.Values, test.want) {
			t.Errorf("%+v: got %v, %v", test, got, err)
		}
	}
}

func FuzzPickle(f *testing.F) {
	f.Add([]byte(tensorPickle("FloatStorage", 0, []int32{3, 2}, []int32{1, 3})))
	f.Add([]byte("\x80\x02}q\x00(K\x01]q\x01(h\x00h\x01eK\x02cargparse\nNamespace\n)\x81h\x00bu."))
	f.Fuzz(func(t *testing.T, pickle []byte) {
		root, err := unpickle(pickle, refuseAll)
		if err != nil {
			return
		}
		file := File{storages: map[string][]byte{"0": []byte(counting())}, room: 1000}
		for _, value := range append(Items(root), root) {
			if got, err := file.Tensor(value); err == nil && len(got.Values) > 1000 {
				t.Fatalf("a tensor of %d values got past the limit", len(got.Values))
			}
		}
	})
}
