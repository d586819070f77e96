package jpegscan_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"gantry/capture/internal/jpegscan"
	"gantry/capture/internal/testvideo"
	"gantry/internal/testenv"
)

func scan(source io.Reader) (pictures [][]byte, damaged int, end error) {
	for scanner := jpegscan.New(source); ; {
		switch picture, err := scanner.Next(); {
		case errors.Is(err, jpegscan.ErrDamaged):
			damaged++
		case err != nil:
			return pictures, damaged, err
		default:
			pictures = append(pictures, picture)
		}
	}
}

func TestPictureCutAtAnyByteCostsOnlyItself(t *testing.T) {
	plain, thumbnail, next := testvideo.JPEG(t, 1, 16), testvideo.JPEG(t, 2, 8), testvideo.JPEG(t, 3, 24)
	size := len(thumbnail) + 8
	whole := slices.Concat(plain[:2], []byte{0xFF, 0xE1, byte(size >> 8), byte(size)}, []byte("Exif\x00\x00"), thumbnail, plain[2:])
	for _, part := range []string{"\r\n--b\r\nContent-Type: image/jpeg\r\n\r\n", "--b\n\n"} {
		for cut := len(jpegscan.Start); cut < len(whole); cut++ {
			stream := slices.Concat(whole[:cut], []byte(part), next, []byte(part), whole)
			for _, source := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
				got, damaged, err := scan(source)
				if !slices.EqualFunc(got, [][]byte{next, whole}, bytes.Equal) || damaged != 1 || !errors.Is(err, io.EOF) {
					t.Fatalf("cut at %d of %d: %d pictures, %d damaged, %v", cut, len(whole), len(got), damaged, err)
				}
			}
		}
	}
}

func TestSearchIsBounded(t *testing.T) {
	endless := bytes.Repeat([]byte{1}, 2*jpegscan.MaxPicture+(1<<20))
	picture := testvideo.JPEG(t, 1, 16)
	got, damaged, err := scan(io.MultiReader(bytes.NewReader(picture[:len(picture)-2]), bytes.NewReader(endless), bytes.NewReader(endless)))
	if len(got) != 0 || damaged != 1 || !errors.Is(err, jpegscan.ErrNoPicture) {
		t.Errorf("%d pictures, %d damaged, %v", len(got), damaged, err)
	}
}

func TestRealPicturesOfEveryKindComeOutWhole(t *testing.T) {
	count := 0
	err := filepath.WalkDir(testenv.Data(t, "jpeg"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".jp") {
			return err
		}
		data, err := os.ReadFile(path)
		got, damaged, _ := scan(bytes.NewReader(data))
		end := bytes.LastIndex(data, []byte{0xFF, 0xD9}) + 2
		if filepath.Base(path) == "mjpeg_huffman.jpg" {
			end = len(data) - 304954 // what the camera's buffer held before, end markers included
		}
		if len(got) != 1 || damaged > 0 || !bytes.Equal(got[0], data[:end]) {
			t.Errorf("%s: %d pictures, %d damaged", path, len(got), damaged)
		}
		count++
		return err
	})
	if err != nil || count == 0 {
		t.Fatalf("%d files, %v", count, err)
	}
}

func BenchmarkNext(b *testing.B) {
	stream := bytes.Repeat(testvideo.JPEG(b, 1, 512), 50)
	b.SetBytes(int64(len(stream)))
	for b.Loop() {
		if got, _, _ := scan(bytes.NewReader(stream)); len(got) != 50 {
			b.Fatal(len(got))
		}
	}
}
