package infer

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"gantry/pipeline/tensor"
)

var (
	flagTypes = []tensor.DataType{tensor.Bool, tensor.Int32, tensor.FP32}
	idTypes   = []tensor.DataType{tensor.Uint64, tensor.Int64, tensor.Uint32, tensor.Int32, tensor.Bytes}
)

// sequenceID tells the number 7 from the text "7".
type sequenceID struct {
	number uint64
	text   string
}

func (s Sequence) id() sequenceID { return sequenceID{s.Number, s.Text} }

func (id sequenceID) none() bool { return id == sequenceID{} }

func (id sequenceID) String() string { return cmp.Or(id.text, fmt.Sprint(id.number)) }

// control is a Control that fits the model.
type control struct {
	Control
	shape []int64 // all ones, as many as the model's input has axes
}

func newControls(config *SequenceConfig, own Description) ([]control, error) {
	var controls []control
	for _, c := range config.Controls {
		types := flagTypes
		if c.Kind == ControlID {
			types = idTypes
		}
		info, found := findTensor(own.Inputs, c.Name)
		shape := slices.Repeat([]int64{1}, len(info.Shape))
		switch {
		case c.Kind > ControlID:
			return nil, fmt.Errorf("control_input '%s' has the unknown kind %d", c.Name, c.Kind)
		case slices.ContainsFunc(controls, func(other control) bool { return other.Kind == c.Kind }):
			return nil, fmt.Errorf("control_input '%s' has the same kind as an earlier one; keep one of each", c.Name)
		case !slices.Contains(types, c.Type):
			return nil, fmt.Errorf("control_input '%s' is %s, but its kind must be one of %v", c.Name, c.Type, types)
		case !found:
			return nil, fmt.Errorf("control_input '%s' is not an input of the model, which takes %s", c.Name, formatNames(own.Inputs))
		case info.Type != c.Type || !shapesAgree(info.Shape, shape) || config.MaxBatchSize > 0 && len(shape) == 0:
			return nil, fmt.Errorf("control_input '%s' is one %s for each row, but the model takes %s %s",
				c.Name, c.Type, info.Type, formatShape(info.Shape))
		}
		controls = append(controls, control{c, shape})
	}
	return controls, nil
}

// checkID refuses an id that the control cannot carry.
func (c *control) checkID(model string, id sequenceID) error {
	if c.Kind != ControlID || (c.Type == tensor.Bytes) == (id.text != "") {
		return nil
	}
	want := "a number"
	if c.Type == tensor.Bytes {
		want = "a string"
	}
	return Errorf(ErrInvalid, "sequence batching control '%s' of model '%s' is %s; send sequence_id as %s", c.Name, model, c.Type, want)
}

// value is the control's tensor for a row. A padded row is in no sequence.
func (c *control) value(row Sequence) (*tensor.Tensor, error) {
	var data []byte
	switch c.Kind {
	case ControlStart:
		data = c.flag(row.Start)
	case ControlEnd:
		data = c.flag(row.End)
	case ControlReady:
		data = c.flag(!row.id().none())
	case ControlID:
		if c.Type == tensor.Bytes {
			data = append(binary.LittleEndian.AppendUint32(nil, uint32(len(row.Text))), row.Text...)
		} else {
			data = binary.LittleEndian.AppendUint64(nil, row.Number)[:c.Type.Size()]
		}
	}
	return heapTensor(data, c.Type, c.shape)
}

func (c *control) flag(set bool) []byte {
	value := c.False
	if set {
		value = c.True
	}
	switch {
	case c.Type == tensor.Int32:
		return binary.LittleEndian.AppendUint32(nil, uint32(int32(value)))
	case c.Type == tensor.FP32:
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(value)))
	case value != 0:
		return []byte{1}
	}
	return []byte{0}
}
