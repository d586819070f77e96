package bench

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"gantry/pipeline/infer"
)

const (
	testCard  = "testsrc=s=320x180:r=10"
	stepNames = "letterbox_queue letterbox queue network nms_queue nms"
)

func TestNetwork(t *testing.T) {
	b := newBench(t, 160)
	r, err := b.Network(t.Context(), Shape{Batch: 3})
	must(t, err)
	sound(t, r, "network")
	contains(t, r.String(), "160x96, batch 3")
	if stats := b.network.Statistics(); stats.Items != 3*stats.Batches {
		t.Errorf("%d pictures ran in %d batches", stats.Items, stats.Batches)
	}
	for shape, want := range map[Shape]string{{Batch: 33}: "at most 32", {Width: 100, Height: 96}: "multiples of 32"} {
		_, err := b.Network(t.Context(), shape)
		refused(t, err, want)
	}
}

type timerFunc func(batch, height, width, rounds int) (time.Duration, error)

func (f timerFunc) TimeNetwork(_ context.Context, batch, height, width, rounds int) (time.Duration, error) {
	return f(batch, height, width, rounds)
}

func TestNetworkTakesTheDevicesOwnTime(t *testing.T) {
	shape, lastRounds := Shape{Batch: 32, Width: 640, Height: 384}, 0
	clock := time.NewTicker(time.Millisecond)
	defer clock.Stop()
	card := timerFunc(func(batch, height, width, rounds int) (time.Duration, error) {
		if got := (Shape{batch, width, height}); got != shape {
			t.Errorf("timed %v, want %v", got, shape)
		}
		lastRounds = rounds
		<-clock.C
		return 2 * time.Millisecond, nil
	})
	r, err := newBench(t, 160).timeBatches(t.Context(), shape, onDevice(t.Context(), card, shape))
	must(t, err)
	if r.PerSecond != 16000 || lastRounds != 50 {
		t.Errorf("%g a second from %d rounds, want 16000 from 50", r.PerSecond, lastRounds)
	}
}

func TestJPEG(t *testing.T) {
	b, picture := newBench(t, 320), renderPicture(t, testCard)
	r, err := b.JPEG(t.Context(), picture, 0)
	must(t, err)
	sound(t, r, "decode_queue decode "+stepNames+" other")
	if r.Concurrency <= b.Detector.Capacity() || r.OutsideNetwork != nil || *r.MeanBoxes == 0 || r.Fused {
		t.Errorf("in process:\n%s", r)
	}
	remote, err := b.GRPC(t.Context(), picture)
	must(t, err)
	sound(t, remote, "decode_queue decode "+stepNames+" other")
	contains(t, remote.String(), "320x180 JPEG to boxes over gRPC", "outside network", "libjpeg-turbo at full size")
	if *remote.MeanBoxes != *r.MeanBoxes || remote.Beside.Ratio != remote.Beside.Latency.P50/remote.Latency.P50 {
		t.Errorf("in process:\n%s\nover gRPC:\n%s", r, remote)
	}
}

func TestVideo(t *testing.T) {
	b := newBench(t, 320)
	for name, c := range map[string]struct{ flags, stages, decoder string }{
		"live.mp4":      {liveH264, "decode copy ", "libavcodec"},
		"reordered.mp4": {"-pix_fmt yuv420p -c:v libx264 -bf 2", "decode copy ", "libavcodec"},
		"a.mjpeg":       {"", "decode ", "libjpeg-turbo"},
	} {
		r, err := b.Video(t.Context(), renderClip(t, name, testCard, c.flags), VideoOptions{Streams: 2, InFlight: 2})
		must(t, err)
		sound(t, r, c.stages+stepNames+" other")
		if r.Decoders[c.decoder] == 0 || *r.MeanBoxes == 0 || r.Beside.Ratio != r.PerSecond/r.Beside.PerSecond {
			t.Errorf("%s:\n%s", name, r)
		}
	}
}

func TestDamagedVideoFailsTheRun(t *testing.T) {
	b, clip := newBench(t, 160), renderClip(t, "a.mjpeg", testCard, "")
	clip.packets[1].Data = clip.packets[1].Data[:20]
	r, err := b.Video(t.Context(), clip, VideoOptions{Streams: 1, InFlight: 1})
	must(t, err)
	refused(t, r.Err(), "do not count")

	clip.packets[0] = clip.packets[1]
	_, err = b.Video(t.Context(), clip, VideoOptions{InFlight: 1})
	refused(t, err, "a.mjpeg")
}

func TestBadFilesAreNamed(t *testing.T) {
	for name, content := range map[string]string{"empty": "", "text": "hello", "cut": "\xff\xd8\xff\xe0"} {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := ReadPicture(path)
		refused(t, err, path)
		_, err = ReadClip(t.Context(), path, silent)
		refused(t, err, path)
	}
}

func TestWarmUpWaitsForTuning(t *testing.T) {
	b := newBench(t, 160)
	for note, tuning := range map[string]func(asked int32) bool{
		"":                        func(asked int32) bool { return asked < 10 },
		"tuned during the measur": func(asked int32) bool { return asked > 1 },
		"raise --warm-up":         func(int32) bool { return true },
	} {
		var asked atomic.Int32
		b.tuning, b.WarmUp = func() bool { return tuning(asked.Add(1)) }, time.Minute
		if tuning(1) && tuning(math.MaxInt32) {
			b.WarmUp = pollPeriod
		}
		w, err := b.measure(t.Context(), load{
			run: func(ctx context.Context) error { <-ctx.Done(); return nil }, flowing: func(time.Time) bool { return true },
		})
		must(t, err)
		r := b.newReport("network", w, Failures{})
		if contains(t, r.String(), note); r.Warm != (note == "") {
			t.Errorf("%q: warm is %v", note, r.Warm)
		}
	}
}

func TestALostDeviceOrAnInterruptEndsTheRun(t *testing.T) {
	b := newBench(t, 160)
	b.Duration = time.Hour
	_, err := b.measure(t.Context(), new(tally).repeat(2, func() (sample, error) { return sample{}, infer.ErrDeviceLost }))
	if !errors.Is(err, infer.ErrDeviceLost) {
		t.Errorf("got %v", err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	_, err = b.measure(ctx, new(tally).repeat(2, func() (sample, error) { interrupt(); return sample{}, nil }))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheWindowCounts(t *testing.T) {
	start := time.Now()
	var outcomes tally
	for i := -50; i < 250; i++ {
		outcomes.samples = append(outcomes.samples, sample{end: start.Add(time.Duration(i) * 10 * time.Millisecond), took: time.Duration(i+1) * time.Millisecond})
	}
	got := outcomes.summarise(&window{start: start, end: start.Add(2 * time.Second)})
	if want := (summary{count: 200, perSecond: 100, latency: Latency{100.5, 100, 190, 198, 200}}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// On a GPU the fused steps take no time of their own.
func TestStagesOfAFusedEnsemble(t *testing.T) {
	const ms = time.Millisecond
	b, r := newBench(t, 160), &Report{Benchmark: "jpeg", Card: "H100", Latency: Latency{Mean: 10}, MeanBoxes: new(3.0), DeviceBytes: new(5 << 20)}
	b.addSteps(r, &window{
		before: counters{models: map[string]infer.Statistics{"net": {Succeeded: 1, Items: 1, Batches: 1, ComputeTime: time.Second}}},
		after: counters{models: map[string]infer.Statistics{
			"net_decode":    {Succeeded: 64, ComputeTime: 128 * ms},
			"net_letterbox": {Succeeded: 64}, "net_nms": {Succeeded: 64},
			"net": {Succeeded: 65, Items: 65, Batches: 3, QueueTime: 192 * ms, ComputeTime: time.Second + 256*ms},
		}},
	})
	r.addRest()
	if r.setOutsideNetwork(); r.OutsideNetwork != nil {
		t.Error("a share outside the network is given, though letterbox and NMS are inside")
	}
	contains(t, r.String(), "H100", "decode               2.000", "queue                3.000", "4.000  with letterbox and NMS",
		"other                1.000", "mean batch         32.0", "5 MiB")
}
