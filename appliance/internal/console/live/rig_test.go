package live

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"image"
	"image/jpeg"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"gantry/pipeline"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a hub on which a picture costs a fixed time, and which must end with every buffer handed back.
type rig struct {
	*Hub
	t    *testing.T
	pool *tensor.Pool
}

func newRig(t *testing.T, cost time.Duration) rig {
	r := rig{New(slog.New(slog.NewTextHandler(t.Output(), nil))), t, tensor.NewPool(nil)}
	r.share = 0.25
	r.costOf = func(work func()) time.Duration { work(); return cost }
	t.Cleanup(func() {
		r.Close()
		r.expectNothingHeld()
	})
	return r
}

func bubble(t *testing.T, cost time.Duration, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, cost)) })
}

func (r rig) expectNothingHeld() {
	r.t.Helper()
	if buffers, size := r.pool.Outstanding(), r.room.Host.Used.Load()+r.room.Device.Used.Load(); buffers != 0 || size != 0 {
		r.t.Errorf("%d buffers and %d bytes are held", buffers, size)
	}
}

func (r rig) expectCount(counters *prometheus.CounterVec, label string, want int) {
	r.t.Helper()
	if got := int(testutil.ToFloat64(counters.WithLabelValues(label))); got != want {
		r.t.Errorf("counted %d as %s, want %d", got, label, want)
	}
}

// camera gives flat pictures, whose grey and whose one box both tell the frame's number.
type camera struct {
	rig
	*Tap
	layout vision.Layout
	frame  uint64
}

func grey(frame uint64) byte { return byte(frame * 20) }

func (r rig) start(name string) *camera {
	c := &camera{rig: r, Tap: r.Camera(name)}
	c.resize(32, 16)
	c.become(pipeline.Bad, pipeline.ReasonStarting)
	c.become(pipeline.Good, pipeline.ReasonOK)
	return c
}

func (c *camera) resize(width, height int) {
	plane := vision.Plane{Pitch: width, Step: 1, SubX: 1, SubY: 1}
	c.layout = vision.Layout{Width: width, Height: height, SourceWidth: width, SourceHeight: height, Orientation: 1, Planes: [3]vision.Plane{plane, plane, plane}}
}

func (c *camera) become(quality pipeline.Quality, reason pipeline.Reason) {
	c.State(pipeline.State{Camera: c.name, Time: time.Now(), Quality: quality, Reason: reason})
}

func (c *camera) result(pixels *tensor.Tensor) pipeline.Result {
	c.frame++
	return pipeline.Result{
		Camera: c.name, Frame: c.frame, Time: time.Now(), Width: c.layout.SourceWidth, Height: c.layout.SourceHeight,
		Detections: []vision.Detection{{Label: "person", Track: c.frame}}, Picture: &vision.Picture{Layout: c.layout, Pixels: pixels},
	}
}

func (c *camera) take() pipeline.Result {
	pixels, err := tensor.New(c.pool, tensor.Uint8, int64(c.layout.Width*c.layout.Height))
	check(c.t, err)
	copy(pixels.Bytes(), bytes.Repeat([]byte{grey(c.frame + 1)}, pixels.Size()))
	return c.result(pixels)
}

func (c *camera) give(result pipeline.Result) {
	c.Detections(result)
	result.Picture.Release()
}

func (c *camera) analyse() { c.give(c.take()) }

// seen is a message, as a page reads it.
type seen struct {
	header
	AgeMs   int `json:"age_ms"`
	picture image.Image
}

// parse fails unless the picture, the boxes and the number are of one frame.
func parse(t *testing.T, message []byte) (s seen) {
	t.Helper()
	end := 4 + binary.BigEndian.Uint32(message)
	check(t, json.Unmarshal(message[4:end], &s))
	var err error
	s.picture, err = jpeg.Decode(bytes.NewReader(message[end:]))
	check(t, err)
	red, _, _, _ := s.picture.At(1, 1).RGBA()
	if off := int(red>>8) - int(grey(s.Frame)); off < -3 || off > 3 || s.Detections[0].Track != s.Frame {
		t.Fatalf("frame %d has the grey %d and the boxes %v", s.Frame, red>>8, s.Detections)
	}
	return s
}

// page is a viewer without a socket, for a bubble.
type page struct {
	*viewer
	t        *testing.T
	received uint64
}

func (r rig) view(wanted map[string]size) *page {
	p := &page{viewer: r.admit(), t: r.t}
	r.t.Cleanup(p.leave)
	p.watch(wanted)
	return p
}

// receive takes what may be sent now, and acknowledges none of it.
func (p *page) receive() (all []seen) {
	synctest.Wait()
	for f := p.next(); f != nil; f = p.next() {
		p.received++
		all = append(all, parse(p.t, append(f.preamble(0), f.jpeg...)))
	}
	return all
}

func (p *page) drain() (all []seen) {
	for {
		p.ack(p.received)
		more := p.receive()
		if all = append(all, more...); len(more) == 0 {
			return all
		}
	}
}

// expect wants just this frame, or with 0, none.
func (p *page) expect(frame uint64) seen {
	p.t.Helper()
	all := append(p.drain(), seen{})
	if all[0].Frame != frame || len(all) > 2 {
		p.t.Fatalf("got %d pictures, beginning with frame %d; want frame %d", len(all)-1, all[0].Frame, frame)
	}
	return all[0]
}
