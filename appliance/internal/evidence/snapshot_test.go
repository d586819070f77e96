package evidence

import (
	"bytes"
	"errors"
	"image"
	"image/jpeg"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/capture"
	"gantry/internal/testenv"
	"gantry/pipeline"
	"gantry/pipeline/count"
	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const side = 400

// card is a GPU's memory that holds a picture of one grey.
type card struct {
	grey     byte
	age      time.Duration
	fault    error
	hang     chan struct{} // if not nil, Download waits for it
	released bool
}

func (*card) Location() (int, uintptr) { return 0, 0 }
func (c *card) Release()               { c.released = true }
func (c *card) Download(to []byte) error {
	if c.hang != nil {
		<-c.hang
	}
	copy(to, bytes.Repeat([]byte{c.grey}, len(to)))
	return c.fault
}

// analyse reports a result whose picture is on the card, and is only lent.
func analyse(r *Recorder, memory *card, events ...count.Event) []feed.Evidence {
	plane := vision.Plane{Pitch: side, Step: 1, SubX: 1, SubY: 1}
	picture := &vision.Picture{Pixels: tensor.OnDevice(memory, side*side), Layout: vision.Layout{
		Width: side, Height: side, SourceWidth: side, SourceHeight: side, Orientation: 1, Planes: [3]vision.Plane{plane, plane, plane},
	}}
	defer picture.Release()
	return r.Result(pipeline.Result{Time: time.Now().Add(-memory.age), Width: side, Height: side, Picture: picture, Events: events})
}

func picture(t *testing.T, data []byte) image.Image {
	t.Helper()
	decoded, err := jpeg.Decode(bytes.NewReader(data))
	check(t, err)
	return decoded
}

func expectColor(t *testing.T, picture image.Image, x, y int, want [3]int, within int) {
	t.Helper()
	r, g, b, _ := picture.At(x, y).RGBA()
	for i, got := range [3]int{int(r >> 8), int(g >> 8), int(b >> 8)} {
		if max(got-want[i], want[i]-got) > within {
			t.Fatalf("at %d, %d: %d %d %d, want %v", x, y, r>>8, g>>8, b>>8, want)
		}
	}
}

func TestASnapshotIsTheFrameOfItsEvents(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		gate := count.Line{Name: "gate", From: count.Point{X: 0.5, Y: 1}, To: count.Point{X: 0.5}}
		r := store.Camera("dock", CameraConfig{Snapshot: true, Counting: count.Config{Lines: []count.Line{gate}}})
		before, cause, after := &card{grey: 10}, &card{grey: 60}, &card{grey: 200}
		analyse(r, before)
		got := analyse(r, cause, crossing, crossing)
		analyse(r, after)
		if got[0] != got[1] || got[0].Clip != "" {
			t.Fatalf("got %v", got)
		}
		plain, annotated := picture(t, store.get(got[0].Snapshot)), picture(t, store.get(got[0].Annotated))
		expectColor(t, plain, side/2, 300, [3]int{60, 60, 60}, 1)
		expectColor(t, annotated, 100, 300, [3]int{60, 60, 60}, 1)
		expectColor(t, annotated, side/2, 300, [3]int{235, 220, 100}, 60)
		if !before.released || !cause.released || !after.released || store.count("files") != 2 {
			t.Errorf("%v %v %v, and %d files", before, cause, after, store.count("files"))
		}
	})
}

func TestAFaultHasTheLastPictureBeforeIt(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		r := store.Camera("dock", CameraConfig{Snapshot: true, Events: []string{QualityChanged}})
		older, last, left := &card{grey: 10}, &card{grey: 60}, &card{}
		analyse(r, older)
		analyse(r, last)
		expectColor(t, picture(t, store.get(r.Quality(time.Now()).Snapshot)), 9, 9, [3]int{60, 60, 60}, 1)
		analyse(r, &card{age: time.Second})
		if got := r.Quality(time.Now()); got != (feed.Evidence{}) {
			t.Errorf("the return from a fault shows the picture from before it: %v", got)
		}
		analyse(r, left)
		check(t, store.Close())
		if !older.released || !last.released || !left.released {
			t.Errorf("%v %v %v", older, last, left)
		}
	})
}

func TestAFloodHoldsFewPictures(t *testing.T) {
	for name, c := range map[string]struct{ budget, held int }{"of one camera": {devicePictures, picturesPerCamera}, "on a GPU": {3 * side * side, 3}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, Config{}, func(t *testing.T, store rig) {
				hang := make(chan struct{})
				store.memory.queued.Device.Limit = int64(c.budget)
				r, promised := store.Camera("dock", CameraConfig{Snapshot: true}), 0
				for range 30 {
					if analyse(r, &card{hang: hang}, crossing)[0].Snapshot != "" {
						promised++
					}
				}
				close(hang)
				check(t, store.Close())
				if promised != c.held || store.count("written_total", "snapshot") != c.held || store.count("dropped_total", "snapshot", "busy") != 30-c.held ||
					store.memory.queued.Device.Used.Load() != 0 {
					t.Errorf("%d promised, %d files made, %d dropped", promised, store.count("written_total"), store.count("dropped_total"))
				}
			})
		})
	}
}

func TestALostGPUIsNoBlankSnapshot(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		lost := &card{fault: errors.New("the card has gone")}
		got := analyse(store.Camera("dock", CameraConfig{Snapshot: true}), lost, crossing)[0]
		synctest.Wait()
		if store.status(got.Snapshot) != http.StatusNotFound || store.count("dropped_total", "unreadable") != 2 || !lost.released {
			t.Errorf("got %v; the log has: %s", got, store.log)
		}
	})
}

func TestACamerasOwnJPEGIsKeptIfAnyProgramReadsIt(t *testing.T) {
	for name, kept := range map[string]bool{
		"go/video-001.jpeg": true, "libjpeg-turbo/testimgari.jpg": false, "orientation/Portrait_6.jpg": false, "image-rs/mjpeg.jpg": false,
	} {
		data, err := os.ReadFile(testenv.Data(t, "jpeg/"+name))
		check(t, err)
		bubble(t, Config{}, func(t *testing.T, store rig) {
			pool := tensor.NewPool(nil)
			cause, err := decode.Image(data, pool, decode.Fit{Width: 64, Height: 64})
			check(t, err)
			if cause.SourceWidth > 1000 {
				cause.SourceWidth, cause.SourceHeight = cause.Upright() // for speed
			}
			r := store.Camera("dock", CameraConfig{Snapshot: true})
			packet := play(r, []capture.Packet{{Codec: capture.JPEG, Keyframe: true, Data: data}})
			play(r, stills(t, 5))
			got := r.Result(pipeline.Result{Time: packet.Received, Picture: cause, Events: []count.Event{crossing}})[0]
			cause.Release()
			plain := store.get(got.Snapshot)
			if size := picture(t, plain).Bounds().Size(); bytes.Equal(plain, data) != kept || size != image.Pt(cause.SourceWidth, cause.SourceHeight) || pool.Outstanding() != 0 {
				t.Errorf("%s: %v, kept %v, %d buffers out", name, size, bytes.Equal(plain, data), pool.Outstanding())
			}
		})
	}
}
