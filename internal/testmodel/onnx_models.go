package testmodel

import (
	"fmt"

	"gantry/pipeline/tensor"
)

// In all of these a shape is the graph's own: it includes any batch axis, and a free size is -1.

// Identity copies INPUT0 to OUTPUT0.
func Identity(t tensor.DataType, shape ...int64) []byte { return unary("Identity", t, shape) }

// Negate gives OUTPUT0 = -INPUT0.
func Negate(t tensor.DataType, shape ...int64) []byte { return unary("Neg", t, shape) }

func unary(operator string, t tensor.DataType, shape []int64) []byte {
	return ONNX(Input("INPUT0", t, shape...), Output("OUTPUT0", t, shape...), Node(operator, []string{"INPUT0"}, "OUTPUT0"))
}

// AddConstant gives OUTPUT0 = INPUT0 + addend in FP32, which tells versions apart.
func AddConstant(addend float32, shape ...int64) []byte {
	return ONNX(Input("INPUT0", tensor.FP32, shape...), Output("OUTPUT0", tensor.FP32, shape...),
		Constant("addend", tensor.FP32, nil, addend), Node("Add", []string{"INPUT0", "addend"}, "OUTPUT0"))
}

// AddSub gives OUTPUT0 = INPUT0 + INPUT1 and OUTPUT1 = INPUT0 - INPUT1.
func AddSub(t tensor.DataType, shape ...int64) []byte {
	both := []string{"INPUT0", "INPUT1"}
	return ONNX(Input("INPUT0", t, shape...), Input("INPUT1", t, shape...), Output("OUTPUT0", t, shape...), Output("OUTPUT1", t, shape...),
		Node("Add", both, "OUTPUT0"), Node("Sub", both, "OUTPUT1"))
}

// LookUp gives the FP32 OUTPUT0 of 10, 20 or 30 for each INT64 of INPUT0. An index past 2 fails the run.
func LookUp(shape ...int64) []byte {
	return ONNX(Input("INPUT0", tensor.Int64, shape...), Output("OUTPUT0", tensor.FP32, shape...),
		Constant[float32]("table", tensor.FP32, []int64{3}, 10, 20, 30), Node("Gather", []string{"table", "INPUT0"}, "OUTPUT0"))
}

// Accumulator sums a sequence. It takes INPUT, INPUT_STATE and the controls START and READY (0 or 1), all INT32 [-1, 1].
// OUTPUT and OUTPUT_STATE are both INPUT*READY + INPUT_STATE*(1-START).
func Accumulator() []byte {
	var parts []Message
	for _, name := range []string{"INPUT", "INPUT_STATE", "START", "READY"} {
		parts = append(parts, Input(name, tensor.Int32, -1, 1))
	}
	return ONNX(append(parts, Output("OUTPUT", tensor.Int32, -1, 1), Output("OUTPUT_STATE", tensor.Int32, -1, 1),
		Constant[int32]("one", tensor.Int32, nil, 1), Node("Sub", []string{"one", "START"}, "continues"),
		Node("Mul", []string{"INPUT_STATE", "continues"}, "kept"), Node("Mul", []string{"INPUT", "READY"}, "added"),
		Node("Add", []string{"kept", "added"}, "OUTPUT"), Node("Identity", []string{"OUTPUT"}, "OUTPUT_STATE"))...)
}

// Slow copies the FP32 INPUT0 to OUTPUT0, after as many products of 512x512 matrices as it has rounds:
// a few milliseconds of a core each, whatever the batch.
func Slow(rounds int, shape ...int64) []byte {
	parts := []Message{
		Input("INPUT0", tensor.FP32, shape...), Output("OUTPUT0", tensor.FP32, shape...),
		Constant[int64]("size", tensor.Int64, []int64{2}, 512, 512),
		// The zeros come from the input, so that the work cannot be done once at load.
		Node("ReduceSum", []string{"INPUT0"}, "sum", Int("keepdims", 0)), Node("Sub", []string{"sum", "sum"}, "zero"),
		Node("Expand", []string{"zero", "size"}, "m0"),
	}
	for i := range rounds {
		parts = append(parts, Node("MatMul", []string{fmt.Sprint("m", i), "m0"}, fmt.Sprint("m", i+1)))
	}
	return ONNX(append(parts, Node("ReduceSum", []string{fmt.Sprint("m", rounds)}, "nothing", Int("keepdims", 0)),
		Node("Add", []string{"INPUT0", "nothing"}, "OUTPUT0"))...)
}

// Classifier takes "input", FP32 [-1, 3, side, side], and gives "logits", FP32 [-1, 3]: ten times the mean of each
// channel. So its classes are red, green and blue.
func Classifier(side int64) []byte {
	return ONNX(Input("input", tensor.FP32, -1, 3, side, side), Output("logits", tensor.FP32, -1, 3),
		Constant[float32]("gain", tensor.FP32, nil, 10), Node("GlobalAveragePool", []string{"input"}, "means"),
		Node("Flatten", []string{"means"}, "flat"), Node("Mul", []string{"flat", "gain"}, "logits"))
}
