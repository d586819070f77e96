package cudnn

import (
	"fmt"
	"slices"
	"unsafe"
)

// The numbers in this file are those of cudnn_graph.h.

type descriptorKind int32

const (
	pointwiseDescriptor   descriptorKind = 0
	convolutionDescriptor descriptorKind = 1
	engineDescriptor      descriptorKind = 2
	configDescriptor      descriptorKind = 3
	heuristicsDescriptor  descriptorKind = 4
	planDescriptor        descriptorKind = 5
	knobDescriptor        descriptorKind = 7
	convolutionOperation  descriptorKind = 10
	pointwiseOperation    descriptorKind = 13
	graphDescriptor       descriptorKind = 15
	operandsDescriptor    descriptorKind = 16
	tensorDescriptor      descriptorKind = 17
	kernelCacheDescriptor descriptorKind = 34
)

type valueKind int32

const (
	handleValue          valueKind = 0
	dataTypeValue        valueKind = 1
	boolValue            valueKind = 2
	int64Value           valueKind = 3
	floatValue           valueKind = 4
	pointerValue         valueKind = 6
	convolutionModeValue valueKind = 7
	heuristicModeValue   valueKind = 8
	knobTypeValue        valueKind = 9
	numericalNoteValue   valueKind = 11
	pointwiseModeValue   valueKind = 14
	descriptorValue      valueKind = 15
	behaviorNoteValue    valueKind = 19
	charValue            valueKind = 24
)

type attributeName int32

const (
	pointwiseMode, pointwisePrecision attributeName = 0, 1

	convolutionPrecision, convolutionMode, convolutionDilations attributeName = 100, 101, 102
	convolutionStrides, convolutionPadsAfter                    attributeName = 103, 104
	convolutionPadsBefore, convolutionAxes                      attributeName = 105, 106

	heuristicsMode, heuristicsGraph, heuristicsResults attributeName = 200, 201, 202
	configEngine, configKnobs                          attributeName = 300, 302
	planHandle, planConfig, planWorkspace, planJSON    attributeName = 400, 401, 402, 405
	knobType, knobValue                                attributeName = 600, 601

	forwardAlpha, forwardBeta, forwardConvolution attributeName = 700, 701, 702
	forwardWeights, forwardInput, forwardOutput   attributeName = 703, 704, 705

	pointwiseFunction, pointwiseInput, pointwiseSecond, pointwiseOutput attributeName = 750, 751, 752, 753

	graphHandle, graphOperations, graphDynamicShape attributeName = 800, 801, 803
	planKernelCache, kernelCacheGraph               attributeName = 406, 2400

	tensorAlignment, tensorType, tensorSizes, tensorStrides attributeName = 900, 901, 902, 903
	tensorID, tensorVirtual                                 attributeName = 906, 907

	operandIDs, operandAddresses, operandWorkspace attributeName = 1000, 1001, 1003

	engineGraph, engineIndex, engineNumericalNotes, engineBehaviorNotes attributeName = 1300, 1301, 1303, 1305
)

const (
	dataFloat, dataHalf                     int32 = 0, 2
	crossCorrelation                        int32 = 1
	pointwiseAdd, pointwiseSwish            int32 = 0, 106
	heuristicsFallback, heuristicsModeA     int32 = 2, 3
	noteTensorCore, noteReducedPrecision    int32 = 0, 2
	noteFFT, noteNondeterministic           int32 = 3, 4
	noteRuntimeCompilation, noteDownConvert int32 = 0, 1
)

type attribute struct {
	name   attributeName
	kind   valueKind
	count  int
	values unsafe.Pointer
}

func set[T bool | byte | int32 | int64 | float32 | uintptr](name attributeName, kind valueKind, values ...T) attribute {
	return attribute{name, kind, len(values), unsafe.Pointer(unsafe.SliceData(values))}
}

func setInts(name attributeName, values ...int) attribute {
	wide := make([]int64, len(values))
	for i, value := range values {
		wide[i] = int64(value)
	}
	return set(name, int64Value, wide...)
}

func link(name attributeName, descriptors ...uintptr) attribute {
	return set(name, descriptorValue, descriptors...)
}

// scope owns descriptors that refer to each other. After its first error it does nothing more.
type scope struct {
	lib   *Library
	owned []uintptr
	err   error
}

// blank returns a descriptor for cuDNN to fill in.
func (s *scope) blank(kind descriptorKind) uintptr {
	var descriptor uintptr
	if s.err == nil {
		s.err = s.lib.check("create a descriptor", s.lib.createDescriptor(kind, &descriptor))
	}
	if s.err == nil {
		s.owned = append(s.owned, descriptor)
	}
	return descriptor
}

func (s *scope) build(kind descriptorKind, attributes ...attribute) uintptr {
	descriptor := s.blank(kind)
	for _, a := range attributes {
		if s.err != nil || a.count == 0 {
			continue
		}
		if code := s.lib.setAttribute(descriptor, a.name, a.kind, int64(a.count), a.values); code != 0 {
			s.err = s.lib.check(fmt.Sprint("set attribute ", a.name), code)
		}
	}
	if s.err == nil {
		s.err = s.lib.check(fmt.Sprint("finalize a descriptor of kind ", kind), s.lib.finalize(descriptor))
	}
	return descriptor
}

// read fills as much of room as the attribute has values for, and returns that part.
func read[T byte | int32 | int64 | uintptr](s *scope, descriptor uintptr, name attributeName, kind valueKind, room []T) []T {
	var count int64
	if s.err == nil {
		s.err = s.lib.check(fmt.Sprint("read attribute ", name),
			s.lib.getAttribute(descriptor, name, kind, int64(len(room)), &count, unsafe.Pointer(unsafe.SliceData(room))))
	}
	if s.err != nil {
		return nil
	}
	return room[:min(int(count), len(room))]
}

func readOne[T int32 | int64 | uintptr](s *scope, descriptor uintptr, name attributeName, kind valueKind, room T) T {
	values := []T{room}
	read(s, descriptor, name, kind, values)
	return values[0]
}

// readAll is read for a list of descriptors.
func (s *scope) readAll(descriptor uintptr, name attributeName, kind descriptorKind, most int) []uintptr {
	room := make([]uintptr, most)
	for i := range room {
		room[i] = s.blank(kind)
	}
	return read(s, descriptor, name, descriptorValue, room)
}

func (s *scope) close() {
	for _, descriptor := range slices.Backward(s.owned) {
		s.lib.destroyDescriptor(descriptor)
	}
	s.owned = nil
}
