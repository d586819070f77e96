package usb

import (
	"bytes"
	"context"
	"errors"
	"image/jpeg"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/blackjack/webcam"

	"gantry/capture"
	"gantry/capture/internal/testvideo"
)

// fake gives 25 frames a second from one buffer, which it overwrites when it gets it back. Then it is unplugged, or silent.
type fake struct {
	sizes   map[webcam.PixelFormat][]webcam.FrameSize
	frames  [][]byte
	silent  bool
	refusal error

	set    mode
	buffer []byte
	closed bool
}

func (f *fake) GetSupportedFrameSizes(format webcam.PixelFormat) []webcam.FrameSize {
	return f.sizes[format]
}

func (f *fake) SetImageFormat(format webcam.PixelFormat, width, height uint32) (webcam.PixelFormat, uint32, uint32, error) {
	f.set = mode{format, width, height}
	return format, width, height, f.refusal
}

func (f *fake) SetBufferCount(uint32) error { return nil }
func (f *fake) StartStreaming() error       { return nil }
func (f *fake) ReleaseFrame(uint32) error   { clear(f.buffer); f.buffer = nil; return nil }
func (f *fake) Close() error                { f.closed = true; return nil }

func (f *fake) WaitForFrame(seconds uint32) error {
	if f.silent {
		time.Sleep(time.Duration(seconds) * time.Second)
		return new(webcam.Timeout)
	}
	time.Sleep(40 * time.Millisecond)
	return nil
}

func (f *fake) GetFrame() ([]byte, uint32, error) {
	switch {
	case f.buffer != nil:
		return nil, 0, errors.New("the buffer was not given back")
	case len(f.frames) == 0:
		return nil, 0, syscall.ENODEV
	}
	f.buffer, f.frames = bytes.Clone(f.frames[0]), f.frames[1:]
	return f.buffer, 0, nil
}

func offers(format webcam.PixelFormat, sides ...uint32) map[webcam.PixelFormat][]webcam.FrameSize {
	var sizes []webcam.FrameSize
	for side := range slices.Chunk(sides, 2) {
		sizes = append(sizes, webcam.FrameSize{MinWidth: side[0], MaxWidth: side[0], MinHeight: side[1], MaxHeight: side[1]})
	}
	return map[webcam.PixelFormat][]webcam.FrameSize{format: sizes}
}

func play(t *testing.T, camera *fake) (packets []capture.Packet, err error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err = new(Source).stream(ctx, camera, func(packet capture.Packet) { packets = append(packets, packet) })
	})
	if !camera.closed {
		t.Error("the device was left open")
	}
	return packets, err
}

func TestMJPEGIsPassedOnUndecodedAndCutPicturesAreNot(t *testing.T) {
	a, b := testvideo.JPEG(t, 1, 32), testvideo.JPEG(t, 2, 32)
	got, err := play(t, &fake{sizes: offers(motionJPEG, 32, 32), frames: [][]byte{a, slices.Concat(b, make([]byte, 99)), {}, a[:len(a)-9], b}})
	if len(got) != 3 || !errors.Is(err, syscall.ENODEV) || !strings.Contains(err.Error(), "plugged in") {
		t.Fatalf("%d packets, %v", len(got), err)
	}
	for i, want := range [][]byte{a, b, b} {
		if !bytes.Equal(got[i].Data, want) || got[i].AfterGap != (i != 1) {
			t.Errorf("picture %d: %d bytes, after a gap: %v", i, len(got[i].Data), got[i].AfterGap)
		}
	}
}

func TestYUYVIsCompressedAtTheInterval(t *testing.T) {
	red := bytes.Repeat([]byte{81, 90, 81, 240}, 32*16/2) // BT.601, limited range
	got, _ := play(t, &fake{sizes: offers(yuyv, 32, 16), frames: append([][]byte{red[:100]}, slices.Repeat([][]byte{red}, 50)...)})
	if len(got) != 10 {
		t.Fatalf("%d pictures in 2 s", len(got))
	}
	picture, err := jpeg.Decode(bytes.NewReader(got[0].Data))
	if err != nil {
		t.Fatal(err)
	}
	if r, g, b, _ := picture.At(31, 15).RGBA(); r>>8 < 250 || g>>8 > 5 || b>>8 > 5 {
		t.Errorf("red became %d, %d, %d", r>>8, g>>8, b>>8)
	}
}

func TestChoiceOfMode(t *testing.T) {
	both := offers(motionJPEG, 640, 480)
	both[yuyv] = offers(yuyv, 1280, 720)[yuyv]
	for want, sizes := range map[mode]map[webcam.PixelFormat][]webcam.FrameSize{
		{motionJPEG, 640, 480}:   both,
		{motionJPEG, 1920, 1080}: offers(motionJPEG, 3840, 2160, 640, 480, 1920, 1080, 2560, 1440, 1280, 720),
		{plainJPEG, 2560, 1440}:  offers(plainJPEG, 3840, 2160, 2560, 1440, 4096, 2160),
		{yuyv, 1264, 600}:        {yuyv: {{MinWidth: 16, MaxWidth: 4000, StepWidth: 32, MinHeight: 8, MaxHeight: 600, StepHeight: 8}}},
	} {
		camera := &fake{sizes: sizes}
		if got, err := start(camera); err != nil || got != want || camera.set != want {
			t.Errorf("got %v, %v; want %v", camera.set, err, want)
		}
	}
}

func TestFailuresNameTheWayOut(t *testing.T) {
	for want, camera := range map[string]*fake{
		"index0":            {},
		"other program":     {sizes: offers(yuyv, 32, 16), refusal: syscall.EBUSY},
		"deadline exceeded": {sizes: offers(yuyv, 32, 16), silent: true},
	} {
		if _, err := play(t, camera); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
	plain := filepath.Join(t.TempDir(), "video0")
	if err := os.WriteFile(plain, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, path := range map[string]string{"plugged in": plain + "0", "that it is a camera": plain} {
		if err := (&Source{Path: path}).Stream(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
