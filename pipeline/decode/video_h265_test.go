package decode_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gantry/capture"
	"gantry/pipeline/decode"
	"gantry/pipeline/vision"
)

// encodeH265 is encodeClip for H.265. Its keyframes after the first are CRA pictures.
func encodeH265(t *testing.T, filter string, frames int, x265, flags string) []byte {
	t.Helper()
	return runFFmpeg(t, nil, fmt.Sprintf("-f lavfi -i %s -frames:v %d -pix_fmt yuv420p -c:v libx265 -preset veryfast -x265-params "+
		"log-level=0:pools=none:frame-threads=1:aud=1:info=0:repeat-headers=1:keyint=10:min-keyint=10:scenecut=0:b-adapt=0:%s %s -f hevc -",
		filter, frames, x265, flags))
}

// h265Packets is clipPackets for H.265.
func h265Packets(clip []byte) (packets []capture.Packet) {
	const delimiter, sps = "\x00\x00\x01\x46\x01", "\x00\x00\x01\x42\x01"
	for i, unit := range bytes.Split(clip, []byte(delimiter))[1:] {
		packets = append(packets, capture.Packet{
			Codec: capture.H265, Data: append([]byte(delimiter), unit...), Keyframe: bytes.Contains(unit, []byte(sps)),
			AfterGap: i == 0, PTS: time.Duration(i) * time.Second, Received: time.Unix(int64(i), 0),
		})
	}
	return packets
}

func TestH265EqualsFFmpeg(t *testing.T) {
	for name, c := range map[string]struct {
		x265, flags string
		want        vision.Color
	}{
		"no B-frames":      {"bframes=0", "-colorspace bt709 -color_range pc", vision.BT709Full},
		"leading pictures": {"bframes=3", "-colorspace bt709", vision.BT709Limited},
		"slices":           {"ctu=16:slices=3:pools=1", "-colorspace smpte170m -color_range pc", vision.BT601Full},
		"Main 10":          {"bframes=2", "-pix_fmt yuv420p10le", vision.BT601Limited},
		"monochrome":       {"bframes=0", "-pix_fmt gray -color_range pc", vision.BT601Full},
	} {
		t.Run(name, func(t *testing.T) {
			clip := encodeH265(t, "testsrc2=s=202x122", 25, c.x265, c.flags)
			want := runFFmpeg(t, clip, "-f hevc -i - -f rawvideo -")
			switch name {
			case "Main 10":
				for i := range len(want) / 2 {
					want[i] = byte(min((int(want[2*i])+int(want[2*i+1])<<8+2)>>2, 255))
				}
				want = want[:len(want)/2]
			case "monochrome":
				neutral := bytes.Repeat([]byte{128}, 202*122/2)
				want = append(bytes.Join(slices.Collect(slices.Chunk(want, 202*122)), neutral), neutral...)
			}
			got := decodeClip(t, h265Packets(clip), decode.VideoOptions{})
			if len(got.frames) != 25 || got.errs != nil || got.dropped != 0 || !bytes.Equal(got.pixels(), want) {
				t.Fatalf("%d frames, %d dropped, errors %v, equal %v", len(got.frames), got.dropped, got.errs, bytes.Equal(got.pixels(), want))
			}
			if last := got.frames[24]; last.layout.Color != c.want || c.x265 == "bframes=0" && last.after != last.packet {
				t.Errorf("colour model %d, want %d; picture %d came after packet %d", last.layout.Color, c.want, last.packet, last.after)
			}
		})
	}
}

func TestH265GivesNoPictureWithoutItsReferences(t *testing.T) {
	clip := encodeH265(t, movingPattern, 40, "bframes=3", "")
	truth := map[int][]byte{}
	for _, frame := range decodeClip(t, h265Packets(clip), decode.VideoOptions{}).frames {
		truth[frame.packet] = frame.pixels
	}
	for name, c := range map[string]struct {
		harm  func([]capture.Packet) []capture.Packet
		fails bool
	}{
		"joined late":    {func(p []capture.Packet) []capture.Packet { return p[3:] }, false},
		"lost packet":    {func(p []capture.Packet) []capture.Packet { p[6].AfterGap = true; return slices.Delete(p, 5, 6) }, false},
		"garbage packet": {func(p []capture.Packet) []capture.Packet { p[5].Data = []byte("no video here"); return p }, true},
		"bad slice header": {func(p []capture.Packet) []capture.Packet {
			p[5].Data = []byte("\x00\x00\x01\x02\x01\x80\x01\x01")
			return p
		}, true},
	} {
		packets := c.harm(h265Packets(clip))
		got := decodeClip(t, packets, decode.VideoOptions{})
		for _, frame := range got.frames {
			if !bytes.Equal(frame.pixels, truth[frame.packet]) {
				t.Errorf("%s: picture %d is wrong", name, frame.packet)
			}
		}
		if (got.errs != nil) != c.fails || len(got.frames) < 30 || len(got.frames)+int(got.dropped) != len(packets) {
			t.Errorf("%s: %d frames and %d dropped, of %d packets; errors %v", name, len(got.frames), got.dropped, len(packets), got.errs)
		}
	}
}

func TestH265ChangesSize(t *testing.T) {
	var clip []byte
	sizes := []string{"320x180", "640x360", "160x90"}
	for _, size := range sizes {
		clip = append(clip, encodeH265(t, "testsrc2=s="+size, 4, "bframes=2", "")...)
	}
	got := decodeClip(t, h265Packets(clip), decode.VideoOptions{})
	if len(got.frames) != 12 || got.errs != nil {
		t.Fatalf("%d frames, errors %v", len(got.frames), got.errs)
	}
	for i, frame := range got.frames {
		if size := fmt.Sprintf("%dx%d", frame.layout.SourceWidth, frame.layout.SourceHeight); size != sizes[i/4] {
			t.Errorf("frame %d is %s, want %s", i, size, sizes[i/4])
		}
	}
}

func bothCodecs(t *testing.T) [][]capture.Packet {
	return [][]capture.Packet{
		clipPackets(encodeClip(t, movingPattern, 20, "bframes=2", "")),
		h265Packets(encodeH265(t, movingPattern, 20, "bframes=2:open-gop=0", "")),
	}
}

func TestVideoRecoversFromAnyDamageAtTheNextKeyframe(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, clean := range bothCodecs(t) {
		want := decodeClip(t, clean[10:], decode.VideoOptions{}).pixels()
		for round := range 40 {
			packets := slices.Clone(clean)
			for range 1 + random.IntN(4) {
				p := &packets[random.IntN(10)]
				p.Data = slices.Clone(p.Data)
				p.Data[random.IntN(min(len(p.Data), []int{60, 1 << 20}[round%2]))] = byte(random.IntN(256))
			}
			if got := decodeClip(t, packets, decode.VideoOptions{}); len(want) == 0 || !bytes.HasSuffix(got.pixels(), want) {
				t.Errorf("%s, round %d: pictures %v, errors %v", clean[0].Codec, round, got.packets(), got.errs)
			}
		}
	}
}

func TestVideoDecodesHiddenPicturesAndShowsNone(t *testing.T) {
	for _, packets := range bothCodecs(t) {
		hidden := []int{0, 1, 2, 3, 19}
		want := decodeClip(t, packets, decode.VideoOptions{Recorded: true})
		want.frames = slices.DeleteFunc(want.frames, func(f decodedFrame) bool { return slices.Contains(hidden, f.packet) })
		for _, i := range hidden {
			packets[i].Hidden = true
		}
		if got := decodeClip(t, packets, decode.VideoOptions{Recorded: true}); len(got.frames) != 15 || got.dropped != 0 || !bytes.Equal(got.pixels(), want.pixels()) {
			t.Errorf("%s: pictures %v, %d dropped", packets[0].Codec, got.packets(), got.dropped)
		}
	}
}
