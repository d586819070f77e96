package decode_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/capture"
	"gantry/internal/testenv"
	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func runFFmpeg(t testing.TB, stdin []byte, arguments string) []byte {
	t.Helper()
	command := exec.Command(testenv.Program(t, "ffmpeg"), strings.Fields("-v error "+arguments)...)
	command.Stdin, command.Stderr = bytes.NewReader(stdin), os.Stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("ffmpeg %s: %v", arguments, err)
	}
	return out
}

// encodeClip returns H.264 in Annex B form, with a delimiter before each access unit and a keyframe every 10.
func encodeClip(t testing.TB, filter string, frames int, x264, flags string) []byte {
	t.Helper()
	return runFFmpeg(t, nil, fmt.Sprintf("-f lavfi -i %s -frames:v %d -pix_fmt yuv420p -c:v libx264 -threads 1 "+
		"-x264-params aud=1:keyint=10:min-keyint=10:scenecut=0:b-adapt=0:%s %s -f h264 -", filter, frames, x264, flags))
}

// clipPackets gives packet i the PTS of i seconds, and an arrival i seconds after the epoch.
func clipPackets(clip []byte) (packets []capture.Packet) {
	const delimiter, sps = "\x00\x00\x00\x01\x09", "\x00\x00\x01\x67"
	for i, unit := range bytes.Split(clip, []byte(delimiter))[1:] {
		packets = append(packets, capture.Packet{
			Codec: capture.H264, Data: append([]byte(delimiter), unit...), Keyframe: bytes.Contains(unit, []byte(sps)),
			AfterGap: i == 0, PTS: time.Duration(i) * time.Second, Received: time.Unix(int64(i), 0),
		})
	}
	return packets
}

type decodedFrame struct {
	packet, after int // its own, and the one whose decoding emitted it
	layout        vision.Layout
	pixels        []byte
}

type decodedClip struct {
	frames  []decodedFrame
	errs    []error
	dropped uint64
}

func (c decodedClip) packets() (numbers []int) {
	for _, frame := range c.frames {
		numbers = append(numbers, frame.packet)
	}
	return numbers
}

func (c decodedClip) pixels() (all []byte) {
	for _, frame := range c.frames {
		all = append(all, frame.pixels...)
	}
	return all
}

// decodeClip reads the frames only after closing the decoder, as a camera may.
func decodeClip(t *testing.T, packets []capture.Packet, options decode.VideoOptions) (clip decodedClip) {
	t.Helper()
	options.Pool = tensor.NewPool(nil)
	video, err := decode.OpenVideo(packets[0].Codec, options)
	if err != nil {
		t.Fatal(err)
	}
	var held []decode.Frame
	sent := 0
	emit := func(frame decode.Frame) {
		held = append(held, frame)
		clip.frames = append(clip.frames, decodedFrame{packet: int(frame.PTS / time.Second), after: sent})
	}
	for ; sent <= len(packets); sent++ {
		if sent < len(packets) {
			err = video.Decode(packets[sent], emit)
		} else {
			err = video.Flush(emit)
		}
		if err != nil {
			clip.errs = append(clip.errs, err)
		}
	}
	clip.dropped = video.Dropped()
	video.Close()
	for i, frame := range held {
		if got := frame.Received.Unix(); got != int64(clip.frames[i].packet) {
			t.Errorf("the picture of packet %d has the arrival time of packet %d", clip.frames[i].packet, got)
		}
		picture, err := frame.Picture(decode.Fit{})
		if err != nil {
			t.Fatal(err)
		}
		frame.Release()
		clip.frames[i].layout, clip.frames[i].pixels = picture.Layout, bytes.Clone(picture.Pixels.Bytes())
		picture.Release()
	}
	if n := options.Pool.Outstanding(); n != 0 {
		t.Errorf("%d buffers outstanding", n)
	}
	return clip
}

const movingPattern = "testsrc2=s=200x120" // coded as 208x128

func TestVideoEqualsFFmpeg(t *testing.T) {
	for name, c := range map[string]struct{ x264, flags string }{
		"no B-frames": {"bframes=0", ""},
		"B-frames":    {"bframes=3", ""},
		"open GOP":    {"bframes=3:open-gop=1", ""},
		"interlaced":  {"interlaced=1", ""},
		"slices":      {"slices=4", ""},
		"4:2:2":       {"bframes=0", "-pix_fmt yuv422p"},
		"4:4:4":       {"bframes=0", "-pix_fmt yuv444p"},
		"cropped":     {"crop-rect=6,4,2,2", ""},
	} {
		t.Run(name, func(t *testing.T) {
			clip := encodeClip(t, movingPattern, 25, c.x264, c.flags)
			want := runFFmpeg(t, clip, "-flags +unaligned -f h264 -i - -f rawvideo -")
			for _, recorded := range []bool{false, true} {
				got := decodeClip(t, clipPackets(clip), decode.VideoOptions{Recorded: recorded})
				if len(got.frames) != 25 || got.errs != nil || got.dropped != 0 || !bytes.Equal(got.pixels(), want) {
					t.Errorf("recorded=%v: %d frames, %d dropped, errors %v, equal %v",
						recorded, len(got.frames), got.dropped, got.errs, bytes.Equal(got.pixels(), want))
				}
			}
		})
	}
}

func TestVideoAddsNoDelay(t *testing.T) {
	got := decodeClip(t, clipPackets(encodeClip(t, movingPattern, 12, "bframes=0", "")), decode.VideoOptions{})
	if len(got.frames) != 12 {
		t.Fatalf("%d frames", len(got.frames))
	}
	for _, frame := range got.frames {
		if frame.after != frame.packet {
			t.Errorf("picture %d came only after packet %d", frame.packet, frame.after)
		}
	}
}

func TestV2BFramesKeepTheirOwnTimes(t *testing.T) {
	got := decodeClip(t, clipPackets(encodeClip(t, movingPattern, 7, "bframes=2:b-pyramid=none", "")), decode.VideoOptions{})
	if want := []int{0, 2, 3, 1, 5, 6, 4}; !slices.Equal(got.packets(), want) {
		t.Errorf("pictures have the times of packets %v, want %v", got.packets(), want)
	}
}

func TestV1VideoChangesSize(t *testing.T) {
	var clip []byte
	sizes := []string{"320x180", "1920x1080", "160x90"}
	for _, size := range sizes {
		clip = append(clip, encodeClip(t, "testsrc2=s="+size, 4, "bframes=2", "-preset veryfast")...)
	}
	got := decodeClip(t, clipPackets(clip), decode.VideoOptions{})
	if len(got.frames) != 12 || got.errs != nil {
		t.Fatalf("%d frames, errors %v", len(got.frames), got.errs)
	}
	for i, frame := range got.frames {
		if size := fmt.Sprintf("%dx%d", frame.layout.SourceWidth, frame.layout.SourceHeight); size != sizes[i/4] {
			t.Errorf("frame %d is %s, want %s", i, size, sizes[i/4])
		}
	}
}

func TestV5V6MatrixAndRangeComeFromTheStreamOrTheOverride(t *testing.T) {
	const orange = "color=0xE06020:s=64x48,format=rgb24,scale="
	for name, c := range map[string]struct {
		scale, flags string
		override     decode.Range
		want         vision.Color
	}{
		"unstated":   {"out_color_matrix=bt601", "", "", vision.BT601Limited},
		"601":        {"out_color_matrix=bt601", "-colorspace smpte170m", "", vision.BT601Limited},
		"601 full":   {"out_color_matrix=bt601:out_range=pc", "-colorspace bt470bg -color_range pc", "", vision.BT601Full},
		"709":        {"out_color_matrix=bt709", "-colorspace bt709", "", vision.BT709Limited},
		"709 full":   {"out_color_matrix=bt709:out_range=pc", "-colorspace bt709 -color_range pc", "", vision.BT709Full},
		"709 10-bit": {"out_color_matrix=bt709", "-colorspace bt709 -pix_fmt yuv420p10le", "", vision.BT709Limited},
		"RGB":        {"64:48", "-c:v libx264rgb -pix_fmt rgb24", "", vision.RGB},
		"wrongly called limited": {"out_color_matrix=bt601:out_range=pc", "-color_range pc -bsf:v h264_metadata=video_full_range_flag=0",
			decode.FullRange, vision.BT601Full},
		"wrongly called full": {"out_color_matrix=bt601", "-bsf:v h264_metadata=video_full_range_flag=1",
			decode.LimitedRange, vision.BT601Limited},
	} {
		t.Run(name, func(t *testing.T) {
			clip := encodeClip(t, orange+c.scale+",format=yuv420p", 1, "qp=1", c.flags)
			got := decodeClip(t, clipPackets(clip), decode.VideoOptions{Range: c.override})
			if len(got.frames) != 1 || got.frames[0].layout.Color != c.want {
				t.Fatalf("got %d frames, errors %v, want one of colour model %d", len(got.frames), got.errs, c.want)
			}
			frame := got.frames[0]
			pixels, err := tensor.View(tensor.Wrap(frame.pixels), tensor.Uint8, int64(len(frame.pixels)))
			if err != nil {
				t.Fatal(err)
			}
			rgb := (&vision.Picture{Layout: frame.layout, Pixels: pixels}).RGBA().RGBAAt(30, 20)
			for _, difference := range []int{int(rgb.R) - 0xE0, int(rgb.G) - 0x60, int(rgb.B) - 0x20} {
				if difference < -3 || difference > 3 {
					t.Fatalf("orange came back as %v", rgb)
				}
			}
		})
	}
}

func TestV3T1VideoGivesNoPictureWithoutItsReferences(t *testing.T) {
	for _, x264 := range []string{"bframes=0", "bframes=2", "bframes=2:open-gop=1"} {
		clip := encodeClip(t, movingPattern, 40, x264, "")
		truth := map[int][]byte{}
		for _, frame := range decodeClip(t, clipPackets(clip), decode.VideoOptions{}).frames {
			truth[frame.packet] = frame.pixels
		}
		for name, c := range map[string]struct {
			harm  func([]capture.Packet) []capture.Packet
			fails bool
		}{
			"joined late":    {func(p []capture.Packet) []capture.Packet { return p[3:] }, false},
			"lost packet":    {func(p []capture.Packet) []capture.Packet { p[5].AfterGap = true; return slices.Delete(p, 4, 5) }, false},
			"cut keyframe":   {func(p []capture.Packet) []capture.Packet { return cutPacket(p, 0) }, true},
			"cut P-frame":    {func(p []capture.Packet) []capture.Packet { return cutPacket(p, 4) }, true},
			"empty packet":   {func(p []capture.Packet) []capture.Packet { p[4].Data = nil; return p }, true},
			"garbage packet": {func(p []capture.Packet) []capture.Packet { p[4].Data = []byte("no video here"); return p }, true},
		} {
			t.Run(x264+"/"+name, func(t *testing.T) {
				packets := c.harm(clipPackets(clip))
				got := decodeClip(t, packets, decode.VideoOptions{})
				for _, frame := range got.frames {
					// The decoder tells of damage in display order, so after the B-frames shown just before.
					untold := name == "cut P-frame" && x264 != "bframes=0" && (frame.packet == 5 || frame.packet == 6)
					if !untold && !bytes.Equal(frame.pixels, truth[frame.packet]) {
						t.Errorf("picture %d is wrong", frame.packet)
					}
				}
				if (got.errs != nil) != c.fails || got.dropped == 0 || len(got.frames) < 28 {
					t.Errorf("%d frames, %d dropped, errors %v", len(got.frames), got.dropped, got.errs)
				}
				if !strings.Contains(x264, "open-gop") && len(got.frames)+int(got.dropped) != len(packets) {
					t.Errorf("%d frames and %d dropped, of %d packets", len(got.frames), got.dropped, len(packets))
				}
			})
		}
	}
}

func cutPacket(packets []capture.Packet, i int) []capture.Packet {
	packets[i].Data = packets[i].Data[:len(packets[i].Data)*3/4]
	return packets
}

func TestVideoKeepsLibavcodecQuiet(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	out, err := exec.Command(os.Args[0], "-test.run", "TestV3T1VideoGivesNoPictureWithoutItsReferences/bframes=0", "-test.v").CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("cut_keyframe")) || bytes.Contains(out, []byte("[h264")) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestOpenVideoNamesAnUnknownCodec(t *testing.T) {
	if _, err := decode.OpenVideo("vp9", decode.VideoOptions{}); err == nil || !strings.Contains(err.Error(), "vp9") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkVideo1080p(b *testing.B) {
	packets := clipPackets(encodeClip(b, "testsrc2=s=1920x1080:r=15", 30, "bframes=0", "-preset veryfast -b:v 4M"))
	for name, wanted := range map[string]bool{"dropped": false, "copied": true} {
		b.Run(name, func(b *testing.B) {
			video, err := decode.OpenVideo(capture.H264, decode.VideoOptions{Pool: tensor.NewPool(nil)})
			if err != nil {
				b.Fatal(err)
			}
			defer video.Close()
			emit := func(frame decode.Frame) {
				defer frame.Release()
				if wanted {
					picture, err := frame.Picture(decode.Fit{})
					if err != nil {
						b.Fatal(err)
					}
					picture.Release()
				}
			}
			for i := 0; b.Loop(); i++ {
				if err := video.Decode(packets[i%len(packets)], emit); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
