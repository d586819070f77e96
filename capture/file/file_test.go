package file_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"gantry/capture"
	"gantry/capture/file"
	"gantry/capture/internal/testvideo"
	"gantry/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	pictures = 60
	interval = 100 * time.Millisecond
)

// clips makes source.mp4, with B-frames, two slices a picture and sound in its first track, and then other
// files from it. Each output is FFmpeg's options followed by a name.
func clips(t *testing.T, outputs ...string) (dir string) { return clipsOf(t, capture.H264, outputs...) }

// The H.265 clip's keyframes are CRA pictures with leading pictures, and its count of order wraps every 16.
var encoders = map[capture.Codec]struct{ format, options string }{
	capture.H264: {"h264", "libx264 -x264-params bframes=3:b-adapt=0:slices=2:scenecut=0"},
	capture.H265: {"hevc", "libx265 -x265-params log-level=0:bframes=2:b-adapt=0:ctu=16:slices=2:scenecut=0:log2-max-poc-lsb=4:temporal-layers=1"},
}

func clipsOf(t *testing.T, codec capture.Codec, outputs ...string) (dir string) {
	dir = t.TempDir()
	testvideo.FFmpeg(t, dir, nil, "-f lavfi -i sine=d=6:r=8000 -f lavfi -i testsrc=s=96x64:r=10:d=6 -map 0 -map 1 -pix_fmt yuv420p "+
		"-g 20 -c:v "+encoders[codec].options+" source.mp4")
	if len(outputs) > 0 {
		testvideo.FFmpeg(t, dir, nil, "-i source.mp4 "+strings.Join(outputs, " "))
	}
	return dir
}

func name(output string) string { return output[strings.LastIndex(output, " ")+1:] }

func read(t *testing.T, path string) (packets []capture.Packet, err error) {
	err = (&file.Source{Path: path}).Stream(t.Context(), func(p capture.Packet) { packets = append(packets, p) })
	return packets, err
}

func mustRead(t *testing.T, path string) []capture.Packet {
	t.Helper()
	packets, err := read(t, path)
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return packets
}

func content(t *testing.T, path ...string) []byte {
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "-a:b %d.bin")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func joined(packets []capture.Packet) (data []byte) {
	for _, packet := range packets {
		data = append(data, packet.Data...)
	}
	return data
}

func times(packets []capture.Packet) (all []time.Duration) {
	for _, packet := range packets {
		all = append(all, packet.PTS)
	}
	return all
}

func evenlySpaced(packets []capture.Packet, step time.Duration) bool {
	for i, at := range slices.Sorted(slices.Values(times(packets))) {
		if at != time.Duration(i)*step {
			return false
		}
	}
	return true
}

func eachCodec(t *testing.T, test func(*testing.T, capture.Codec)) {
	for codec := range encoders {
		t.Run(string(codec), func(t *testing.T) { test(t, codec) })
	}
}

func TestEveryContainerGivesTheSamePacketsWithoutFFmpeg(t *testing.T) {
	eachCodec(t, testEveryContainer)
}

func testEveryContainer(t *testing.T, codec capture.Codec) {
	format := encoders[codec].format
	outputs := []string{
		"-c copy -movflags faststart fast.mp4", "-c copy quicktime.mov", "-c copy -use_editlist 0 unedited.mp4",
		"-c copy -movflags negative_cts_offsets negative.mp4", "-c copy -output_ts_offset 5 delayed.mp4",
		"-c copy -movflags frag_keyframe fragmented.mp4", "-c copy -movflags frag_keyframe+empty_moov+default_base_moof dash.mp4",
		"-map 0 -c copy -movflags frag_keyframe+empty_moov+omit_tfhd_offset implied.mp4",
		"-c copy plain.ts", "-an -c copy camcorder.m2ts", "-c copy -output_ts_offset 95440 wrapping.ts", "-c copy -bsf:v " + format + "_mp4toannexb raw." + format,
		"-c copy -tag:v " + map[capture.Codec]string{capture.H264: "avc3", capture.H265: "hvc1"}[codec] + " tagged.mp4",
	}
	dir := clipsOf(t, codec, outputs...)
	want := mustRead(t, filepath.Join(dir, "source.mp4"))
	if len(want) != pictures || !evenlySpaced(want, interval) || slices.IsSorted(times(want)) {
		t.Fatalf("times %v", times(want))
	}
	if !slices.Equal(testvideo.Checksums(t, joined(want), "-f "+format+" -i -"), testvideo.Checksums(t, nil, "-i "+filepath.Join(dir, "source.mp4"))) {
		t.Error("the packets decode to other pictures than the file")
	}
	t.Setenv("PATH", "")
	for _, output := range outputs {
		got := mustRead(t, write(t, content(t, dir, name(output))))
		if !bytes.Equal(joined(got), joined(want)) || !slices.Equal(times(got), times(want)) {
			t.Errorf("%s: %d pictures at %v", name(output), len(got), times(got))
		}
		for i, packet := range got {
			if packet.Codec != codec || packet.Hidden || packet.Keyframe != (packet.PTS%(20*interval) == 0) || packet.AfterGap != (i == 0) {
				t.Errorf("%s, picture %d: keyframe %v, after gap %v", name(output), i, packet.Keyframe, packet.AfterGap)
			}
		}
	}
}

func TestRealClips(t *testing.T) {
	for name, want := range map[string][2]int{
		"car-detection.mp4": {377, 7}, "one-by-one-person-detection.mp4": {1394, 140}, "bottle-detection.mp4": {1189, 5},
	} {
		packets := mustRead(t, testenv.Data(t, "video/"+name))
		others := slices.DeleteFunc(slices.Clone(packets), func(p capture.Packet) bool { return p.Keyframe })
		if got := [2]int{len(packets), len(packets) - len(others)}; got != want || slices.Min(times(packets)) != 0 {
			t.Errorf("%s: pictures and keyframes are %v, want %v; the first is at %v", name, got, want, slices.Min(times(packets)))
		}
		// Without the container, the times come from counters in the slices, which wrap many times in these clips.
		if !slices.EqualFunc(times(mustRead(t, write(t, joined(packets)))), times(packets), func(a, b time.Duration) bool { return (a - b).Abs() < time.Millisecond }) {
			t.Errorf("%s as raw H.264 has other times", name)
		}
	}
}

func TestTrimmedFileShowsOnlyWhatWasKeptInEachLoop(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec capture.Codec) {
		dir := clipsOf(t, codec)
		testvideo.FFmpeg(t, dir, nil, "-ss 2.5 -i source.mp4 -an -c copy trimmed.mp4")
		// Editors cut the end by the edit list alone.
		data := content(t, dir, "trimmed.mp4")
		binary.BigEndian.PutUint32(data[bytes.LastIndex(data, []byte("elst"))+12:], 2300) // ms
		path := write(t, data)
		if first := mustRead(t, path)[0]; !first.Keyframe || !first.Hidden || first.PTS != -5*interval {
			t.Errorf("the first picture is at %v, hidden %v", first.PTS, first.Hidden)
		}
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var shown []capture.Packet
			began := time.Now()
			_ = (&file.Source{Path: path, Loop: true, Paced: true}).Stream(ctx, func(p capture.Packet) {
				if !p.Hidden {
					shown = append(shown, p)
				}
				if len(shown) == 2*23 {
					cancel()
				}
			})
			// Hidden B-frames lie among the first pictures, and may delay them by as many.
			if second := shown[23].Received.Sub(began); !evenlySpaced(shown, interval) || second < 23*interval || second > 26*interval {
				t.Errorf("the second pass began at %v; times %v", second, times(shown))
			}
		})
	})
}

func TestH265CutAtAnOpenKeyframeLoopsCleanly(t *testing.T) {
	whole := mustRead(t, filepath.Join(clipsOf(t, capture.H265), "source.mp4"))
	second := slices.IndexFunc(whole, func(p capture.Packet) bool { return p.PTS == 20*interval })
	if whole[second+1].PTS > whole[second].PTS {
		t.Fatal("the keyframe has no leading picture")
	}
	want := testvideo.Checksums(t, joined(whole), "-f hevc -i -")[20:]
	cut := mustRead(t, write(t, joined(whole[second:])))
	if got := testvideo.Checksums(t, joined(slices.Concat(cut, cut)), "-f hevc -i -"); !slices.Equal(got, slices.Concat(want, want)) || !evenlySpaced(cut, interval) {
		t.Errorf("%d pictures in two loops of %d; times %v", len(got), len(want), times(cut))
	}
}

func TestTransportStreamsJoinedOrDamaged(t *testing.T) {
	data := content(t, clips(t, "-an -c copy plain.ts"), "plain.ts")
	// The packet counter jumps at the joint, which looks like a loss and costs the picture before it.
	both := times(mustRead(t, write(t, slices.Concat(data, []byte("Garbage"), data))))
	if len(both) < 2*pictures-1 || slices.Min(both[len(both)-pictures:]) != pictures*interval || slices.Max(both) != (2*pictures-1)*interval {
		t.Errorf("joined: times %v", both)
	}
	other := content(t, clipsOf(t, capture.H265, "-an -c copy plain.ts"), "plain.ts")
	for _, mixed := range [][]byte{slices.Concat(data, other), slices.Concat(other, data)} {
		if _, err := read(t, write(t, mixed)); !strings.Contains(err.Error(), "changes codec after 5.") {
			t.Errorf("two codecs: %v", err)
		}
	}
	middle := len(data) / 188 / 2 * 188
	got := mustRead(t, write(t, slices.Concat(data[:middle], data[middle+5*188:])))
	if len(got) >= pictures || !slices.ContainsFunc(got[1:], func(p capture.Packet) bool { return p.AfterGap }) {
		t.Errorf("no gap is marked in %d pictures", len(got))
	}
}

func TestOtherFormatsGoThroughFFmpeg(t *testing.T) {
	outputs := []string{"-an -c:v mjpeg -s 95x63 odd.avi", "-an -c:v mpeg4 part2.mp4", "-an -c:v mpeg2video mpeg2.ts",
		"-an -c:v ffv1 lossless.mkv"}
	dir := clips(t, outputs...)
	for _, output := range outputs {
		got := mustRead(t, write(t, content(t, dir, name(output))))
		if len(got) != pictures || !evenlySpaced(got, interval) || !got[0].Keyframe || got[0].Codec != capture.H264 {
			t.Errorf("%s: times %v", name(output), times(got))
		}
	}
	t.Setenv("PATH", "")
	for name, want := range map[string]string{"odd.avi": "AVI", "part2.mp4": "MPEG-4 Part 2", "mpeg2.ts": "MPEG2"} {
		if _, err := read(t, filepath.Join(dir, name)); !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "-c:v libx264") {
			t.Errorf("%s without FFmpeg: %v", name, err)
		}
	}
}

func TestMatroskaIsNotEncodedAgain(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec capture.Codec) {
		dir := clipsOf(t, codec, "-c copy copied.mkv")
		got, want := mustRead(t, filepath.Join(dir, "copied.mkv")), mustRead(t, filepath.Join(dir, "source.mp4"))
		if !bytes.Equal(joined(got), joined(want)) || !slices.Equal(times(got), times(want)) {
			t.Errorf("times %v", times(got))
		}
	})
}

// Recorders export MPEG-PS under the name .mp4. Small pictures share a packet there, and only the first has a time.
func TestProgramStreamKeepsEveryPictureApart(t *testing.T) {
	eachCodec(t, func(t *testing.T, codec capture.Codec) {
		dir := clipsOf(t, codec, "-an -c copy -bsf:v "+encoders[codec].format+"_mp4toannexb -f vob export.mp4")
		got, want := mustRead(t, filepath.Join(dir, "export.mp4")), mustRead(t, filepath.Join(dir, "source.mp4"))
		if !slices.EqualFunc(got, want, func(a, b capture.Packet) bool { return bytes.Equal(a.Data, b.Data) }) {
			t.Errorf("%d pictures at %v", len(got), times(got))
		}
	})
}

func TestPhoneVideoIsTurnedUpright(t *testing.T) {
	const grey = " -frames:v 1 -pix_fmt gray -f rawvideo -"
	eachCodec(t, func(t *testing.T, codec capture.Codec) {
		dir := clipsOf(t, codec, "-an -c copy -t 0.3 video.mp4")
		for turn, c := range map[string][4]int32{
			"transpose=clock": {0, 1, -1, 0}, "hflip,vflip": {-1, 0, 0, -1}, "transpose=cclock": {0, -1, 1, 0}, "hflip": {-1, 0, 0, 1},
		} {
			data := content(t, dir, "video.mp4")
			for i, at := range []int{0, 4, 12, 16} {
				binary.BigEndian.PutUint32(data[bytes.LastIndex(data, []byte("tkhd"))+44+at:], uint32(c[i]<<16))
			}
			got := testvideo.FFmpeg(t, "", mustRead(t, write(t, data))[0].Data, "-i -"+grey)
			want := testvideo.FFmpeg(t, dir, nil, "-i video.mp4 -vf "+turn+grey)
			if !slices.EqualFunc(got, want, func(a, b byte) bool { return max(a, b)-min(a, b) < 40 }) {
				t.Errorf("%s: the picture is not upright", turn)
			}
		}
	})
}

func TestBadFilesNameTheCause(t *testing.T) {
	dir := clips(t, "-c copy -movflags faststart fast.mp4", "-c copy -movflags frag_keyframe+empty_moov fragmented.mp4", "-c copy plain.ts",
		"-c copy copied.mkv", "-an -c:v mpeg4 old.avi", "-c:v mjpeg raw.mjpeg", "-vn -c copy sound.m4a", "-vn sound.wav")
	noise := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)
	cases := map[string]string{
		write(t, nil): "empty", write(t, noise): "not video", write(t, []byte("\ufeff#EXTM3U\r\nother.ts\r\n")): "text, not video",
		dir: "folder", filepath.Join(dir, "absent.mp4"): "no such file",
		filepath.Join(dir, "sound.m4a"): "no video", filepath.Join(dir, "sound.wav"): "no video",
	}
	for _, name := range []string{"source.mp4", "fast.mp4", "fragmented.mp4", "plain.ts", "copied.mkv", "old.avi", "raw.mjpeg"} {
		data := content(t, dir, name)
		cases[write(t, data[:len(data)*3/4|1])] = "cut off"
	}
	for path, want := range cases {
		if _, err := read(t, path); errors.Is(err, io.EOF) || !strings.Contains(strings.TrimPrefix(err.Error(), path), want) || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestCorruptFilesGiveWellFormedPacketsOrAnError(t *testing.T) { eachCodec(t, testCorruptFiles) }

func testCorruptFiles(t *testing.T, codec capture.Codec) {
	format := encoders[codec].format
	outputs := []string{"-an -c copy -t 1 plain.mp4", "-c copy -t 1 -movflags frag_keyframe+empty_moov fragmented.mp4", "-c copy -t 1 plain.ts", "-c copy -t 1 -bsf:v " + format + "_mp4toannexb raw." + format}
	dir, random := clipsOf(t, codec, outputs...), rand.New(rand.NewPCG(1, 2))
	t.Setenv("PATH", "")
	for _, output := range outputs {
		clean := content(t, dir, name(output))
		for range 80 {
			data := slices.Clone(clean)
			for range 1 + random.IntN(20) {
				data[random.IntN(len(data))] = byte(random.IntN(256))
			}
			packets, err := read(t, write(t, data))
			if err == nil || errors.Is(err, io.EOF) && len(packets) == 0 ||
				slices.ContainsFunc(packets, func(p capture.Packet) bool { return !bytes.HasPrefix(p.Data, []byte{0, 0, 0, 1}) }) {
				t.Fatalf("%s: %d packets, %v", name(output), len(packets), err)
			}
		}
	}
}

func TestLoopRisesInRealTime(t *testing.T) {
	a, b := testvideo.JPEG(t, 1, 16), testvideo.JPEG(t, 2, 16)
	const part = "--b\r\nContent-Type: image/jpeg\r\n\r\n"
	for path, step := range map[string]time.Duration{
		filepath.Join(clips(t), "source.mp4"): interval,
		write(t, a):                           time.Second / 25,
		write(t, slices.Concat(a, b)):         time.Second / 25,
		write(t, slices.Concat([]byte(part), a, []byte(part), b)): time.Second / 25,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var got []capture.Packet
			began := time.Now()
			err := (&file.Source{Path: path, Loop: true, Paced: true}).Stream(ctx, func(p capture.Packet) {
				if at := p.Received.Sub(began); at != time.Duration(len(got))*step || p.AfterGap != (len(got) == 0) {
					t.Errorf("picture %d came at %v, after gap %v", len(got), at, p.AfterGap)
				}
				if got = append(got, p); len(got) == 3*pictures {
					cancel()
				}
			})
			if !errors.Is(err, context.Canceled) || !evenlySpaced(got, step) {
				t.Errorf("%v; times %v", err, times(got))
			}
		})
	}
}
