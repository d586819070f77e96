package cuda

import (
	"unsafe"

	gpu "gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/internal/steps"
)

// Each struct here is the twin of one in kernels/, where its fields are explained. A test compares their layouts.

type deviceMap struct {
	data                           gpu.Address
	pitch, height, width, channels int32
}

func (m deviceMap) pixels() int { return int(m.height) * int(m.width) }

type pointwiseArguments struct {
	input, second, output deviceMap
	bias                  gpu.Address
	activation, multiply  int32
	slope                 float32
}

type windowArguments struct {
	input, output                                  deviceMap
	kernelY, kernelX, strideY, strideX, padY, padX int32
}

type depthwiseArguments struct {
	window                           windowArguments
	second                           deviceMap
	weights, bias                    gpu.Address
	dilationY, dilationX, activation int32
}

type attentionArguments struct {
	input, output       deviceMap
	heads, keys, values int32
	scale               float32
}

type copyArguments struct{ input, output deviceMap }

type planesArguments struct {
	features deviceMap
	planes   gpu.Address
}

type stemArguments struct {
	input, output deviceMap
	weights, bias gpu.Address
}

type devicePlane struct {
	data                       gpu.Address
	pitch, step, width, height int32
	across, down               [3]float32
}

type slot struct {
	planes                   [3]devicePlane
	toRGB                    [3][4]float32
	left, top, width, height int32
	confidence, iou          float32
	agnostic, everyClass     int32
}

type letterboxArguments struct {
	output deviceMap
	slots  gpu.Address
}

type deviceLevel struct {
	box, classes        deviceMap
	firstAnchor, stride int32
}

type deviceHead struct {
	levels        [maxLevels]deviceLevel
	bins, anchors int32
}

type predictArguments struct {
	head        deviceHead
	predictions gpu.Address
}

type chooseArguments struct {
	head                                         deviceHead
	slots, tallies, keys, classIDs, boxes, found gpu.Address
}

type found struct {
	count, overflowed int32
	kept              [steps.MaxBoxes]struct {
		box     [4]float32
		score   float32
		classID int32
	}
}

func sizeOf[T any]() int {
	var zero T
	return int(unsafe.Sizeof(zero))
}

// structs reads pinned memory as the structs that a kernel takes or leaves there.
func structs[T slot | found](memory []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/sizeOf[T]())
}

func flag(set bool) int32 {
	if set {
		return 1
	}
	return 0
}
