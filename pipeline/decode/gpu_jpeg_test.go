package decode

import (
	"bytes"
	"slices"
	"testing"
)

func TestOnlyPlainWholeJPEGsAreForTheGPU(t *testing.T) {
	for name, want := range map[string]bool{
		"camera/DSCN0010.jpg": true, "camera/fujifilm-mx1700.jpg": true, "orientation/Portrait_6.jpg": true, "pillow/sugarshack.mpo": true,
		"go/video-001.q50.444.jpeg": true, "go/video-001.restart2.jpeg": true,
		"image-rs/mjpeg.jpg": false, "zune/sos_news.jpeg": false, "go/video-001.progressive.jpeg": false, "go/video-001.q50.411.jpeg": false,
		"go/video-001.221212.jpeg": false, "go/video-001.cmyk.jpeg": false, "go/video-005.gray.jpeg": false, "libjpeg-turbo/testimgari.jpg": false,
	} {
		if got := plainBaseline(sampleFile(t, name)) != nil; got != want {
			t.Errorf("%s: taken is %v", name, got)
		}
	}
}

func TestIrregularScansAreNotForTheGPU(t *testing.T) {
	whole := asJPEG(t, grainy(64, 48))
	if got := plainBaseline(slices.Concat(whole, []byte("junk"))); !bytes.Equal(got, whole) {
		t.Errorf("took %d bytes of a JPEG of %d", len(got), len(whole))
	}
	for length := range len(whole) {
		if plainBaseline(whole[:length]) != nil {
			t.Fatalf("took the first %d bytes", length)
		}
	}
	end := len(whole) - 2
	for name, marker := range map[string]string{"a restart out of turn": "\xff\xd3", "a new picture": "\xff\xd8"} {
		if plainBaseline(slices.Concat(whole[:end], []byte(marker), whole[end:])) != nil {
			t.Errorf("took %s", name)
		}
	}
}
