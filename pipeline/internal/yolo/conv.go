package yolo

import (
	"math"
	"slices"

	"gantry/pipeline/internal/checkpoint"
)

// conv writes a Conv2d, with the batch norm after it, if there is one, folded into its weights and bias.
func (w *walker) conv(m, norm module, x features) features {
	weight := w.tensor(m, "weight")
	if len(weight.Shape) != 4 || len(weight.Values) == 0 || weight.Shape[2] != weight.Shape[3] {
		return w.unusual(m, "has weights of shape %v", weight.Shape)
	}
	if x.name == inputName && weight.Shape[1] == 1 && m.square("groups") == 1 {
		weight = grayToRGB(weight)
	}
	filters, groups := int(weight.Shape[0]), m.square("groups")
	if taken := int(weight.Shape[1]) * groups; taken != x.channels || filters%groups != 0 {
		if x.name == inputName {
			return w.fail(m, "takes pictures of %d channels; train the model on colour or grey pictures", taken)
		}
		return w.unusual(m, "takes %d channels but is given %d", taken, x.channels)
	}
	if mode, ok := m.get("padding_mode").(string); ok && mode != "zeros" {
		return w.unusual(m, "pads in mode %.20q", mode)
	}
	bias := w.perChannel(m, "bias", filters, 0)
	if norm.value != nil {
		w.foldBatchNorm(norm, weight.Values, bias)
	}
	if slices.ContainsFunc(weight.Values, notFinite) || slices.ContainsFunc(bias, notFinite) {
		return w.fail(m, "has weights that are infinite or NaN, as after training that diverged; give an earlier checkpoint")
	}
	attributes, stride := w.window(m, int(weight.Shape[2]), x)
	attributes["group"] = groups
	name := w.b.Op("Conv", attributes, x.name, w.b.Floats(weight.Shape, weight.Values), w.b.Floats(weight.Shape[:1:1], bias))
	return features{name, filters, stride}
}

func (w *walker) foldBatchNorm(norm module, weight, bias []float32) {
	epsilon, ok := checkpoint.Float(norm.get("eps"))
	if !ok || norm.tensor("running_mean") == nil || norm.tensor("running_var") == nil {
		w.unusual(norm, "is not a batch norm with running statistics")
		return
	}
	filters := len(bias)
	gain, shift := w.perChannel(norm, "weight", filters, 1), w.perChannel(norm, "bias", filters, 0)
	mean, variance := w.perChannel(norm, "running_mean", filters, 0), w.perChannel(norm, "running_var", filters, 1)
	size := len(weight) / filters
	for f := range filters {
		scale := float64(gain[f]) / math.Sqrt(float64(variance[f])+epsilon)
		bias[f] = float32((float64(bias[f])-float64(mean[f]))*scale + float64(shift[f]))
		for i := f * size; i < (f+1)*size; i++ {
			weight[i] = float32(float64(weight[i]) * scale)
		}
	}
}

// grayToRGB turns filters of one channel into filters that make the grey picture themselves.
func grayToRGB(gray *checkpoint.Tensor) *checkpoint.Tensor {
	rgb := &checkpoint.Tensor{Shape: []int64{gray.Shape[0], 3, gray.Shape[2], gray.Shape[3]}}
	for filter := range slices.Chunk(gray.Values, int(gray.Shape[2]*gray.Shape[3])) {
		for _, share := range grayWeights {
			for _, value := range filter {
				rgb.Values = append(rgb.Values, share*value)
			}
		}
	}
	return rgb
}

// tensor reads one of a module's tensors. After an error it is empty.
func (w *walker) tensor(m module, name string) *checkpoint.Tensor {
	if w.err == nil {
		t, err := w.file.Tensor(m.tensor(name))
		if err == nil {
			return t
		}
		w.fail(m, "%s: %w", name, err)
	}
	return &checkpoint.Tensor{}
}

// perChannel reads a tensor with a value for each channel. They all have the value absent if the module lacks it.
func (w *walker) perChannel(m module, name string, channels int, absent float32) []float32 {
	if m.tensor(name) != nil {
		values := w.tensor(m, name).Values
		if len(values) == channels {
			return values
		}
		w.unusual(m, "has a %s of %d values for %d channels", name, len(values), channels)
	}
	return slices.Repeat([]float32{absent}, channels)
}

func notFinite(value float32) bool {
	return math.IsNaN(float64(value)) || math.IsInf(float64(value), 0)
}
