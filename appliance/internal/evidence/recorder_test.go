package evidence

import (
	"bytes"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/capture"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

// stills are JPEG packets that differ in a last byte, which counts up.
func stills(t testing.TB, n int) (packets []capture.Packet) {
	t.Helper()
	var data bytes.Buffer
	check(t, jpeg.Encode(&data, image.NewGray(image.Rect(0, 0, 32, 16)), nil))
	for i := range n {
		packets = append(packets, capture.Packet{
			Codec: capture.JPEG, Keyframe: true, PTS: time.Duration(i) * interval, Data: append(bytes.Clone(data.Bytes()), byte(i>>8), byte(i)),
		})
	}
	return packets
}

// expectStills checks the first and last of the stills in a clip, and that none is missing between them.
func expectStills(t *testing.T, clip []byte, first, last int) {
	t.Helper()
	samples := samplesOf(t, clip)
	data, err := samples[0].GetPayload()
	check(t, err)
	if got := int(data[len(data)-2])<<8 | int(data[len(data)-1]); got != first || len(samples) != last-first+1 {
		t.Errorf("the clip has pictures %d to %d, want %d to %d", got, got+len(samples)-1, first, last)
	}
}

func TestABurstSharesAClipUpToTheLimit(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		r, packets := store.Camera("dock", CameraConfig{Clip: true}), stills(t, 900)
		play(r, packets[:100])
		var addresses []string
		for i := 100; i < 800; i += 10 {
			addresses = append(addresses, cross(r, play(r, packets[i:i+1])).Clip)
			play(r, packets[i+1:i+10])
		}
		play(r, packets[800:])
		if addresses[0] != addresses[60] || addresses[60] == addresses[61] || addresses[61] != addresses[69] {
			t.Fatalf("want a new clip after 60 s: %v", addresses)
		}
		expectStills(t, store.get(addresses[0]), 50, 750)
		expectStills(t, store.get(addresses[61]), 660, 840)
	})
}

func TestALateResultFindsItsWindow(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		r, packets := store.Camera("dock", CameraConfig{Clip: true, After: time.Second}), stills(t, 150)
		cause := play(r, packets[:101])
		play(r, packets[101:145])
		expectStills(t, store.get(cross(r, cause).Clip), 50, 110)
	})
}

func TestAClipOfAFaultShowsWhatCameBefore(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		r, packets := store.Camera("dock", CameraConfig{Clip: true, Events: []string{QualityChanged}}), stills(t, 500)
		if got := r.Quality(time.Now()); got != (feed.Evidence{}) {
			t.Errorf("before any packet: %v", got)
		}
		play(r, packets[:300])
		time.Sleep(4 * time.Second)
		offline := r.Quality(time.Now().Add(-time.Hour).UTC()).Clip // the wall clock has no say
		expectStills(t, store.get(offline), 139, 299)

		time.Sleep(time.Minute)
		if again := r.Quality(time.Now()).Clip; again != offline {
			t.Errorf("with no new video, a second clip: %s", again)
		}
		packets[300].AfterGap = true
		play(r, packets[300:301])
		back := r.Quality(time.Now()).Clip
		play(r, packets[301:])
		expectStills(t, store.get(back), 300, 350)
	})
}

func TestCloseFinishesClips(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		r, packets := store.Camera("dock", CameraConfig{Clip: true}), stills(t, 30)
		address := cross(r, play(r, packets[:20])).Clip
		last := play(r, packets[20:])
		check(t, store.Close())
		expectStills(t, store.get(address), 0, 29)
		if got := cross(r, play(r, []capture.Packet{last})); got != (feed.Evidence{}) || store.Camera("late", CameraConfig{Clip: true}) != nil {
			t.Errorf("a closed store records: %v", got)
		}
	})
}

func TestARequestWaitsForItsFile(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		r := store.Camera("dock", CameraConfig{Clip: true, After: 30 * time.Second})
		address := cross(r, play(r, stills(t, 3))).Clip
		if got := store.request(http.MethodGet, address, nil); got.Code != http.StatusServiceUnavailable || got.Header().Get("Retry-After") == "" {
			t.Errorf("20 s into a clip of 30: %d %v", got.Code, got.Header())
		}
		expectStills(t, store.get(address), 0, 2)
	})
}

func TestOnlyChosenEventsHaveEvidence(t *testing.T) {
	bubble(t, Config{URL: "http://box3:8000/"}, func(t *testing.T, store rig) {
		r := store.Camera("dock", CameraConfig{Clip: true})
		result := pipeline.Result{Time: play(r, stills(t, 1)).Received, Events: []count.Event{crossing, {Kind: count.ZoneLeft}, {Kind: count.RuleRaised}}}
		got := r.Result(result)
		if !strings.HasPrefix(got[0].Clip, "http://box3:8000/v1/evidence/dock/2000-01-01/") || got[0].Snapshot != "" ||
			got[1] != (feed.Evidence{}) || got[2] != got[0] || r.Quality(time.Now()) != (feed.Evidence{}) {
			t.Errorf("got %v", got)
		}
		none := store.Camera("yard", CameraConfig{})
		if got := none.Result(result); none != nil || len(got) != 3 || got[0] != (feed.Evidence{}) {
			t.Errorf("a camera that keeps nothing gave %v", got)
		}
	})
}

func TestAHungDiskOnlyDropsClips(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		hang := make(chan struct{})
		store.shelf.freeBytes = func(string) (int64, error) { <-hang; return 1 << 40, nil }
		store.memory.clips.Limit = 3000
		r := store.Camera("dock", CameraConfig{Clip: true, Before: 1, After: 1})
		packet := stills(t, 1)[0]
		packet.Received = time.Now()
		for range 50 { // no time passes, as the tidier would wait for the disk
			packet.Received = packet.Received.Add(time.Second)
			r.Packet(packet)
			cross(r, packet)
		}
		if dropped := store.count("dropped_total", "clip", "busy"); dropped < 45 || store.memory.clips.Used.Load() > 3000 {
			t.Errorf("%d dropped, and %d bytes held", dropped, store.memory.clips.Used.Load())
		}
		close(hang)
		synctest.Wait()
		check(t, store.Close())
		if made, dropped := store.count("written_total"), store.count("dropped_total"); made == 0 || made+dropped != 50 {
			t.Errorf("of 50 clips, %d made and %d dropped", made, dropped)
		}
	})
}

// Whatever a camera sends, memory stays in bounds and every address that was given leads to a clip that starts on a keyframe.
func TestAnyStreamKeepsToItsMemory(t *testing.T) {
	_, sample := video(t, "64x64", encoders["h264"])
	still, random := stills(t, 1)[0], rand.New(rand.NewPCG(1, 2))
	for range 40 {
		const kinds = "kkpppppppppjgeebqw" // keyframe, picture, JPEG, gap, event, broken keyframe, quality, wait
		steps, limit := make([]byte, 80), 500+random.Int64N(30_000)
		for i := range steps {
			steps[i] = kinds[random.IntN(len(kinds))]
		}
		bubble(t, Config{}, func(t *testing.T, store rig) {
			store.memory.history = limit
			r := store.Camera("dock", CameraConfig{Clip: true, Events: Kinds(), Before: time.Second, After: time.Second})
			addresses, last := map[string]bool{}, capture.Packet{Received: time.Now()}
			for i, step := range steps {
				packet, isPacket := map[byte]capture.Packet{
					'k': sample[0], 'p': sample[1], 'j': still, 'g': {Codec: capture.H264, AfterGap: true}, 'b': {Codec: capture.H265, Keyframe: true},
				}[step]
				switch {
				case isPacket:
					packet.PTS, packet.AfterGap = time.Duration(i)*interval, step == 'g'
					last = play(r, []capture.Packet{packet})
				case step == 'e':
					addresses[cross(r, last).Clip] = true
				case step == 'q':
					addresses[r.Quality(time.Now()).Clip] = true
				default:
					time.Sleep(3 * time.Second)
				}
				if r.history.bytes > limit {
					t.Fatalf("%q: %d bytes held of %d", steps[:i+1], r.history.bytes, limit)
				}
			}
			check(t, store.Close())
			delete(addresses, "")
			for address := range addresses {
				if samplesOf(t, store.get(address))[0].IsNonSyncSample {
					t.Errorf("%q: a clip starts with no keyframe", steps)
				}
			}
		})
	}
}
