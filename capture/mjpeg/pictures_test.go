package mjpeg_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/capture"
	"gantry/capture/internal/testvideo"
)

const part = "\r\n--B\r\n\r\n"

func TestOddPictures(t *testing.T) {
	plain, thumbnail, last := testvideo.JPEG(t, 1, 64), testvideo.JPEG(t, 2, 8), testvideo.JPEG(t, 3, 16)
	head, _, _ := bytes.Cut(plain, []byte{0xFF, 0xC4})
	_, scan, _ := bytes.Cut(plain, []byte{0xFF, 0xDA})
	size := len(thumbnail) + 8
	for name, c := range map[string]struct {
		sent    []byte
		dropped bool
	}{
		"J1 no Huffman tables": {slices.Concat(head, []byte{0xFF, 0xDA}, scan), false},
		"J3 EXIF thumbnail":    {slices.Concat(plain[:2], []byte{0xFF, 0xE1, byte(size >> 8), byte(size)}, []byte("Exif\x00\x00"), thumbnail, plain[2:]), false},
		"J4 cut in the scan":   {plain[:len(plain)-99], true},
	} {
		t.Run(name, func(t *testing.T) {
			want := [][]byte{plain, c.sent, last}
			if c.dropped {
				want = [][]byte{plain, last}
			}
			got, err := take(t, open(t, serve(t, raw(multipart+part+string(plain)+part+string(c.sent)+part+string(last))), nil), len(want))
			if err != nil || !same(got, want) || got[1].AfterGap != c.dropped {
				t.Errorf("%d packets, %v", len(got), err)
			}
		})
	}
}

func TestJ4CutPictureAndThenSilence(t *testing.T) {
	whole := testvideo.JPEG(t, 1, 64)
	ctx, cancel := context.WithCancelCause(t.Context())
	capture.Supervise(ctx, open(t, serve(t, raw(multipart+part+string(whole[:len(whole)-99]))), nil), capture.Options{
		PictureTimeout: 100 * time.Millisecond, Ended: cancel, Deliver: func(capture.Packet) { t.Error("the cut picture was delivered") },
	})
	if err := context.Cause(ctx); !strings.Contains(err.Error(), "no picture") {
		t.Error(err)
	}
}

func same(packets []capture.Packet, pictures [][]byte) bool {
	return slices.EqualFunc(packets, pictures, func(p capture.Packet, picture []byte) bool { return bytes.Equal(p.Data, picture) })
}

// Whatever a camera writes as its boundary, its part headers and between its pictures, each picture comes out whole.
func FuzzMultipart(f *testing.F) {
	f.Add("boundary=B", "--B\r\nContent-Length: 500\r\n\r\n", "\r\n")
	f.Add(`boundary="--B"`, "--B\ncontent-length: -1\n\n", "\x00\xff\xd9\xff")
	f.Add("", "", "")
	f.Add("boundary=", "--B--\r\n", "HTTP/1.1 200 OK\r\n\r\n")
	pictures := [][]byte{testvideo.JPEG(f, 1, 16), testvideo.JPEG(f, 2, 8)}
	f.Fuzz(func(t *testing.T, parameters, before, after string) {
		if strings.Contains(after+before, "\xff\xd8") {
			t.Skip("junk in which a picture starts is for the JPEG walker's target")
		}
		parameters = strings.Map(func(c rune) rune { return max(' ', min(c, '~')) }, parameters[:min(len(parameters), 1000)])
		body := before + string(pictures[0]) + after + before + string(pictures[1])
		address := serve(t, raw(fmt.Sprintf("HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;%s\r\n\r\n%s", parameters, body)))
		if got, err := take(t, open(t, address, nil), 2); err != nil || !same(got, pictures) {
			t.Errorf("%d packets, %v", len(got), err)
		}
	})
}
