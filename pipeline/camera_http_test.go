package pipeline

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"
	"time"

	"gantry/capture/mjpeg"
)

func greyJPEG(t *testing.T, width int) []byte {
	var data bytes.Buffer
	if err := jpeg.Encode(&data, image.NewGray(image.Rect(0, 0, width, 16)), nil); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

// untilWidth streams the pictures from a loopback camera at once, and waits for a result of that width.
func untilWidth(t *testing.T, detectorTime time.Duration, width int, pictures ...[]byte) ([]Result, Stats) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "multipart/x-mixed-replace; boundary=B")
		for _, picture := range pictures {
			fmt.Fprintf(w, "--B\r\n\r\n%s\r\n", picture)
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	source := &mjpeg.Source{URL: &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}}
	w := newRig(t, detectorTime).start(CameraConfig{Source: source, PictureTimeout: time.Minute, MaxResultAge: time.Minute})
	for limit := time.Now().Add(30 * time.Second); time.Now().Before(limit); time.Sleep(5 * ms) {
		if results, _ := w.seen(); len(results) > 0 && results[len(results)-1].Width == width {
			return results, w.camera.Stats()
		}
	}
	t.Fatalf("no result of width %d: %+v", width, w.camera.Stats())
	return nil, Stats{}
}

func TestJ1PictureWithoutHuffmanTablesIsDetectedOn(t *testing.T) {
	whole := greyJPEG(t, 48)
	head, _, _ := bytes.Cut(whole, []byte{0xFF, 0xC4})
	_, scan, _ := bytes.Cut(whole, []byte{0xFF, 0xDA})
	untilWidth(t, ms, 48, slices.Concat(head, []byte{0xFF, 0xDA}, scan))
}

func TestJ3SizeIsThatOfTheOuterPicture(t *testing.T) {
	outer, thumbnail := greyJPEG(t, 48), greyJPEG(t, 8)
	size := len(thumbnail) + 8
	untilWidth(t, ms, 48, slices.Concat(outer[:2], []byte{0xFF, 0xE1, byte(size >> 8), byte(size)}, []byte("Exif\x00\x00"), thumbnail, outer[2:]))
}

func TestT3FastCameraIsDrainedAndItsNewestPictureAnalysed(t *testing.T) {
	const sent = 1000
	results, stats := untilWidth(t, 100*ms, 48, append(slices.Repeat([][]byte{greyJPEG(t, 32)}, sent-1), greyJPEG(t, 48))...)
	if stats.Received != sent || stats.Skipped+stats.Shed != uint64(sent-len(results)) || len(results) == sent {
		t.Errorf("%d results, %+v", len(results), stats)
	}
}
