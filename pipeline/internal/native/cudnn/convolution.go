package cudnn

// Convolution describes a 2-D convolution over channels-last tensors, with what is fused after it.
// It is comparable, and equal descriptions can share a Plan.
type Convolution struct {
	// Half selects FP16 tensors. Sums are FP32 either way.
	Half          bool
	Batch         int
	Input, Output Map
	// Kernel, Stride, Dilation and the pads are along height, then width.
	Kernel, Stride, Dilation, PadBefore, PadAfter [2]int
	Groups                                        int
	// Bias, SiLU and the residual apply in that order.
	Bias, SiLU bool
	// ResidualPitch is the Pitch of a tensor added at the end, or 0 for none.
	ResidualPitch int
	// AnyShape asks for a fused kernel that other shapes share. It is planned in 1 ms instead of 40,
	// and takes about 1.6 times as long to run.
	AnyShape bool
}

// Map is the shape of one picture's feature map. Pitch is the elements from one pixel to the next,
// which exceeds Channels where the map is part of a wider one.
type Map struct{ Height, Width, Channels, Pitch int }

const operandAlignment = 16 // bytes

// Tensor ids. Those of tensors that stay inside the fused kernel follow.
const (
	inputID = iota + 1
	weightsID
	outputID
	biasID
	residualID
	firstVirtualID
)

// graph describes the convolution to cuDNN.
func (c Convolution) graph(s *scope, h *Handle) uintptr {
	type step struct {
		mode   int32
		second uintptr // 0 for a function of one tensor
	}
	stored := dataFloat
	if c.Half {
		stored = dataHalf
	}
	out := c.Output
	var epilogue []step
	if c.Bias {
		epilogue = append(epilogue, step{pointwiseAdd, s.tensor(biasID, stored, 1, Map{1, 1, out.Channels, out.Channels})})
	}
	if c.SiLU {
		epilogue = append(epilogue, step{mode: pointwiseSwish})
	}
	if c.ResidualPitch != 0 {
		residual := Map{out.Height, out.Width, out.Channels, c.ResidualPitch}
		epilogue = append(epilogue, step{pointwiseAdd, s.tensor(residualID, stored, c.Batch, residual)})
	}
	resultOf := func(operation int) uintptr {
		if operation == len(epilogue) {
			return s.tensor(outputID, stored, c.Batch, out)
		}
		return s.tensor(firstVirtualID+operation, dataFloat, c.Batch, Map{out.Height, out.Width, out.Channels, out.Channels})
	}

	result := resultOf(0)
	operations := []uintptr{c.forward(s, stored, result)}
	for i, step := range epilogue {
		function := s.build(pointwiseDescriptor,
			set(pointwiseMode, pointwiseModeValue, step.mode), set(pointwisePrecision, dataTypeValue, dataFloat))
		attributes := []attribute{link(pointwiseFunction, function), link(pointwiseInput, result)}
		if step.second != 0 {
			attributes = append(attributes, link(pointwiseSecond, step.second))
		}
		result = resultOf(i + 1)
		operations = append(operations, s.build(pointwiseOperation, append(attributes, link(pointwiseOutput, result))...))
	}
	attributes := []attribute{link(graphOperations, operations...), set(graphHandle, handleValue, h.handle)}
	if h.lib.sharesKernels(c) {
		attributes = append(attributes, set(graphDynamicShape, boolValue, true))
	}
	return s.build(graphDescriptor, attributes...)
}

func (c Convolution) forward(s *scope, stored int32, result uintptr) uintptr {
	perGroup := c.Input.Channels / c.Groups
	settings := s.build(convolutionDescriptor,
		set(convolutionPrecision, dataTypeValue, dataFloat), set(convolutionMode, convolutionModeValue, crossCorrelation),
		setInts(convolutionAxes, 2), setInts(convolutionDilations, c.Dilation[:]...), setInts(convolutionStrides, c.Stride[:]...),
		setInts(convolutionPadsBefore, c.PadBefore[:]...), setInts(convolutionPadsAfter, c.PadAfter[:]...))
	return s.build(convolutionOperation,
		link(forwardInput, s.tensor(inputID, stored, c.Batch, c.Input)),
		link(forwardWeights, s.tensor(weightsID, stored, c.Output.Channels, Map{c.Kernel[0], c.Kernel[1], perGroup, perGroup})),
		link(forwardOutput, result), link(forwardConvolution, settings),
		set(forwardAlpha, floatValue, float32(1)), set(forwardBeta, floatValue, float32(0)))
}

func (s *scope) tensor(id int, dataType int32, batch int, m Map) uintptr {
	return s.build(tensorDescriptor,
		set(tensorType, dataTypeValue, dataType), setInts(tensorID, id), setInts(tensorAlignment, operandAlignment),
		setInts(tensorSizes, batch, m.Channels, m.Height, m.Width),
		setInts(tensorStrides, m.Height*m.Width*m.Pitch, 1, m.Width*m.Pitch, m.Pitch),
		set(tensorVirtual, boolValue, id >= firstVirtualID))
}
