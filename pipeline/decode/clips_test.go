package decode

import (
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/capture"
	"gantry/capture/file"
	"gantry/internal/testenv"
	"gantry/pipeline/vision"
)

// storedClip has 20 frames, with keyframes 10 apart.
type storedClip struct {
	packets []capture.Packet
	sums    []string // FFmpeg's, in display order
}

func readClip(t *testing.T, name string) (clip storedClip) {
	t.Helper()
	path := filepath.Join(testenv.Root(), "pipeline", "decode", "testdata", name)
	source := file.Source{Path: path + ".mp4"}
	if err := source.Stream(t.Context(), func(p capture.Packet) { clip.packets = append(clip.packets, p) }); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	sums, err := os.ReadFile(path + ".md5")
	if err != nil {
		t.Fatal(err)
	}
	clip.sums = strings.Fields(string(sums))
	return clip
}

// playback is what a decoder made of some packets.
type playback struct {
	sums    []string
	colors  []vision.Color
	delayed int // frames that came only with the flush
	errs    []error
}

// play keeps up to hold frames before it reads and releases the oldest, and reads the last ones after closing the decoder.
func play(t *testing.T, packets []capture.Packet, options VideoOptions, hold int) (p playback) {
	t.Helper()
	options.Pool = imagePool(t)
	video, err := OpenVideo(packets[0].Codec, options)
	if err != nil {
		t.Fatal(err)
	}
	var held []Frame
	readDownTo := func(left int) {
		for ; len(held) > left; held = held[1:] {
			picture, err := held[0].Picture(Fit{})
			if held[0].Release(); err != nil {
				t.Fatal(err)
			}
			checkRows(t, picture)
			p.sums, p.colors = append(p.sums, planarSum(picture)), append(p.colors, picture.Color)
			picture.Release()
		}
	}
	emit := func(frame Frame) {
		held = append(held, frame)
		readDownTo(hold)
	}
	for _, packet := range packets {
		if err := video.Decode(packet, emit); err != nil {
			p.errs = append(p.errs, err)
		}
	}
	if err := video.Flush(func(frame Frame) { p.delayed++; emit(frame) }); err != nil {
		p.errs = append(p.errs, err)
	}
	video.Close()
	readDownTo(0)
	return p
}

func checkRows(t *testing.T, picture *vision.Picture) {
	t.Helper()
	luma, got := picture.Planes[0], make([]byte, 2*100)
	err := picture.Pixels.ReadRows(got, luma.Offset+7, 50*luma.Pitch, 100, 2)
	all := picture.Pixels.Bytes()[luma.Offset+7:]
	if err != nil || !slices.Equal(got, slices.Concat(all[:100], all[50*luma.Pitch:][:100])) {
		t.Errorf("two rows alone differ from those of the whole picture: %v", err)
	}
}

func planarSum(picture *vision.Picture) string {
	var samples []byte
	pixels := picture.Pixels.Bytes()
	for _, plane := range picture.Planes {
		for y := range (picture.Height + plane.SubY - 1) / plane.SubY {
			for x := range (picture.Width + plane.SubX - 1) / plane.SubX {
				samples = append(samples, pixels[plane.Offset+y*plane.Pitch+x*plane.Step])
			}
		}
	}
	return fmt.Sprintf("%x", md5.Sum(samples))
}

// places turns checksums into frame numbers, with -1 for a picture that the clip does not have.
func (c storedClip) places(sums []string) (numbers []int) {
	for _, sum := range sums {
		numbers = append(numbers, slices.Index(c.sums, sum))
	}
	return numbers
}

// checkStoredClips is what every decoder owes, on the CPU or a GPU.
func checkStoredClips(t *testing.T, gpu *GPU) {
	for name, color := range map[string]vision.Color{"h264": vision.BT709Full, "h264-b": vision.BT601Limited, "h265-b": vision.BT709Limited} {
		clip := readClip(t, name)
		for _, hold := range []int{0, 2, 20} {
			got := play(t, clip.packets, VideoOptions{GPU: gpu, Recorded: true}, hold)
			if !slices.Equal(got.sums, clip.sums) || got.errs != nil || got.colors[0] != color {
				t.Errorf("%s, holding %d: frames %v in colours %v, errors %v", name, hold, clip.places(got.sums), got.colors, got.errs)
			}
		}
		// Live, the first B-frames may come before it is known that there are any.
		got := play(t, clip.packets, VideoOptions{GPU: gpu}, 2)
		if places := clip.places(got.sums); len(places) < 17 || slices.Contains(places, -1) || !slices.IsSorted(places) {
			t.Errorf("%s, live: frames %v, errors %v", name, places, got.errs)
		}
		joined := slices.Clone(clip.packets[3:])
		joined[0].AfterGap = true
		if got := play(t, joined, VideoOptions{GPU: gpu}, 2); !slices.Equal(got.sums, clip.sums[10:]) {
			t.Errorf("%s, joined late: frames %v, errors %v", name, clip.places(got.sums), got.errs)
		}
	}
	small, large := readClip(t, "h264"), readClip(t, "h264-b")
	if got := play(t, small.packets, VideoOptions{GPU: gpu}, 0); got.delayed != 0 {
		t.Errorf("%d frames of a stream without B-frames were held back", got.delayed)
	}
	changing := slices.Concat(small.packets, large.packets, small.packets)
	for i := range changing[1:] {
		changing[i+1].AfterGap = false
	}
	if got := play(t, changing, VideoOptions{GPU: gpu, Recorded: true}, 2); !slices.Equal(got.sums, slices.Concat(small.sums, large.sums, small.sums)) {
		t.Errorf("a change of size: %d frames, errors %v", len(got.sums), got.errs)
	}
	setBack := slices.Clone(small.packets)
	setBack[0].PTS += time.Hour
	if got := play(t, setBack, VideoOptions{GPU: gpu}, 2); !slices.Equal(got.sums, small.sums) {
		t.Errorf("a clock set back: frames %v, errors %v", small.places(got.sums), got.errs)
	}
	cut := slices.Clone(small.packets)
	cut[4].Data = cut[4].Data[:len(cut[4].Data)/2]
	if got := play(t, cut, VideoOptions{GPU: gpu}, 2); !slices.Equal(got.sums, slices.Concat(small.sums[:4], small.sums[10:])) || got.errs == nil {
		t.Errorf("a cut packet: frames %v, errors %v", small.places(got.sums), got.errs)
	}
}

func TestStoredClipsOnTheCPU(t *testing.T) { checkStoredClips(t, nil) }
