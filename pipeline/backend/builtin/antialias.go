package builtin

import (
	"math"

	"gantry/pipeline/vision"
)

// window is the run of source pixels that one output pixel averages.
type window struct {
	first   int
	weights []float32
}

// triangleWindows is Pillow's bilinear filter: a triangle that widens as the picture shrinks.
func triangleWindows(from, to int) (windows []window, widest int) {
	scale := float64(from) / float64(to)
	radius := max(scale, 1)
	windows = make([]window, to)
	weights := make([]float32, 0, to*(2*int(math.Ceil(radius))+1))
	for i := range windows {
		centre := (float64(i) + 0.5) * scale
		first, end := max(int(centre-radius+0.5), 0), min(int(centre+radius+0.5), from)
		start, sum := len(weights), float32(0)
		for at := first; at < end; at++ {
			weight := float32(max(0, 1-math.Abs(float64(at)+0.5-centre)/radius))
			weights, sum = append(weights, weight), sum+weight
		}
		for at := start; at < len(weights); at++ {
			weights[at] /= sum
		}
		windows[i], widest = window{first, weights[start:]}, max(widest, end-first)
	}
	return windows, widest
}

// drawAntialiased fills the input with the picture, filtered across and then down. Like Pillow, it rounds to 8 bits
// between stages. It keeps only the rows that one output row needs.
func drawAntialiased(input []float32, picture *vision.Picture, width, height int) {
	sourceWidth, sourceHeight := picture.Upright()
	sampler := picture.Sampler(sourceWidth, sourceHeight)
	across, _ := triangleWindows(sourceWidth, width)
	down, kept := triangleWindows(sourceHeight, height)
	source := [3][]float32{make([]float32, sourceWidth), make([]float32, sourceWidth), make([]float32, sourceWidth)}
	ring := make([]float32, kept*3*width)
	filtered := func(y, channel int) []float32 { return ring[(y%kept*3+channel)*width:][:width] }

	next := 0 // the first source row not yet filtered
	for y, w := range down {
		for ; next < w.first+len(w.weights); next++ {
			sampler.Row(next, source[0], source[1], source[2])
			for channel, row := range source {
				roundTo8Bits(row)
				filterRow(filtered(next, channel), row, across)
			}
		}
		for channel := range source {
			out := input[(channel*height+y)*width:][:width]
			clear(out)
			for i, weight := range w.weights {
				for x, value := range filtered(w.first+i, channel) {
					out[x] += weight * value
				}
			}
			roundTo8Bits(out)
		}
	}
}

func filterRow(out, row []float32, windows []window) {
	for x, w := range windows {
		var sum float32
		for i, value := range row[w.first:][:len(w.weights)] {
			sum += w.weights[i] * value
		}
		out[x] = sum
	}
	roundTo8Bits(out)
}

func roundTo8Bits(values []float32) {
	const half = 0.5001 // exact halves are common, and float32 must not tip them downwards
	for i, value := range values {
		values[i] = float32(int32(value*255+half)) / 255
	}
}
