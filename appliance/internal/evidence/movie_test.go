package evidence

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bluenviron/mediacommon/v2/pkg/formats/pmp4"

	"gantry/capture"
)

const (
	x264 = "libx264 -pix_fmt yuv420p -x264-params scenecut=0:b-adapt=0:"
	x265 = "libx265 -preset ultrafast -pix_fmt yuv420p -x265-params log-level=none:pools=none:scenecut=0:"
)

var encoders = map[string]string{
	"h264":            x264 + "keyint=10:bframes=0",
	"h264 b-frames":   x264 + "keyint=10:bframes=3",
	"h264 open group": x264 + "keyint=10:bframes=3:open-gop=1",
	"h264 long group": x264 + "keyint=100:bframes=2",
	"h265":            x265 + "keyint=10:bframes=0:open-gop=0",
	"h265 open group": x265 + "keyint=10:bframes=3:open-gop=1:log2-max-poc-lsb=5",
	"mjpeg":           "mjpeg",
}

// frame is a picture as FFmpeg decodes it.
type frame struct {
	at  time.Duration
	sum string
}

func decoded(t *testing.T, path string) (frames []frame) {
	t.Helper()
	for line := range strings.Lines(string(ffmpeg(t, "-threads 1 -i "+path+" -vsync passthrough -enc_time_base 1:1000 -f framemd5 -"))) {
		if fields := strings.Split(line, ","); line[0] != '#' {
			milliseconds, err := strconv.Atoi(strings.TrimSpace(fields[2]))
			check(t, err)
			frames = append(frames, frame{time.Duration(milliseconds) * time.Millisecond, fields[5]})
		}
	}
	return frames
}

// saved writes a clip where FFmpeg can read it, and keeps a copy in GANTRY_TEST_KEEP for trying other players.
func saved(t *testing.T, clip []byte) string {
	t.Helper()
	if dir := os.Getenv("GANTRY_TEST_KEEP"); dir != "" {
		check(t, os.WriteFile(filepath.Join(dir, strings.ReplaceAll(t.Name(), "/", "-")+".mp4"), clip, 0o644))
	}
	path := filepath.Join(t.TempDir(), "clip.mp4")
	check(t, os.WriteFile(path, clip, 0o644))
	return path
}

// shown decodes a clip, and returns the place in the source of each picture and when the clip shows it.
func shown(t *testing.T, clip []byte, source []frame) (places []int, times map[int]time.Duration) {
	t.Helper()
	times = map[int]time.Duration{}
	for i, f := range decoded(t, saved(t, clip)) {
		place := slices.IndexFunc(source, func(s frame) bool { return s.sum == f.sum })
		if place < 0 {
			t.Fatalf("picture %d of the clip is none of the source's", i)
		}
		places, times[place] = append(places, place), f.at
	}
	return places, times
}

func samplesOf(t *testing.T, clip []byte) []*pmp4.Sample {
	t.Helper()
	var movie pmp4.Presentation
	check(t, movie.Unmarshal(bytes.NewReader(clip)))
	return movie.Tracks[0].Samples
}

// expectUntouched reads the clip's packets back, and finds each among the source's.
func expectUntouched(t *testing.T, clip []byte, source []capture.Packet, pictures int) {
	t.Helper()
	var packets [][]byte
	if source[0].Codec == capture.JPEG {
		for _, sample := range samplesOf(t, clip) {
			data, err := sample.GetPayload()
			check(t, err)
			packets = append(packets, data)
		}
	} else {
		for _, packet := range packetsOf(t, saved(t, clip)) {
			packets = append(packets, packet.Data)
		}
		packets[0] = nil // the reader itself marks the first picture of an open group as a splice
	}
	if len(packets) != pictures {
		t.Errorf("%d packets gave %d pictures", len(packets), pictures)
	}
	for i, data := range packets {
		if data != nil && !slices.ContainsFunc(source, func(p capture.Packet) bool { return bytes.Equal(p.Data, data) }) {
			t.Errorf("packet %d is none of the source's", i)
		}
	}
}

func expectRun(t *testing.T, times map[int]time.Duration, first, last int) {
	t.Helper()
	for place := first; place <= last; place++ {
		if at, ok := times[place]; !ok || at-times[first] != time.Duration(place-first)*interval {
			t.Fatalf("want pictures %d to %d at their own pace; %d is not, in %v", first, last, place, times)
		}
	}
}

func TestClipsPlay(t *testing.T) {
	window := CameraConfig{Clip: true, Before: 2 * time.Second, After: 2 * time.Second}
	for name, encoder := range encoders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path, packets := video(t, "160x96", encoder)
			source := decoded(t, path)
			record := func(t *testing.T, config CameraConfig, before func(*Recorder) capture.Packet, after []capture.Packet) (clip []byte) {
				bubble(t, Config{}, func(_ *testing.T, store rig) {
					r := store.Camera("dock", config)
					address := cross(r, before(r)).Clip
					play(r, after)
					clip = store.get(address)
				})
				return clip
			}
			t.Run("whole", func(t *testing.T) {
				clip := record(t, window, func(r *Recorder) capture.Packet { return play(r, packets[:76]) }, packets[76:])
				places, times := shown(t, clip, source)
				// B-frames may move either end by up to their number.
				expectRun(t, times, 55, 92)
				if !slices.IsSorted(places) || times[places[0]] != 0 || places[len(places)-1] > 98 || places[0] < 45 && !strings.Contains(name, "long") {
					t.Errorf("the clip has %v, from %v", places, times[places[0]])
				}
				expectUntouched(t, clip, packets, len(places))
			})
			if strings.Contains(name, "long") {
				return
			}
			t.Run("loss", func(t *testing.T) {
				after := slices.Clone(packets[54:])
				after[0].AfterGap = true
				clip := record(t, CameraConfig{Clip: true, Before: 2 * time.Second}, func(r *Recorder) capture.Packet {
					defer time.Sleep(10 * interval)
					return play(r, packets[:44])
				}, after)
				places, times := shown(t, clip, source)
				expectRun(t, times, 25, 40)
				if name == "h264 open group" {
					if slices.Max(places) > 45 {
						t.Errorf("the clip goes on past a gap that players cannot cross: %v", places)
					}
					return
				}
				expectRun(t, times, 60, 88)
				if gap := times[60] - times[40]; !slices.IsSorted(places) || slices.Contains(places, 50) || (gap-2*time.Second).Abs() > 4*interval {
					t.Errorf("the clip has %v, and takes %v from 40 to 60", places, gap)
				}
			})
			t.Run("reconnect", func(t *testing.T) {
				clip := record(t, window, func(r *Recorder) capture.Packet {
					play(r, packets[:75])
					time.Sleep(500 * time.Millisecond)
					return play(r, packets[:3]) // its clock starts again
				}, packets[3:])
				_, times := shown(t, clip, source)
				expectRun(t, times, 63, 71)
				expectRun(t, times, 0, 18)
				if times[0]-times[71] < 500*time.Millisecond {
					t.Errorf("the new connection does not follow the old: %v", times)
				}
			})
		})
	}
}

func TestAClipKeepsToTheSizeAndCodecOfItsEvent(t *testing.T) {
	t.Parallel()
	oldPath, old := video(t, "160x96", encoders["h264"])
	for _, change := range [][2]string{{"128x64", encoders["h264"]}, {"160x96", encoders["mjpeg"]}} {
		nextPath, next := video(t, change[0], change[1])
		var first, second []byte
		bubble(t, Config{}, func(_ *testing.T, store rig) {
			r := store.Camera("dock", CameraConfig{Clip: true})
			lastOld, firstNew := play(r, old[:25]), play(r, next[:5])
			a, b := cross(r, lastOld), cross(r, firstNew)
			play(r, next[5:])
			first, second = store.get(a.Clip), store.get(b.Clip)
		})
		_, times := shown(t, first, decoded(t, oldPath))
		expectRun(t, times, 0, 24)
		_, times = shown(t, second, decoded(t, nextPath))
		expectRun(t, times, 0, 54)
	}
}

func TestAFaultyCameraClockStillGivesRealTime(t *testing.T) {
	t.Parallel()
	path, packets := video(t, "160x96", encoders["h264"])
	source := decoded(t, path)
	for name, clock := range map[string]func(int, time.Duration) time.Duration{
		"stuck":    func(int, time.Duration) time.Duration { return time.Hour },
		"forwards": func(i int, pts time.Duration) time.Duration { return pts + time.Duration(i/33)*20*time.Hour },
		"back":     func(i int, pts time.Duration) time.Duration { return pts - time.Duration(i/33)*time.Minute },
	} {
		t.Run(name, func(t *testing.T) {
			faulty := slices.Clone(packets)
			for i := range faulty {
				faulty[i].PTS = clock(i, faulty[i].PTS)
			}
			var clip []byte
			bubble(t, Config{}, func(_ *testing.T, store rig) {
				r := store.Camera("dock", CameraConfig{Clip: true})
				address := cross(r, play(r, faulty[:40])).Clip
				play(r, faulty[40:])
				clip = store.get(address)
			})
			_, times := shown(t, clip, source)
			expectRun(t, times, 0, 89)
		})
	}
}
