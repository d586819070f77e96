package layers_test

import (
	"math"
	"testing"

	"gantry/pipeline/internal/layers"
)

// machine runs a network in its arena as the kernels do, padding included. The arena starts as NaN,
// so that reading what no layer wrote spoils the answer.
type machine struct {
	*layers.Layout
	arena []float32
}

func newMachine(t *testing.T, network *layers.Network, shape layers.Shape) *machine {
	t.Helper()
	layout, err := network.Layout(shape, shape.Batch == 1)
	if err != nil {
		t.Fatal(err)
	}
	m := &machine{layout, make([]float32, layout.Elements)}
	for i := range m.arena {
		m.arena[i] = float32(math.NaN())
	}
	return m
}

// pixel returns nil outside the map.
func (m *machine) pixel(v layers.View, picture, y, x int) []float32 {
	at := m.Map(v)
	if y < 0 || y >= at.Height || x < 0 || x >= at.Width {
		return nil
	}
	return m.arena[at.Offset+((picture*at.Height+y)*at.Width+x)*at.Pitch:]
}

func (m *machine) each(v layers.View, visit func(picture, y, x int)) {
	at := m.Map(v)
	for i := range m.Batch * at.Height * at.Width {
		visit(i/(at.Height*at.Width), i/at.Width%at.Height, i%at.Width)
	}
}

func (m *machine) planeIndex(v layers.View, picture, channel, y, x int) int {
	at := m.Map(v)
	return ((picture*v.Channels+channel)*at.Height+y)*at.Width + x
}

func (m *machine) write(v layers.View, planes []float32) {
	m.each(v, func(picture, y, x int) {
		clear(m.pixel(v, picture, y, x)[:v.Padded])
		for c := range v.Channels {
			m.pixel(v, picture, y, x)[c] = planes[m.planeIndex(v, picture, c, y, x)]
		}
	})
}

func (m *machine) read(v layers.View) []float32 {
	planes := make([]float32, m.planeIndex(v, m.Batch, 0, 0, 0))
	m.each(v, func(picture, y, x int) {
		for c := range v.Channels {
			planes[m.planeIndex(v, picture, c, y, x)] = m.pixel(v, picture, y, x)[c]
		}
	})
	return planes
}

func (m *machine) run(l *layers.Layer) {
	m.each(l.Output, func(picture, y, x int) {
		output := m.pixel(l.Output, picture, y, x)[:l.Output.Padded]
		m.gather(l, output, picture, y, x)
		for c, value := range output {
			output[c] = activate(l, value)
		}
		if !l.Second.Exists() {
			return
		}
		for c, second := range m.pixel(l.Second, picture, y, x)[:len(output)] {
			if l.Multiply {
				output[c] *= second
			} else {
				output[c] += second
			}
		}
	})
}

func (m *machine) gather(l *layers.Layer, output []float32, picture, y, x int) {
	w := l.Window
	switch l.Kind {
	case layers.Copy:
		clear(output[copy(output, m.pixel(l.Input, picture, y, x)[:l.Input.Channels]):])
	case layers.Pointwise:
		copy(output, m.pixel(l.Input, picture, y, x))
	case layers.Upsample:
		copy(output, m.pixel(l.Input, picture, y/w.Stride[0], x/w.Stride[1]))
	case layers.Attend:
		m.attend(l, output, picture, y, x)
	case layers.Conv, layers.Depthwise:
		copy(output, l.Bias)
	case layers.MaxPool:
		copy(output, m.pixel(l.Input, picture, y*w.Stride[0], x*w.Stride[1]))
	}
	taps := w.Kernel[0] * w.Kernel[1]
	for tap := range taps {
		input := m.pixel(l.Input, picture,
			y*w.Stride[0]-w.PadBefore[0]+tap/w.Kernel[1]*w.Dilation[0], x*w.Stride[1]-w.PadBefore[1]+tap%w.Kernel[1]*w.Dilation[1])
		for c := 0; input != nil && c < len(output); c++ {
			if l.Kind == layers.MaxPool {
				output[c] = max(output[c], input[c])
				continue
			}
			if l.Kind == layers.Depthwise {
				output[c] += l.Weights[tap*len(output)+c] * input[c]
				continue
			}
			perGroup := l.Input.Padded / l.Groups
			for i, weight := range l.Weights[(c*taps+tap)*perGroup:][:perGroup] {
				output[c] += weight * input[c/(len(output)/l.Groups)*perGroup+i]
			}
		}
	}
}

// attend keeps a running softmax, as the kernel does.
func (m *machine) attend(l *layers.Layer, output []float32, picture, y, x int) {
	a, at := l.Attention, m.Map(l.Input)
	for head := range a.Heads {
		query, sums := m.pixel(l.Input, picture, y, x)[head*a.HeadChannels():][:a.Keys], output[head*a.Values:][:a.Values]
		largest, total := math.Inf(-1), float32(0)
		clear(sums)
		for cell := range at.Height * at.Width {
			other := m.pixel(l.Input, picture, cell/at.Width, cell%at.Width)[head*a.HeadChannels()+a.Keys:]
			var logit float64
			for i, q := range query {
				logit += float64(q * other[i] * a.Scale)
			}
			raised := max(largest, logit)
			fade, share := float32(math.Exp(largest-raised)), float32(math.Exp(logit-raised))
			largest, total = raised, total*fade+share
			for i := range sums {
				sums[i] = sums[i]*fade + share*other[a.Keys+i]
			}
		}
		for i := range sums {
			sums[i] /= total
		}
	}
}

func activate(l *layers.Layer, x float32) float32 {
	switch l.Activation {
	case layers.SiLU:
		return x / float32(1+math.Exp(float64(-x)))
	case layers.Sigmoid:
		return 1 / float32(1+math.Exp(float64(-x)))
	case layers.ReLU:
		return max(x, x*l.Slope)
	}
	return x
}
