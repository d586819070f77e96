package testmodel

import "math"

// filters are the weights and bias of a convolution.
type filters struct {
	in, kernel    int
	weights, bias []float64
}

// filters returns noise that keeps values near 1, given the typical size of each input channel.
func (d *designer) filters(in []float64, count, kernel int) *filters {
	const siluGain = 1.3
	f := &filters{in: len(in), kernel: kernel}
	for range count {
		f.bias = append(f.bias, 0.3*d.random.NormFloat64())
		for _, size := range in {
			for range kernel * kernel {
				f.weights = append(f.weights, d.random.NormFloat64()*siluGain/(size*math.Sqrt(float64(len(in)*kernel*kernel))))
			}
		}
	}
	return f
}

func (f *filters) at(out, in, y, x int) *float64 {
	return &f.weights[((out*f.in+in)*f.kernel+y)*f.kernel+x]
}

func (f *filters) clear(out int, bias float64) {
	size := f.in * f.kernel * f.kernel
	clear(f.weights[out*size:][:size])
	f.bias[out] = bias
}

// pass makes one output a copy of one input, plus bias.
func (f *filters) pass(out, in int, bias float64) {
	f.clear(out, bias)
	*f.at(out, in, f.kernel/2, f.kernel/2) = 1
}

// average makes a 3x3 convolution of stride 2 average each wire over its cell. Those four taps never meet the padding.
func (f *filters) average(gain, bias float64) *filters {
	for wire := range wires {
		f.clear(wire, bias)
		for tap := range 4 {
			*f.at(wire, wire, 1+tap/2, 1+tap%2) = gain / 4
		}
	}
	return f
}
