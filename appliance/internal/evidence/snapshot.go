package evidence

import (
	"fmt"
	"image"
	"io"
	"slices"
	"time"

	"gantry/appliance/internal/annotate"
	"gantry/appliance/internal/still"
	"gantry/pipeline"
	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

const (
	plainQuality, annotatedQuality = 92, 85
	// A trail has a point every trailStep, for trailLength.
	trailStep, trailLength = 150 * time.Millisecond, 3 * time.Second
)

// snapshot is a picture on its way to two files.
type snapshot struct {
	recorder         *Recorder
	plain, annotated *promise
	picture          *still.Held
	// original is the camera's own JPEG, or nil.
	original []byte
	scene    annotate.Scene
}

// trails is the boxes of the last few seconds, oldest first.
type trails struct {
	times []time.Time
	boxes [][]vision.Detection
}

func (t *trails) add(result pipeline.Result) {
	if len(t.times) == 0 || result.Time.Sub(t.times[len(t.times)-1]) >= trailStep {
		t.forget(result.Time)
		t.times, t.boxes = append(t.times, result.Time), append(t.boxes, result.Detections)
	}
}

func (t *trails) forget(now time.Time) {
	old := 0
	for old < len(t.times) && now.Sub(t.times[old]) > trailLength {
		old++
	}
	t.times, t.boxes = slices.Delete(t.times, 0, old), slices.Delete(t.boxes, 0, old)
}

// snap queues a result's picture, and returns its two addresses. They are empty if it cannot be queued.
func (r *Recorder) snap(result pipeline.Result, events []count.Event) (plain, annotated string) {
	s := r.store
	var picture *still.Held
	if r.queued.Load() < picturesPerCamera {
		picture = s.memory.queued.Hold(result.Picture)
	}
	if picture == nil {
		s.metrics.drop(r.name, plainKind, busy)
		s.metrics.drop(r.name, annotatedKind, busy)
		return "", ""
	}
	r.trails.forget(result.Time)
	stamp := s.shelf.clock.next()
	stem := newStem(r.folder, result.Time, stamp)
	job := &snapshot{
		recorder: r, picture: picture,
		plain: s.shelf.promise(r.name, stem, stamp, plainKind), annotated: s.shelf.promise(r.name, stem, stamp, annotatedKind),
		scene: annotate.Scene{
			Title: r.name + result.Time.UTC().Format("  2006-01-02 15:04:05.000 UTC"),
			Width: picture.SourceWidth, Height: picture.SourceHeight, Counting: r.config.Counting,
			Detections: result.Detections, Earlier: slices.Clone(r.trails.boxes), Events: events,
		},
	}
	// Not every program turns a picture as its EXIF says, and boxes refer to the upright one.
	if picture.Orientation <= 1 {
		job.original = r.history.original(result.Time, result.PTS)
	}
	r.queued.Add(1)
	select {
	case s.snapshots <- job:
		return s.address(job.plain), s.address(job.annotated)
	default:
		picture.Release()
		r.queued.Add(-1)
		s.shelf.abandon(job.plain, busy)
		s.shelf.abandon(job.annotated, busy)
		return "", ""
	}
}

// encodeSnapshots rests for as long as it has worked, and so leaves detection most of even a small box.
func (s *Store) encodeSnapshots() {
	for job := range s.snapshots {
		began := time.Now()
		plain, annotated, err := job.encode()
		rested := time.Now().Add(time.Since(began))
		if err != nil {
			err = fmt.Errorf("%w: %w", unreadable, err)
			s.shelf.abandon(job.plain, err)
			s.shelf.abandon(job.annotated, err)
		} else {
			s.shelf.fulfil(job.plain, int64(len(plain)), writing(plain))
			s.shelf.fulfil(job.annotated, int64(len(annotated)), writing(annotated))
		}
		job.recorder.queued.Add(-1)
		select {
		case <-time.After(time.Until(rested)):
		case <-s.closing:
		}
	}
}

func (job *snapshot) encode() (plain, annotated []byte, err error) {
	canvas, err := job.canvas()
	if err != nil {
		return nil, nil, err
	}
	if plain = job.original; plain == nil {
		if plain, err = still.JPEG(canvas, plainQuality); err != nil {
			return nil, nil, err
		}
	}
	if err := job.scene.Draw(canvas); err != nil {
		return nil, nil, err
	}
	annotated, err = still.JPEG(canvas, annotatedQuality)
	return plain, annotated, err
}

// canvas copies the picture and lets it go.
func (job *snapshot) canvas() (*image.RGBA, error) {
	defer job.picture.Release()
	if err := job.picture.Pixels.Fetch(); err != nil {
		return nil, err
	}
	return job.picture.RGBA(), nil
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}
