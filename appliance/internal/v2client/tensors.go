package v2client

import (
	"fmt"
	"maps"
	"math"

	"gantry/internal/tritonpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// Metadata is what a server says of a model. Shapes include any batch axis. Some servers list no tensors.
type Metadata struct {
	Platform        string
	Versions        []string
	Inputs, Outputs []infer.TensorInfo
}

func metadataOf(answer *tritonpb.ModelMetadataResponse) (m Metadata, err error) {
	m.Platform, m.Versions = answer.GetPlatform(), answer.GetVersions()
	if m.Inputs, err = infosOf(answer.GetInputs()); err == nil {
		m.Outputs, err = infosOf(answer.GetOutputs())
	}
	return m, err
}

func infosOf(listed []*tritonpb.ModelMetadataResponse_TensorMetadata) (infos []infer.TensorInfo, _ error) {
	for _, t := range listed {
		kind, err := tensor.ParseDataType(t.GetDatatype())
		if err != nil {
			return nil, infer.Errorf(ErrMalformed, "tensor '%.100s' has the unknown data type %.20q", t.GetName(), t.GetDatatype())
		}
		infos = append(infos, infer.TensorInfo{Name: t.GetName(), Type: kind, Shape: append([]int64{}, t.GetShape()...)})
	}
	return infos, nil
}

func fetch(inputs infer.Tensors) error {
	for name, t := range inputs {
		if err := t.Fetch(); err != nil {
			return fmt.Errorf("input '%s': %w", name, err)
		}
	}
	return nil
}

// parametersOf adds what steers scheduling to a request's own parameters, under Triton's names.
func parametersOf(request *infer.Request) map[string]any {
	values := map[string]any{}
	maps.Copy(values, request.Parameters)
	if request.Priority != 0 {
		values["priority"] = integer(request.Priority)
	}
	if request.Timeout > 0 {
		values["timeout"] = request.Timeout.Microseconds()
	}
	if s := request.Sequence; s.Number != 0 || s.Text != "" {
		values["sequence_id"], values["sequence_start"], values["sequence_end"] = integer(s.Number), s.Start, s.End
		if s.Text != "" {
			values["sequence_id"] = s.Text
		}
	}
	return values
}

// integer is signed if it can be, as the protocol's first version has no other kind.
func integer(n uint64) any {
	if n <= math.MaxInt64 {
		return int64(n)
	}
	return n
}

// addOutput takes data over, and checks it against the shape.
func addOutput(outputs infer.Tensors, name string, kind tensor.DataType, shape []int64, data []byte) error {
	if outputs[name] != nil {
		return fmt.Errorf("output '%s' comes twice", name)
	}
	buffer := tensor.Wrap(data)
	defer buffer.Release()
	t, err := tensor.View(buffer, kind, shape...)
	if err != nil {
		return fmt.Errorf("output '%s': %w", name, err)
	}
	outputs[name] = t
	return nil
}
