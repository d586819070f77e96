package builtin

import (
	"image"
	"math"

	"gantry/pipeline/vision"
)

// kernel weighs a source pixel by its distance from the centre of an output pixel, up to radius.
type kernel struct {
	radius float64
	weight func(distance float64) float64
}

func triangle() kernel { return kernel{1, func(d float64) float64 { return max(0, 1-d) }} }

// cubic is Keys' kernel with a = -0.5, which is Pillow's.
func cubic() kernel {
	return kernel{2, func(d float64) float64 {
		switch {
		case d < 1:
			return (1.5*d-2.5)*d*d + 1
		case d < 2:
			return -0.5 * (((d-5)*d+8)*d - 4)
		}
		return 0
	}}
}

// The largest whole number that a weight may be. Pillow's weights always have 22 bits of fraction, and PyTorch's fit
// an int16. Each is followed to the bit, because one level in a few pixels can move a DETR score by several hundredths.
const (
	pillowWeight  = math.MaxInt32
	pytorchWeight = math.MaxInt16
)

// stretch is one axis of a resize: from source pixels become to, of which only count are made, starting at first.
type stretch struct{ from, to, first, count int }

// window is the run of source pixels that one output pixel averages.
type window struct {
	first   int
	weights []int32
}

// filter resizes along one axis, with a kernel that widens as the picture shrinks.
type filter struct {
	windows []window
	widest  int
	bits    int // of a weight's fraction
	// start and end bound the source pixels that are read. A window's first counts from start.
	start, end int
}

func newFilter(k kernel, s stretch, largestWeight float64) filter {
	scale := float64(s.from) / float64(s.to)
	widening := max(scale, 1)
	radius := k.radius * widening
	f := filter{windows: make([]window, s.count)}
	shares, largest := make([][]float64, s.count), 0.0
	for i := range shares {
		centre := (float64(s.first+i) + 0.5) * scale
		first, end := max(int(centre-radius+0.5), 0), min(int(centre+radius+0.5), s.from)
		shares[i] = make([]float64, end-first)
		sum := 0.0
		for j := range shares[i] {
			shares[i][j] = k.weight(math.Abs(float64(first+j)+0.5-centre) / widening)
			sum += shares[i][j]
		}
		for j := range shares[i] {
			shares[i][j] /= sum
			largest = max(largest, shares[i][j])
		}
		if i == 0 {
			f.start = first
		}
		f.windows[i], f.widest, f.end = window{first - f.start, make([]int32, end-first)}, max(f.widest, end-first), end
	}
	const mostBits = 22 // more could overflow a sum
	for f.bits < mostBits && math.Round(math.Ldexp(largest, f.bits+1)) <= largestWeight {
		f.bits++
	}
	for i, w := range f.windows {
		for j := range w.weights {
			w.weights[j] = int32(math.Round(math.Ldexp(shares[i][j], f.bits)))
		}
	}
	return f
}

// level turns a weighted sum into 0 to 255.
func (f *filter) level(sum int32) int32 { return min(max((sum+1<<(f.bits-1))>>f.bits, 0), 255) }

func (f *filter) filterRow(out, row []int32) {
	for x, w := range f.windows {
		var sum int32
		for i, value := range row[w.first:][:len(w.weights)] {
			sum += w.weights[i] * value
		}
		out[x] = f.level(sum)
	}
}

// resize filters the upright picture from origin on, across and then down, with 8 bits between stages. It reads only the
// pixels that the filters need, and keeps only the rows that one output row needs. emit borrows each row's levels.
func resize(picture *vision.Picture, origin image.Point, across, down filter, emit func(y, channel int, levels []int32)) {
	part, at := partOf(picture, image.Rect(across.start, down.start, across.end, down.end).Add(origin))
	partWidth, partHeight := part.Upright()
	sampler := withJPEGChroma(part).Sampler(partWidth, partHeight)
	source := [3][]float32{make([]float32, partWidth), make([]float32, partWidth), make([]float32, partWidth)}
	width := len(across.windows)
	levels, sums, ring := make([]int32, across.end-across.start), make([]int32, width), make([]int32, down.widest*3*width)
	filtered := func(y, channel int) []int32 { return ring[(y%down.widest*3+channel)*width:][:width] }

	next := 0 // the first source row not yet filtered
	for y, w := range down.windows {
		for ; next < w.first+len(w.weights); next++ {
			sampler.Row(at.Y+next, source[0], source[1], source[2])
			for channel, row := range source {
				for x, value := range row[at.X:][:len(levels)] {
					const half = 0.5001 // float32 must not tip an exact half downwards
					levels[x] = int32(value*255 + half)
				}
				across.filterRow(filtered(next, channel), levels)
			}
		}
		for channel := range source {
			clear(sums)
			for i, weight := range w.weights {
				for x, value := range filtered(w.first+i, channel) {
					sums[x] += weight * value
				}
			}
			for x, sum := range sums {
				sums[x] = down.level(sum)
			}
			emit(y, channel, sums)
		}
	}
}

// drawAntialiased fills the input with the whole picture, from 0 to 1.
func drawAntialiased(input []float32, picture *vision.Picture, width, height int) {
	sourceWidth, sourceHeight := picture.Upright()
	across := newFilter(triangle(), stretch{sourceWidth, width, 0, width}, pytorchWeight)
	down := newFilter(triangle(), stretch{sourceHeight, height, 0, height}, pytorchWeight)
	resize(picture, image.Point{}, across, down, func(y, channel int, levels []int32) {
		out := input[(channel*height+y)*width:][:width]
		for x, level := range levels {
			out[x] = float32(level) / 255
		}
	})
}
