package cuda

import (
	"fmt"

	"gantry/pipeline/internal/layers"
	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/native/cudnn"
)

// queueLayers puts the network on the card's stream. In a CUDA graph its independent branches run side by side,
// which matters when one layer is too small to fill the card.
func (r *replica) queueLayers(p *program, b *binding) error {
	network := r.model.network
	ends := make([][]gpu.Node, len(network.Layers))
	for i, waitsFor := range p.Dependencies(network) {
		if p.workspaceBytes > 0 && i > 0 { // all layers share one workspace
			waitsFor = []int{i - 1}
		}
		var after []gpu.Node
		for _, earlier := range waitsFor {
			after = append(after, ends[earlier]...)
		}
		var err error
		if ends[i], err = r.stream.Branch(after, func() error { return r.queueLayer(network.Layers[i], b, p.plans) }); err != nil {
			return fmt.Errorf("node %q: %w", network.Layers[i].Name, err)
		}
	}
	var all []gpu.Node
	for _, nodes := range ends {
		all = append(all, nodes...)
	}
	_, err := r.stream.Branch(all, func() error { return nil }) // a capture must end with no branch left open
	return err
}

// queueLayer puts one layer on the card's stream.
func (r *replica) queueLayer(layer *layers.Layer, b *binding, planned plans) error {
	k, w := r.kernels, layer.Window
	input, second, output := b.locate(layer.Input), b.locate(layer.Second), b.locate(layer.Output)
	weights, bias := r.weights.address.Plus(r.model.weights[layer]), r.weights.address.Plus(r.model.biases[layer])
	window := windowArguments{input, output, int32(w.Kernel[0]), int32(w.Kernel[1]),
		int32(w.Stride[0]), int32(w.Stride[1]), int32(w.PadBefore[0]), int32(w.PadBefore[1])}
	switch {
	case layer == r.model.stem:
		output.channels = int32(layer.Output.Padded)
		warps := divideUp(int(output.width), stemColumns) * divideUp(int(output.height), stemRows)
		return gpu.Launch(r.stream, k.stem, k.stem.Cover(warps*warpThreads, b.Batch), stemArguments{input, output, weights, bias})
	case layer.Kind == layers.Conv:
		c := convolutionOf(layer, b.Layout, r.format)
		return r.convolve(c, planned[c], cudnn.Operands{
			Input: input.data, Weights: weights, Output: output.data, Bias: bias, Residual: second.data, Workspace: b.workspace})
	case layer.Kind == layers.Depthwise:
		return gpu.Launch(r.stream, k.depthwise, k.depthwise.Cover(r.granules(output), b.Batch),
			depthwiseArguments{window, second, weights, bias, int32(w.Dilation[0]), int32(w.Dilation[1]), int32(layer.Activation)})
	case layer.Kind == layers.Attend:
		a, kernel := layer.Attention, k.attendAny
		if a.Keys == usualKeys && a.Values%attentionValues == 0 {
			kernel = k.attend
		}
		return gpu.Launch(r.stream, kernel, kernel.Cover(input.pixels()*a.Heads*divideUp(a.Values, attentionValues), b.Batch),
			attentionArguments{input, output, int32(a.Heads), int32(a.Keys), int32(a.Values), a.Scale})
	case layer.Kind == layers.Pointwise:
		return gpu.Launch(r.stream, k.pointwise, k.pointwise.Cover(r.granules(output), b.Batch),
			pointwiseArguments{input, second, output, 0, int32(layer.Activation), flag(layer.Multiply), layer.Slope})
	case layer.Kind == layers.MaxPool:
		return gpu.Launch(r.stream, k.maxPool, k.maxPool.Cover(r.granules(output), b.Batch), window)
	case layer.Kind == layers.Upsample:
		return gpu.Launch(r.stream, k.upsample, k.upsample.Cover(r.granules(input), b.Batch), window)
	default:
		output.channels = int32(layer.Output.Padded)
		return gpu.Launch(r.stream, k.copy, k.copy.Cover(output.pixels()*layer.Output.Padded, b.Batch), copyArguments{input, output})
	}
}

// convolve puts a convolution, with its bias, SiLU and residual, on the card's stream.
func (b *card) convolve(c cudnn.Convolution, p *plan, o cudnn.Operands) error {
	if err := b.handle.Run(p.Plan, o); err != nil || p.method.Fused {
		return err
	}
	output := deviceMap{o.Output, int32(c.Output.Pitch), int32(c.Output.Height), int32(c.Output.Width), int32(c.Output.Channels)}
	rest := pointwiseArguments{input: output, output: output, bias: o.Bias}
	if c.SiLU {
		rest.activation = int32(layers.SiLU)
	}
	if c.ResidualPitch != 0 {
		rest.second = output
		rest.second.data, rest.second.pitch = o.Residual, int32(c.ResidualPitch)
	}
	return gpu.Launch(b.stream, b.kernels.pointwise, b.kernels.pointwise.Cover(b.granules(output), c.Batch), rest)
}

// granules counts those of one picture's map.
func (f format) granules(m deviceMap) int { return m.pixels() * divideUp(int(m.channels), f.granule()) }
