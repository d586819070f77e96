package pipeline

import (
	"bytes"
	"context"
	"flag"
	"image"
	"image/jpeg"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/capture"
	"gantry/internal/testenv"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func TestMain(m *testing.M) {
	testenv.Libraries()
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line may set another
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// The camera tests run on synctest's clock, where a sleep is exact and takes no real time.

// fakeModel takes a set time to find the same things in every picture.
type fakeModel struct {
	pool  *tensor.Pool
	delay time.Duration
	finds []vision.Detection

	mu            sync.Mutex
	err           error
	parameters    map[string]any
	running, peak int
	began         time.Time
}

func (m *fakeModel) Infer(ctx context.Context, request *infer.Request) (infer.Tensors, error) {
	m.mu.Lock()
	m.running++
	m.peak, m.parameters, m.began = max(m.peak, m.running), request.Parameters, time.Now()
	m.mu.Unlock()
	pause(ctx, m.delay)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running--
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if m.err != nil {
		return nil, m.err
	}
	return steps.DetectionOutputs(m.pool, m.finds)
}

func (m *fakeModel) RunningFor() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running == 0 {
		return 0
	}
	return time.Since(m.began)
}

func (m *fakeModel) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err = err
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

type sourceFunc func(ctx context.Context, deliver func(capture.Packet)) error

func (f sourceFunc) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	return f(ctx, deliver)
}

// feed is a camera that sends a packet every period, and can be made silent.
type feed struct {
	period time.Duration
	packet func(i int) capture.Packet // nil sends JPEGs
	silent atomic.Bool
}

func (f *feed) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	var picture bytes.Buffer
	if err := jpeg.Encode(&picture, image.NewGray(image.Rect(0, 0, 32, 16)), nil); err != nil {
		return err
	}
	for i := 0; ; {
		if !f.silent.Load() {
			packet := capture.Packet{Codec: capture.JPEG, Data: picture.Bytes(), Keyframe: true}
			if f.packet != nil {
				packet = f.packet(i)
			}
			packet.AfterGap, packet.Received, packet.PTS = packet.AfterGap || i == 0, time.Now(), time.Duration(i)*f.period
			deliver(packet)
			i++
		}
		if !pause(ctx, f.period) {
			return ctx.Err()
		}
	}
}

type hook struct{ atomic.Pointer[func() error] }

func (h *hook) run() error {
	if f := h.Load(); f != nil {
		return (*f)()
	}
	return nil
}

// fakeVideo takes a set time over each packet, and counts what becomes of its frames.
type fakeVideo struct {
	pool             *tensor.Pool
	delay            time.Duration
	held, copied     atomic.Int64
	missedReferences atomic.Int64
	// beforeDecode and beforeCopy, if set, run first, and may block or fail the call.
	beforeDecode, beforeCopy hook

	last    time.Duration
	period  time.Duration
	started bool
	dropped uint64
}

func (v *fakeVideo) Decode(packet capture.Packet, emit func(decode.Frame)) error {
	if err := v.beforeDecode.run(); err != nil {
		return err
	}
	if v.started = packet.Keyframe || v.started && !packet.AfterGap; !v.started {
		v.dropped++
		return nil
	}
	if !packet.Keyframe && packet.PTS != v.last+v.period {
		v.missedReferences.Add(1)
	}
	v.last = packet.PTS
	time.Sleep(v.delay)
	v.held.Add(1)
	emit(decode.Frame{PTS: packet.PTS, Received: packet.Received, Surface: v})
	return nil
}

func (v *fakeVideo) Picture(decode.Fit) (*vision.Picture, error) {
	if err := v.beforeCopy.run(); err != nil {
		return nil, err
	}
	v.copied.Add(1)
	pixels, err := tensor.New(v.pool, tensor.Uint8, 1)
	plane := vision.Plane{Pitch: 1, Step: 1, SubX: 1, SubY: 1}
	return &vision.Picture{Pixels: pixels, Layout: vision.Layout{
		Width: 1, Height: 1, SourceWidth: 1, SourceHeight: 1, Orientation: 1, Planes: [3]vision.Plane{plane, plane, plane},
	}}, err
}

func (v *fakeVideo) Release()                       { v.held.Add(-1) }
func (v *fakeVideo) Flush(func(decode.Frame)) error { return nil }
func (v *fakeVideo) Dropped() uint64                { return v.dropped }
func (v *fakeVideo) Close()                         {}

// rig is a detector for people, cars and trucks, which always finds two people and a car.
type rig struct {
	t        *testing.T
	model    *fakeModel
	detector *Detector
	video    *fakeVideo // nil leaves the real decoder
}

func newRig(t *testing.T, delay time.Duration) *rig {
	model := &fakeModel{pool: tensor.NewPool(nil), delay: delay,
		finds: []vision.Detection{{ClassID: 0, Score: 0.9}, {ClassID: 1, Score: 0.6}, {ClassID: 0, Score: 0.3}}}
	t.Cleanup(func() {
		if n := model.pool.Outstanding(); n != 0 {
			t.Errorf("%d buffers outstanding", n)
		}
	})
	return &rig{t: t, model: model, detector: newDetector("fake", model, infer.Description{}, 0, []string{"person", "car", "", "truck"})}
}

// videoFeed sends H.264 to a fake decoder that takes delay over each packet.
func (r *rig) videoFeed(period, delay time.Duration, keyframe func(i int) bool) *feed {
	r.video = &fakeVideo{pool: r.model.pool, delay: delay, period: period}
	r.t.Cleanup(func() {
		if held, missed := r.video.held.Load(), r.video.missedReferences.Load(); held != 0 || missed != 0 {
			r.t.Errorf("%d frames not released, %d decoded without their references", held, missed)
		}
	})
	return &feed{period: period, packet: func(i int) capture.Packet { return capture.Packet{Codec: capture.H264, Keyframe: keyframe(i)} }}
}

// watched is a running camera and all that it has reported.
type watched struct {
	t      *testing.T
	camera *Camera
	stop   func() error

	mu      sync.Mutex
	results []Result
	states  []State
}

func (r *rig) start(config CameraConfig) *watched {
	r.t.Helper()
	config.Name, config.Pool = "dock", r.model.pool
	config.Detectors = append([]*Detector{r.detector}, config.Detectors...)
	w := &watched{t: r.t}
	var err error
	if w.camera, err = NewCamera(config, w); err != nil {
		r.t.Fatal(err)
	}
	if r.video != nil {
		w.camera.openVideo = func(capture.Codec, decode.VideoOptions) (decode.Video, error) { return r.video, nil }
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- w.camera.Run(ctx) }()
	w.stop = sync.OnceValue(func() error { cancel(); return <-done })
	r.t.Cleanup(func() { _ = w.stop() })
	return w
}

func (w *watched) Detections(result Result) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.results = append(w.results, result)
}

func (w *watched) State(state State) {
	if good := state.Quality == Good; (state.Counts != nil) != good || (state.Zones != nil) != good || (state.Rules != nil) != good {
		w.t.Errorf("quality %s with counts %v", state.Quality, state.Counts)
	}
	if w.camera != nil {
		w.camera.State() // must not deadlock
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.states = append(w.states, state)
}

func (w *watched) seen() ([]Result, []State) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.results), slices.Clone(w.states)
}

// expect checks every reason reported so far, and returns the last state.
func (w *watched) expect(want ...Reason) State {
	w.t.Helper()
	_, states := w.seen()
	var got []Reason
	for _, state := range states {
		got = append(got, state.Reason)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("reasons %v, want %v", got, want)
	}
	return states[len(states)-1]
}

func newDetector(name string, model watchedModel, network infer.Description, maxBatch int, labels []string) *Detector {
	return &Detector{newServed(name, &edition{ensemble: model, network: network, maxBatch: maxBatch, labels: labels})}
}
