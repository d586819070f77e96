package cuda

import (
	"context"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

// fusion is letterbox, network and NMS in one pass: pixels go up once, and only boxes come down.
type fusion struct {
	executor  *executor
	letterbox steps.Letterboxer
	nms       steps.Suppressor
}

// Fuse implements infer.Fuser.
func (e *executor) Fuse(before, after infer.Executor) infer.Fusion {
	letterbox, isLetterbox := before.(steps.Letterboxer)
	nms, isNMS := after.(steps.Suppressor)
	if m := e.replicas[0].model; !isLetterbox || !isNMS || !letterbox.Bilinear() || m.head == nil || m.network.Input.Channels != 3 {
		return nil
	}
	return &fusion{e, letterbox, nms}
}

const onHost = -1

// picture is a fused request.
type picture struct {
	fusion      *fusion
	layout      vision.Layout
	geometry    steps.Geometry
	suppression steps.Suppression
	// gpu holds the pixels at address, unless it is onHost.
	gpu     int
	address uintptr
}

func (f *fusion) Prepare(ctx context.Context, request *infer.Request) (infer.FusedWork, error) {
	p := &picture{fusion: f, gpu: onHost}
	var err error
	if p.layout, p.geometry, err = f.letterbox.Place(request); err != nil {
		return nil, err
	}
	if p.suppression, err = f.nms.Suppression(request); err != nil {
		return nil, err
	}
	if memory := request.Inputs[steps.Pixels].Device(); memory != nil {
		p.gpu, p.address = memory.Location()
	}
	// A new size is planned here, so that it holds up no batch of another.
	for _, r := range f.executor.replicas {
		if err := r.shelf.await(ctx, order{Shape: p.shape()}); err != nil {
			return nil, explain(r.device, err)
		}
	}
	return p, nil
}

func (p *picture) shape() layers.Shape {
	return layers.Shape{Batch: 1, Height: p.geometry.InputHeight, Width: p.geometry.InputWidth}
}

// BatchKey keeps apart the pictures of different cards. Those in host memory go with the first card's.
func (p *picture) BatchKey() any {
	return [3]int{p.geometry.InputHeight, p.geometry.InputWidth, max(p.gpu, 0)}
}

// slot describes the picture to the kernels, with its pixels at that address.
func (p *picture) slot(pixels gpu.Address) slot {
	g, l := p.geometry, p.layout
	s := slot{
		toRGB: l.Color.Matrix(), left: int32(g.Left), top: int32(g.Top), width: int32(g.Width), height: int32(g.Height),
		confidence: p.suppression.Confidence, iou: p.suppression.IoU,
		agnostic: flag(p.suppression.Agnostic), everyClass: flag(p.suppression.EveryClass),
	}
	// EXIF's orientations: 5 to 8 store the upright picture's columns as rows, and either stored axis may run backwards.
	o := l.Orientation
	acrossBy, downBy, counts := 0, 1, [2]int{g.Width, g.Height}
	if o >= 5 {
		acrossBy, downBy = 1, 0
	}
	for i, plane := range l.Planes {
		s.planes[i] = devicePlane{
			data: pixels.Plus(plane.Offset), pitch: int32(plane.Pitch), step: int32(plane.Step),
			width: int32(divideUp(l.Width, plane.SubX)), height: int32(divideUp(l.Height, plane.SubY)),
			across: sampling(acrossBy, counts[acrossBy], float64(l.Width)/float64(plane.SubX), o == 2 || o == 3 || o == 7 || o == 8),
			down:   sampling(downBy, counts[downBy], float64(l.Height)/float64(plane.SubY), o == 3 || o == 4 || o == 6 || o == 7),
		}
	}
	return s
}

// sampling returns the coefficients of x, y and 1 that take the centres of count pixels along axis 0 or 1
// onto a stored axis that is so many samples long.
func sampling(axis, count int, samples float64, backwards bool) (coefficients [3]float32) {
	scale, start := samples/float64(count), 0.0
	if backwards {
		scale, start = -scale, samples
	}
	coefficients[axis], coefficients[2] = float32(scale), float32(start+scale/2-0.5)
	return coefficients
}
