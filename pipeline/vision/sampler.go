package vision

import (
	"image"
	"slices"

	"gantry/pipeline/internal/native/resample"
)

// Rows are blended whole if that takes at most this many bytes for each pixel made.
const denseBytes = 12

// Sampler reads a picture as upright RGB of any size. It interpolates each plane bilinearly where it lies,
// with no antialiasing, as OpenCV's resize does. It is for one goroutine at a time.
type Sampler struct {
	pixels []byte
	matrix [3][4]float32
	planes [3]struct {
		offset, span int
		across, down resample.Taps
		scratch      []float32
	}
}

// axis is one stored direction of a plane.
type axis struct {
	pixels, perSample, stride int
	reversed                  bool
}

// Sampler prepares to read the picture at the given upright size. It borrows the pixels.
func (p *Picture) Sampler(width, height int) *Sampler {
	s := &Sampler{pixels: p.Pixels.Bytes(), matrix: p.Color.Matrix()}
	for row := range s.matrix {
		for column := range s.matrix[row] {
			s.matrix[row][column] /= 255
		}
	}
	o, scratch := p.Orientation, make([]float32, denseBytes*width)
	for i, plane := range p.Planes {
		across := axis{p.Width, plane.SubX, plane.Step, o == 2 || o == 3 || o == 7 || o == 8}
		down := axis{p.Height, plane.SubY, plane.Pitch, o == 3 || o == 4 || o == 6 || o == 7}
		if p.transposed() {
			across, down = down, across
		}
		to := &s.planes[i]
		to.offset, to.across, to.down = plane.Offset, across.taps(width), down.taps(height)
		if to.span = int(slices.Max(to.across.Second)) + 1; to.span <= denseBytes*width {
			to.scratch = scratch
		}
	}
	return s
}

// Upright is the size of the stored pixels once Orientation is applied.
func (l Layout) Upright() (width, height int) {
	if l.transposed() {
		return l.Height, l.Width
	}
	return l.Width, l.Height
}

func (l Layout) transposed() bool { return l.Orientation >= 5 }

func (a axis) taps(count int) resample.Taps {
	taps := resample.Taps{First: make([]int32, count), Second: make([]int32, count), Weight: make([]float32, count)}
	last := (a.pixels - 1) / a.perSample
	scale := float64(a.pixels) / float64(count*a.perSample)
	for i := range count {
		centre := float64(i) + 0.5
		if a.reversed {
			centre = float64(count) - centre
		}
		position := min(max(centre*scale-0.5, 0), float64(last))
		first := int(position)
		taps.First[i], taps.Second[i] = int32(first*a.stride), int32(min(first+1, last)*a.stride)
		taps.Weight[i] = float32(position - float64(first))
	}
	return taps
}

// Row writes row y, from 0 to 1, into three slices as long as the sampler is wide.
func (s *Sampler) Row(y int, red, green, blue []float32) {
	for i, row := range [3][]float32{red, green, blue} {
		plane := &s.planes[i]
		pixels, down := s.pixels[plane.offset:], plane.down
		resample.Row(row, pixels[down.First[y]:], pixels[down.Second[y]:], down.Weight[y], plane.across, plane.span, plane.scratch)
	}
	resample.Mix(red, green, blue, &s.matrix)
}

// RGBA copies the picture, upright and at its source size, so that boxes can be drawn on it as they are.
func (p *Picture) RGBA() *image.RGBA {
	width, height := p.SourceWidth, p.SourceHeight
	out := image.NewRGBA(image.Rect(0, 0, width, height))
	sampler := p.Sampler(width, height)
	red, green, blue := make([]float32, width), make([]float32, width), make([]float32, width)
	for y := range height {
		sampler.Row(y, red, green, blue)
		row := out.Pix[y*out.Stride:]
		for x := range width {
			*(*[4]byte)(row[4*x:]) = [4]byte{byte(red[x]*255 + 0.5), byte(green[x]*255 + 0.5), byte(blue[x]*255 + 0.5), 255}
		}
	}
	return out
}
