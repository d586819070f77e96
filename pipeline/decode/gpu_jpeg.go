package decode

import (
	"math/rand/v2"

	"gantry/pipeline/internal/baseline"
	"gantry/pipeline/internal/native/jpeg"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// Below this a picture is decoded on the CPU sooner than it is handed over; above it, it would crowd out many frames.
const (
	leastGPUPixels = 320 * 200
	mostGPUPixels  = 4096 * 3072
)

// Image is the package's Image, on the card where that is faster. When the card has enough to do, idle cores help.
// A zero Fit asks for libjpeg's exact pixels, and always gets the CPU.
func (g *GPU) Image(data []byte, pool *tensor.Pool, fit Fit) (*vision.Picture, error) {
	if g == nil {
		return Image(data, pool, fit)
	}
	if job := g.jpegJob(data, fit); job != nil {
		if !g.jpegs.submit(job) {
			defer func() { <-g.jpegs.helpers }()
		} else if g.jpegs.await(job); job.picture != nil { // if not, the CPU says what is wrong with it, if anything is
			g.jpegsOnGPU.Add(1)
			return job.picture, nil
		}
	}
	g.cores <- struct{}{}
	defer func() { <-g.cores }()
	g.jpegsOnCPU.Add(1)
	return Image(data, pool, fit)
}

// jpegJob returns nil for a picture that is not for the card.
func (g *GPU) jpegJob(data []byte, fit Fit) *jpegJob {
	if fit == (Fit{}) {
		return nil
	}
	job := newJPEGJob(data)
	if job == nil || g.startJPEG() != nil {
		return nil
	}
	return job
}

// jpegJob is one picture for nvJPEG. After done, picture is nil if it failed.
type jpegJob struct {
	file        *baseline.Sealed
	layout      vision.Layout
	size        int
	taken, done chan struct{}
	picture     *vision.Picture
}

func newJPEGJob(data []byte) *jpegJob {
	file := baseline.Parse(data)
	if file == nil {
		return nil
	}
	frame, err := jpeg.Describe(data, 1)
	if pixels := frame.Width * frame.Height; err != nil || frame.Color != jpeg.YCbCr || pixels < leastGPUPixels || pixels > mostGPUPixels {
		return nil
	}
	sealed := file.Seal(rand.Uint32())
	if sealed == nil {
		return nil
	}
	job := &jpegJob{file: sealed, layout: fullSize(frame.Width, frame.Height, exifOrientation(jpegEXIF(data))),
		taken: make(chan struct{}), done: make(chan struct{})}
	job.layout.Color = vision.BT601Full
	const pitchStep, rowStep = 256, 16
	for i, p := range frame.Planes {
		pitch := ((frame.Width+p.SubX-1)/p.SubX + pitchStep - 1) / pitchStep * pitchStep
		job.layout.Planes[i] = vision.Plane{Offset: job.size, Pitch: pitch, Step: 1, SubX: p.SubX, SubY: p.SubY}
		job.size += pitch * ((sealed.Height + rowStep - 1) / rowStep * rowStep / p.SubY)
	}
	return job
}
