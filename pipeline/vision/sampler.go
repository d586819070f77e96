package vision

import (
	"image"
	"math"
)

// weightBits is the precision of a bilinear weight. Integer sums need one conversion to float, not four.
const weightBits = 16

// Sampler reads a picture as upright RGB of any size. It interpolates each plane bilinearly where it lies,
// with no antialiasing, as OpenCV's resize does.
type Sampler struct {
	pixels []byte
	matrix [3][4]float32
	planes [3]struct {
		offset       int
		across, down []tap
	}
}

// tap is the two samples either side of a position on one axis, as byte offsets, and the share of the second.
type tap struct{ first, second, weight int32 }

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
	o := p.Orientation
	for i, plane := range p.Planes {
		across := axis{p.Width, plane.SubX, plane.Step, o == 2 || o == 3 || o == 7 || o == 8}
		down := axis{p.Height, plane.SubY, plane.Pitch, o == 3 || o == 4 || o == 6 || o == 7}
		if p.transposed() {
			across, down = down, across
		}
		s.planes[i].offset, s.planes[i].across, s.planes[i].down = plane.Offset, across.taps(width), down.taps(height)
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

func (a axis) taps(count int) []tap {
	taps := make([]tap, count)
	last := (a.pixels - 1) / a.perSample
	scale := float64(a.pixels) / float64(count*a.perSample)
	for i := range taps {
		centre := float64(i) + 0.5
		if a.reversed {
			centre = float64(count) - centre
		}
		position := min(max(centre*scale-0.5, 0), float64(last))
		first := int(position)
		taps[i] = tap{
			first:  int32(first * a.stride),
			second: int32(min(first+1, last) * a.stride),
			weight: int32(math.Round((position - float64(first)) * (1 << weightBits))),
		}
	}
	return taps
}

// Row writes row y, from 0 to 1, into three slices as long as the sampler is wide.
func (s *Sampler) Row(y int, red, green, blue []float32) {
	for i, row := range [3][]float32{red, green, blue} {
		plane := &s.planes[i]
		down, pixels := plane.down[y], s.pixels[plane.offset:]
		if down.weight == 0 {
			interpolateRow(row, pixels[down.first:], plane.across)
		} else {
			interpolateRows(row, pixels[down.first:], pixels[down.second:], int64(down.weight), plane.across)
		}
	}
	m := &s.matrix
	green, blue = green[:len(red)], blue[:len(red)]
	for x, a := range red {
		b, c := green[x], blue[x]
		red[x] = clampUnit(m[0][0]*a + m[0][1]*b + m[0][2]*c + m[0][3])
		green[x] = clampUnit(m[1][0]*a + m[1][1]*b + m[1][2]*c + m[1][3])
		blue[x] = clampUnit(m[2][0]*a + m[2][1]*b + m[2][2]*c + m[2][3])
	}
}

func interpolateRow(out []float32, row []byte, taps []tap) {
	out = out[:len(taps)]
	for x, t := range taps {
		out[x] = float32(mix(int64(row[t.first]), int64(row[t.second]), int64(t.weight))) * (1.0 / (1 << weightBits))
	}
}

func interpolateRows(out []float32, upper, lower []byte, weight int64, taps []tap) {
	out = out[:len(taps)]
	for x, t := range taps {
		above := mix(int64(upper[t.first]), int64(upper[t.second]), int64(t.weight))
		below := mix(int64(lower[t.first]), int64(lower[t.second]), int64(t.weight))
		out[x] = float32(mix(above, below, weight)) * (1.0 / (1 << (2 * weightBits)))
	}
}

func mix(first, second, weight int64) int64 { return first<<weightBits + (second-first)*weight }

// clampUnit compares the bits, which are ordered as the numbers are. That needs no branch, and no handling of NaN.
func clampUnit(v float32) float32 {
	const one = 0x3f800000
	return math.Float32frombits(uint32(min(max(int32(math.Float32bits(v)), 0), one)))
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
