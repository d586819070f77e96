package builtin

import (
	"math"

	"gantry/pipeline/vision"
)

// window is the run of source pixels that one output pixel averages.
type window struct {
	first   int
	weights []int32
}

// triangle is a bilinear filter that widens as the picture shrinks. Its integer arithmetic is that of PyTorch for 8-bit
// pictures, to the bit, because one level in a few pixels can move a DETR score by several hundredths.
type triangle struct {
	windows []window
	widest  int
	bits    int // of a weight's fraction
}

func newTriangle(from, to int) triangle {
	scale := float64(from) / float64(to)
	radius := max(scale, 1)
	t := triangle{windows: make([]window, to)}
	shares, largest := make([][]float64, to), 0.0
	for i := range shares {
		centre := (float64(i) + 0.5) * scale
		first, end := max(int(centre-radius+0.5), 0), min(int(centre+radius+0.5), from)
		shares[i] = make([]float64, end-first)
		sum := 0.0
		for k := range shares[i] {
			shares[i][k] = max(0, 1-math.Abs(float64(first+k)+0.5-centre)/radius)
			sum += shares[i][k]
		}
		for k := range shares[i] {
			shares[i][k] /= sum
			largest = max(largest, shares[i][k])
		}
		t.windows[i], t.widest = window{first, make([]int32, end-first)}, max(t.widest, end-first)
	}
	const mostBits = 22 // more could overflow a sum
	for t.bits < mostBits && math.Round(math.Ldexp(largest, t.bits+1)) <= math.MaxInt16 {
		t.bits++
	}
	for i, w := range t.windows {
		for k := range w.weights {
			w.weights[k] = int32(math.Round(math.Ldexp(shares[i][k], t.bits)))
		}
	}
	return t
}

// level turns a weighted sum into 0 to 255.
func (t triangle) level(sum int32) int32 { return min((sum+1<<(t.bits-1))>>t.bits, 255) }

func (t triangle) filterRow(out, row []int32) {
	for x, w := range t.windows {
		var sum int32
		for i, value := range row[w.first:][:len(w.weights)] {
			sum += w.weights[i] * value
		}
		out[x] = t.level(sum)
	}
}

// drawAntialiased fills the input with the picture, filtered across and then down, with 8 bits between stages.
// It keeps only the rows that one output row needs.
func drawAntialiased(input []float32, picture *vision.Picture, width, height int) {
	sourceWidth, sourceHeight := picture.Upright()
	sampler := withJPEGChroma(picture).Sampler(sourceWidth, sourceHeight)
	across, down := newTriangle(sourceWidth, width), newTriangle(sourceHeight, height)
	source := [3][]float32{make([]float32, sourceWidth), make([]float32, sourceWidth), make([]float32, sourceWidth)}
	levels, sums, ring := make([]int32, sourceWidth), make([]int32, width), make([]int32, down.widest*3*width)
	filtered := func(y, channel int) []int32 { return ring[(y%down.widest*3+channel)*width:][:width] }

	next := 0 // the first source row not yet filtered
	for y, w := range down.windows {
		for ; next < w.first+len(w.weights); next++ {
			sampler.Row(next, source[0], source[1], source[2])
			for channel, row := range source {
				for x, value := range row {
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
			out := input[(channel*height+y)*width:][:width]
			for x, sum := range sums {
				out[x] = float32(down.level(sum)) / 255
			}
		}
	}
}
