// Package detect runs a detector over images, folders, videos and cameras, and prints what it finds in their order.
package detect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"

	"gantry/appliance/internal/annotate"
	"gantry/appliance/internal/sources"
	"gantry/pipeline"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// Options describe one run.
type Options struct {
	Detector *pipeline.Detector
	Pool     *tensor.Pool
	// GPU decodes what it can, unless it is nil.
	GPU        *decode.GPU
	Thresholds pipeline.Thresholds
	// MaxFrames is the most pictures taken from each video or camera. 0 means all.
	MaxFrames uint64
	// Annotated gets a copy of each picture with its boxes, unless it is nil.
	Annotated *annotate.Folder
	JSON      bool
	// Trust says which certificates cameras may show.
	Trust sources.Trust
	// Results go to Out, and the faults of single inputs to Faults.
	Out, Faults io.Writer
	Log         *slog.Logger
	// Collect, unless it is nil, takes each result in place of Out, with the place of its input. Cameras give no layout.
	Collect func(input int, picture vision.Layout, found []vision.Detection) error
}

// job is one picture, or one fault, on its way to the printer.
type job struct {
	line
	input int // its place among the inputs
	err   error
	done  chan struct{}
}

type run struct {
	Options
	// jobs are in order of input. Its size bounds the pictures in flight.
	jobs chan *job
	// cores bounds the decoding and drawing, which hold whole pictures at full size.
	cores chan struct{}
}

// Run works through the arguments. A bad input is reported to Faults, spares the rest, and makes Run return an error.
func Run(ctx context.Context, arguments []string, options Options) error {
	inputs, skipped := listInputs(arguments)
	if skipped > 0 {
		options.Log.Info("skipping what is not a JPEG or PNG image in the folders", "entries", skipped)
	}
	cores := runtime.GOMAXPROCS(0)
	// While the network works on one load of pictures, the next is decoded.
	r := &run{Options: options, jobs: make(chan *job, 2*options.Detector.Capacity()+cores), cores: make(chan struct{}, cores)}
	work, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		defer close(r.jobs)
		for i := 0; i < len(inputs) && work.Err() == nil; i++ {
			r.read(work, i, inputs[i], i == len(inputs)-1)
		}
	}()

	failed, reached := r.print(work, stop)
	// An interrupt is the usual way to leave a camera.
	leftCamera := ctx.Err() != nil && reached == len(inputs)-1 && inputs[reached].kind == cameraInput
	switch {
	case work.Err() != nil && !leftCamera:
		return context.Cause(work)
	case failed > 0:
		return fmt.Errorf("%d of %d inputs failed", failed, len(inputs))
	}
	return nil
}

// print waits for every job. It returns how many inputs had a fault, and the place of the last that gave a result.
func (r *run) print(ctx context.Context, stop context.CancelCauseFunc) (failed, reached int) {
	faults := map[int]int{}
	reached = -1
	for j := range r.jobs {
		<-j.done
		switch {
		case ctx.Err() != nil && j.err != nil:
		case errors.Is(j.err, infer.ErrDeviceLost):
			stop(j.err)
		case j.err != nil:
			faults[j.input]++
			printFault(r.Faults, j, faults[j.input])
		case r.Collect != nil:
			if err := r.Collect(j.input, j.layout, j.Detections); err != nil {
				stop(err)
			}
		default:
			reached = j.input
			if err := j.write(r.Out, r.JSON); err != nil {
				stop(fmt.Errorf("write the results: %w", err))
			}
		}
	}
	return len(faults), reached
}

// read queues the jobs of one input.
func (r *run) read(ctx context.Context, place int, in input, last bool) {
	err := in.err
	switch {
	case err != nil:
	case in.kind == imageInput:
		r.start(place, in, 0, OpenImage(in.location, r.Pool, r.GPU), r.detecting(ctx))
	case in.kind == videoInput:
		err = r.readVideo(ctx, place, in)
	default:
		if !last && r.MaxFrames == 0 {
			r.Log.Warn("the later inputs wait until this camera ends; set --max-frames to move on", "camera", in.source)
		}
		err = r.readCamera(ctx, place, in)
	}
	if err != nil {
		r.fail(place, in, err)
	}
}

func (r *run) fail(place int, in input, err error) {
	j := &job{line: line{Source: in.source}, input: place, err: err, done: make(chan struct{})}
	close(j.done)
	r.jobs <- j
}

// start takes over a surface, waits for room, and has find fill in its line in the background.
func (r *run) start(place int, in input, frame uint64, surface decode.Surface, find func(decode.Surface, *line) error) {
	j := &job{line: line{Source: in.source, Frame: frame}, input: place, done: make(chan struct{})}
	r.jobs <- j
	if r.Annotated != nil {
		j.Annotated, j.err = r.Annotated.Reserve(in.stem, frame)
	}
	go func() {
		defer close(j.done)
		defer surface.Release()
		if j.err == nil {
			j.err = find(surface, &j.line)
		}
		if j.err == nil && j.Annotated != "" {
			j.err = r.annotate(surface, &j.line)
		}
		if j.err != nil && j.Annotated != "" {
			_ = os.Remove(j.Annotated) // at worst an empty file stays
		}
	}()
}

// detecting returns the work for a picture that has yet to meet the detector.
func (r *run) detecting(ctx context.Context) func(decode.Surface, *line) error {
	return func(surface decode.Surface, l *line) error {
		r.cores <- struct{}{}
		picture, err := surface.Picture(r.Detector.Fit())
		<-r.cores
		if err != nil {
			return err
		}
		defer picture.Release()
		l.Width, l.Height, l.layout = picture.SourceWidth, picture.SourceHeight, picture.Layout
		l.Detections, err = r.Detector.Detect(ctx, picture, r.Thresholds)
		return err
	}
}

// annotate decodes again, at full size, so that asking for pictures does not change the boxes.
func (r *run) annotate(surface decode.Surface, l *line) error {
	r.cores <- struct{}{}
	defer func() { <-r.cores }()
	picture, err := surface.Picture(decode.Fit{})
	if err != nil {
		return err
	}
	defer picture.Release()
	if err := picture.Pixels.Fetch(); err != nil {
		return err
	}
	canvas := picture.RGBA()
	if err := annotate.Draw(canvas, l.Width, l.Height, l.Detections); err != nil {
		return err
	}
	return annotate.Save(l.Annotated, canvas)
}

// OpenImage returns an image file as Run reads it.
func OpenImage(path string, pool *tensor.Pool, gpu *decode.GPU) decode.Surface {
	return &imageFile{path: path, pool: pool, gpu: gpu}
}

// imageFile is read when it is first wanted, and only once, as it may be a pipe.
type imageFile struct {
	path string
	pool *tensor.Pool
	gpu  *decode.GPU
	data []byte
}

func (f *imageFile) Picture(fit decode.Fit) (picture *vision.Picture, err error) {
	if f.data == nil {
		if f.data, err = readImage(f.path); err != nil {
			return nil, err
		}
	}
	return f.gpu.Image(f.data, f.pool, fit)
}

func (f *imageFile) Release() { f.data = nil }
