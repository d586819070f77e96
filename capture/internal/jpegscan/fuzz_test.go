package jpegscan_test

import (
	"bytes"
	"slices"
	"testing"
	"testing/iotest"

	"gantry/capture/internal/jpegscan"
	"gantry/capture/internal/testvideo"
)

// Pictures are runs of the input, in order and from marker to marker, however the network divides the bytes.
func FuzzWalk(f *testing.F) {
	picture := testvideo.JPEG(f, 1, 8)
	f.Add(picture)
	f.Add(slices.Concat(picture[:100], []byte("\r\n--b\r\n\r\n"), picture, picture[:len(picture)-2], picture))
	f.Add([]byte("\xff\xd8\xff\xc0\x00\x02\xff\xda\x00\x02\xff\x00\xff\xd0\xff\xff\xd9"))
	f.Add([]byte("\xff\xd8\xff\xe1\x00\x00\xff\xe1\x00\x01\xff\xe1\xff\xff\xff\xd8\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, damaged, _ := scan(bytes.NewReader(data))
		rest := data
		for _, picture := range got {
			var found bool
			_, rest, found = bytes.Cut(rest, picture)
			if !found || !bytes.HasPrefix(picture, []byte(jpegscan.Start)) || !bytes.HasSuffix(picture, []byte{0xFF, 0xD9}) {
				t.Fatalf("%x is no picture of the input", picture)
			}
		}
		slowly, slowlyDamaged, _ := scan(iotest.OneByteReader(bytes.NewReader(data)))
		if !slices.EqualFunc(got, slowly, bytes.Equal) || damaged != slowlyDamaged {
			t.Errorf("%d pictures and %d damaged at once, but %d and %d byte by byte", len(got), damaged, len(slowly), slowlyDamaged)
		}
	})
}
