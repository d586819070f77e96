package testmodel

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

const (
	width = 16 // channels of most layers
	bins  = 16
	// wires is the number of channels that carry colours at first, and then the strength of each kind of edge.
	wires = 3
)

// designer makes the network's modules. It describes a feature map by the typical size of each channel's values.
type designer struct {
	random   *rand.Rand
	oldPaths bool
}

func newDesigner(options Options) *designer {
	return &designer{rand.New(rand.NewPCG(options.Seed, 8)), options.OldPaths}
}

// channels describes a map whose first few channels are wired, and typically reach size.
func channels(count, wired int, size float64) []float64 {
	return append(slices.Repeat([]float64{size}, wired), slices.Repeat([]float64{1}, count-wired)...)
}

// layers has every kind of layer that YOLOv8 has, and its three levels.
func (d *designer) layers(classes int) object {
	colours, edges, peaks := channels(width, wires, 8), channels(width, wires, 100), channels(width, 2*wires, 100)
	plain := channels(width, 0, 1)

	first := d.filters(channels(3, 0, 0.7), 8, 3).average(4, 1)
	upsample := module("torch.nn.modules.upsampling.Upsample", nil, entry{"mode", "nearest"}, entry{"scale_factor", 2.0})
	concat := module(d.class("conv", "Concat"), nil, entry{"d", 1})
	layers := []object{
		d.conv(first, 2),
		d.conv(d.filters(colours[:8], width, 3).average(1, 0), 2),
		d.conv(d.filters(colours, width, 3).average(1, 0), 2),
		d.conv(d.edgeFilters(colours), 2),
		d.conv(d.filters(edges, width, 3).average(1, 0), 2),
		d.pyramid(edges),
		upsample, concat, d.c2f(slices.Concat(peaks, edges), true),
		upsample, concat, d.c2f(slices.Concat(plain, colours), false),
		d.detect(classes, plain, plain, peaks),
	}
	sources := map[int]any{7: tuple{-1, 3}, 10: tuple{-1, 2}, 12: tuple{11, 8, 5}}
	for i := range layers {
		from := sources[i]
		if from == nil {
			from = -1
		}
		layers[i].state = append(slices.Clone(layers[i].state), entry{"i", i}, entry{"f", from})
	}
	return container("Sequential", layers...)
}

// edgeFilters takes the difference in some colour between the right and left half of each cell.
func (d *designer) edgeFilters(in []float64) *filters {
	const gain = 16
	f := d.filters(in, width, 3)
	for wire, colour := range [wires][3]float64{{0.3, 0.4, 0.3}, {-0.3, -0.4, -0.3}, {1.2, -0.6, -0.6}} {
		f.clear(wire, 0)
		for c, share := range colour {
			weight := gain * share * (0.7 + 0.6*d.random.Float64())
			for y := 1; y <= 2; y++ {
				*f.at(wire, c, y, 1), *f.at(wire, c, y, 2) = -weight, weight
			}
		}
	}
	return f
}

// pyramid passes on each edge strength, and after those the greatest within two cells.
func (d *designer) pyramid(in []float64) object {
	const hidden = width / 2
	squeeze := d.filters(in, hidden, 1)
	mix := d.filters(slices.Repeat(channels(hidden, wires, in[0]), 4), width, 1)
	for wire := range wires {
		squeeze.pass(wire, wire, 0)
		mix.pass(wire, wire, 0)
		mix.pass(wires+wire, hidden+wire, 0)
	}
	pool := module("torch.nn.modules.pooling.MaxPool2d", nil,
		entry{"kernel_size", 5}, entry{"stride", 1}, entry{"padding", 2}, entry{"dilation", 1}, entry{"ceil_mode", false})
	return module(d.class("block", "SPPF"), dict{{"cv1", d.conv(squeeze, 1)}, {"cv2", d.conv(mix, 1)}, {"m", pool}})
}

func (d *designer) c2f(in []float64, shortcut bool) object {
	half := channels(width/2, 0, 1)
	bottleneck := module(d.class("block", "Bottleneck"),
		dict{{"cv1", d.conv(d.filters(half, len(half), 3), 1)}, {"cv2", d.conv(d.filters(half, len(half), 3), 1)}}, entry{"add", shortcut})
	return module(d.class("block", "C2f"), dict{
		{"cv1", d.conv(d.filters(in, width, 1), 1)},
		{"cv2", d.conv(d.filters(slices.Repeat(half, 3), width, 1), 1)},
		{"m", container("ModuleList", bottleneck)},
	})
}

func (d *designer) detect(classes int, levels ...[]float64) object {
	var boxes, scores []object
	for i, in := range levels {
		sides := d.filters(channels(width, 0, 1), 4*bins, 1)
		for channel := range sides.bias {
			sides.bias[channel] = -0.7 * math.Abs(float64(channel%bins)-1)
		}
		boxes = append(boxes, container("Sequential", d.conv(d.filters(in, width, 3), 1), conv2d(sides, 1)))

		// The finer levels score too low for the default threshold.
		hidden, logits := d.filters(in, width, 3), d.filters(channels(width, 0, 12), classes, 1)
		for class := range logits.bias {
			logits.bias[class] = -7.5
		}
		if i == len(levels)-1 {
			scorePeaks(hidden, logits)
		}
		scores = append(scores, container("Sequential", d.conv(hidden, 1), conv2d(logits, 1)))
	}
	steps := d.filters(channels(bins, 0, 1), 1, 1)
	for bin := range bins {
		steps.weights[bin] = float64(bin)
	}
	steps.bias = nil
	return module(d.class("head", "Detect"), dict{
		{"cv2", container("ModuleList", boxes...)},
		{"cv3", container("ModuleList", scores...)},
		{"dfl", module(d.class("block", "DFL"), dict{{"conv", conv2d(steps, 1)}})},
	}, entry{"nc", classes})
}

// scorePeaks makes a class's logit rise with its edge strength, quickly up to a knee and then slowly,
// and fall with how much stronger a neighbour is. Classes past the wires repeat the first ones, a little lower.
func scorePeaks(hidden, logits *filters) {
	const knee, steep, gentle, rivalry = 5, 0.6, 0.04, 0.6
	for wire := range wires {
		hidden.pass(wire, wire, 0)
		hidden.pass(wires+wire, wires+wire, 0)
		hidden.pass(2*wires+wire, wire, -knee)
	}
	for class := range logits.bias {
		logits.clear(class, -3-math.Log1p(float64(class/wires)))
		wire := class % wires
		*logits.at(class, wire, 0, 0) = steep + rivalry
		*logits.at(class, wires+wire, 0, 0) = -rivalry
		*logits.at(class, 2*wires+wire, 0, 0) = gentle - steep
	}
}

// conv is Ultralytics' Conv. Its batch norm has random statistics, and folds back to the filters.
func (d *designer) conv(f *filters, stride int) object {
	const epsilon = 0.001
	count, size := len(f.bias), len(f.weights)/len(f.bias)
	gain, shift, mean, variance := make([]float64, count), make([]float64, count), make([]float64, count), make([]float64, count)
	for i := range count {
		gain[i], mean[i], variance[i] = 0.5+d.random.Float64(), d.random.Float64()-0.5, 0.5+d.random.Float64()
		scale := gain[i] / math.Sqrt(variance[i]+epsilon)
		shift[i] = f.bias[i] + mean[i]*scale
		for j := range size {
			f.weights[i*size+j] /= scale
		}
	}
	f.bias = nil
	norm := module("torch.nn.modules.batchnorm.BatchNorm2d", nil, entry{"eps", epsilon},
		entry{"_parameters", dict{{"weight", vector(gain)}, {"bias", vector(shift)}}},
		entry{"_buffers", dict{{"running_mean", vector(mean)}, {"running_var", vector(variance)}}})
	return module(d.class("conv", "Conv"), dict{{"conv", conv2d(f, stride)}, {"bn", norm}, {"act", module("torch.nn.modules.activation.SiLU", nil)}})
}

func conv2d(f *filters, stride int) object {
	parameters := dict{{"weight", halfTensor{[]int{len(f.weights) / (f.in * f.kernel * f.kernel), f.in, f.kernel, f.kernel}, f.weights}}}
	if f.bias != nil {
		parameters = append(parameters, entry{"bias", vector(f.bias)})
	}
	return module("torch.nn.modules.conv.Conv2d", nil, entry{"_parameters", parameters}, entry{"groups", 1},
		entry{"stride", tuple{stride, stride}}, entry{"padding", tuple{f.kernel / 2, f.kernel / 2}}, entry{"dilation", tuple{1, 1}})
}

func vector(values []float64) halfTensor { return halfTensor{[]int{len(values)}, values} }

func container(class string, members ...object) object {
	var children dict
	for i, member := range members {
		children = append(children, entry{strconv.Itoa(i), member})
	}
	return module("torch.nn.modules.container."+class, children)
}

func (d *designer) class(file, name string) string {
	if d.oldPaths {
		return "ultralytics.nn.modules." + name
	}
	return "ultralytics.nn.modules." + file + "." + name
}
