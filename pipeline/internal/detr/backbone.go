package detr

import (
	"fmt"
	"math"

	"gantry/pipeline/internal/graph"
)

const (
	resNetStages     = 4
	batchNormEpsilon = 1e-5
)

// backbone is a ResNet of bottleneck blocks, which gives a cell for each 32x32 pixels.
func (n network) backbone(x features) features {
	x = n.relu(n.normalizedConv("backbone.conv1", "backbone.bn1", x, anyLength, 7, 2))
	x.name = n.Op("MaxPool", graph.Attributes{"kernel_shape": []int{3, 3}, "strides": []int{2, 2}, "pads": []int{1, 1, 1, 1}}, x.name)
	for stage := 1; stage <= resNetStages; stage++ {
		block := func(index int) string { return fmt.Sprintf("backbone.layer%d.%d.", stage, index) }
		x = n.bottleneck(block(0), x, int64(min(stage, 2))) // the pooling has done the first stage's halving
		for index := 1; n.weights.has(block(index) + "conv1.weight"); index++ {
			x = n.bottleneck(block(index), x, 1)
		}
	}
	return x
}

func (n network) bottleneck(block string, x features, stride int64) features {
	shortcut := x
	if stride > 1 || n.weights.has(block+"downsample.0.weight") {
		shortcut = n.normalizedConv(block+"downsample.0", block+"downsample.1", x, anyLength, 1, stride)
	}
	x = n.relu(n.normalizedConv(block+"conv1", block+"bn1", x, anyLength, 1, 1))
	x = n.relu(n.normalizedConv(block+"conv2", block+"bn2", x, anyLength, 3, stride))
	x = n.normalizedConv(block+"conv3", block+"bn3", x, shortcut.channels, 1, 1)
	return n.relu(n.add(x, shortcut.name))
}

// normalizedConv is a convolution with the batch norm after it folded in.
func (n network) normalizedConv(conv, norm string, x features, channels, size, stride int64) features {
	n.Scope = conv
	kernel, shape := n.weights.take(conv+".weight", channels, x.channels, size, size)
	channels = shape[0]
	gain, _ := n.weights.take(norm+".weight", channels)
	bias, _ := n.weights.take(norm+".bias", channels)
	mean, _ := n.weights.take(norm+".running_mean", channels)
	variance, _ := n.weights.take(norm+".running_var", channels)
	if n.weights.err != nil {
		return x
	}
	perChannel := len(kernel) / len(bias)
	for c := range bias {
		scale := gain[c] / float32(math.Sqrt(float64(variance[c])+batchNormEpsilon))
		for i := c * perChannel; i < (c+1)*perChannel; i++ {
			kernel[i] *= scale
		}
		bias[c] -= mean[c] * scale
	}
	return n.conv(x, kernel, shape, bias, stride)
}

// pointwiseConv is a 1x1 convolution with its own bias.
func (n network) pointwiseConv(layer string, x features) features {
	n.Scope = layer
	kernel, shape := n.weights.take(layer+".weight", anyLength, x.channels, 1, 1)
	bias, _ := n.weights.take(layer+".bias", shape[0])
	if n.weights.err != nil {
		return x
	}
	return n.conv(x, kernel, shape, bias, 1)
}

func (n network) conv(x features, kernel []float32, shape []int64, bias []float32, stride int64) features {
	pad := shape[2] / 2
	attributes := graph.Attributes{"kernel_shape": shape[2:], "strides": []int64{stride, stride}, "pads": []int64{pad, pad, pad, pad}}
	return features{n.Op("Conv", attributes, x.name, n.Floats(shape, kernel), n.Floats(shape[:1], bias)), shape[0]}
}
