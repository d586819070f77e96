package repository

import (
	"cmp"
	"path/filepath"
	"slices"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	defaultIdleMicroseconds = 1_000_000
	// maxSlots is the most sequences that one model may have open.
	maxSlots = 1 << 16
	// maxInitialBytes holds for all of a model's states together, at the start of a sequence.
	maxInitialBytes = 256 << 20
)

type sequenceControl = configpb.ModelSequenceBatching_Control

func (c *config) checkSequence() error {
	sequences := c.GetSequenceBatching()
	if use := sequences.GetDirect().GetMinimumSlotUtilization(); !(use >= 0 && use <= 1) {
		return c.at("sequence_batching", "direct", "minimum_slot_utilization").errorf("minimum_slot_utilization is %g, and must be from 0 to 1", use)
	}
	for i, input := range sequences.GetControlInput() {
		at := c.at("sequence_batching", "control_input", pbtxt.Item(i))
		if input.GetName() == "" || len(input.GetControl()) != 1 {
			return at.errorf("a control_input needs a name and one control")
		}
		control := input.GetControl()[0]
		given := len(control.GetInt32FalseTrue()) + len(control.GetFp32FalseTrue()) + len(control.GetBoolFalseTrue())
		switch isID := control.GetKind() == configpb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID; {
		case isID && (given > 0 || control.GetDataType() == 0):
			return at.errorf("%s needs a data_type, and no false and true values", control.GetKind())
		case !isID && (given != 2 || readControl("", control).Type == 0):
			return at.errorf("%s needs just one of int32_false_true, fp32_false_true and bool_false_true, with two values", control.GetKind())
		}
	}
	for i := range sequences.GetState() {
		if err := c.checkState(i); err != nil {
			return err
		}
	}
	return nil
}

func (c *config) checkState(i int) error {
	state := c.GetSequenceBatching().GetState()[i]
	at := func(path ...string) place {
		return c.at("sequence_batching", append([]string{"state", pbtxt.Item(i)}, path...)...)
	}
	switch {
	case state.GetInputName() == "" || state.GetOutputName() == "" || state.GetDataType() == 0:
		return at().errorf("a state needs input_name, output_name and data_type")
	case !validDims(state.GetDims()):
		return at("dims").errorf("state %q has dims %s; %s", state.GetInputName(), shapeText(state.GetDims()), dimsRule)
	case len(state.GetInitialState()) > 1:
		return at("initial_state", pbtxt.Item(1)).errorf("state %q has more than one initial_state; keep one", state.GetInputName())
	case len(state.GetInitialState()) == 0:
		return nil
	}
	switch initial := state.GetInitialState()[0]; {
	case initial.GetDataType() != state.GetDataType():
		return at("initial_state", "data_type").errorf("data_type is %s; write the state's, %s", enumName(initial.GetDataType().String()), state.GetDataType())
	case !shapesAgree(initial.GetDims(), state.GetDims()):
		return at("initial_state", "dims").errorf("dims are %s; make them fit the state's, %s", shapeText(initial.GetDims()), shapeText(state.GetDims()))
	case initial.GetStateData() == nil:
		return at("initial_state").errorf("initial_state has no data; add zero_data: true or data_file")
	}
	return nil
}

// readControl leaves the type of a flag 0 if it has no list of two values.
func readControl(name string, control *sequenceControl) infer.Control {
	read := infer.Control{Name: name, Kind: infer.ControlKind(control.GetKind())}
	number := map[bool]float64{true: 1}
	switch ints, floats, bools := control.GetInt32FalseTrue(), control.GetFp32FalseTrue(), control.GetBoolFalseTrue(); {
	case read.Kind == infer.ControlID:
		read.Type = tensor.DataType(control.GetDataType())
	case len(ints) == 2:
		read.Type, read.False, read.True = tensor.Int32, float64(ints[0]), float64(ints[1])
	case len(floats) == 2:
		read.Type, read.False, read.True = tensor.FP32, float64(floats[0]), float64(floats[1])
	case len(bools) == 2:
		read.Type, read.False, read.True = tensor.Bool, number[bools[0]], number[bools[1]]
	}
	return read
}

func (c *config) controls() (controls []infer.Control) {
	for _, input := range c.GetSequenceBatching().GetControlInput() {
		controls = append(controls, readControl(input.GetName(), input.GetControl()[0]))
	}
	return controls
}

// sequenceTensors are the controls and states.
func (c *config) sequenceTensors() (inputs, outputs []infer.TensorInfo) {
	for _, control := range c.controls() {
		inputs = append(inputs, infer.TensorInfo{Name: control.Name, Type: control.Type, Shape: c.withBatchAxis([]int64{1})})
	}
	for _, state := range c.GetSequenceBatching().GetState() {
		dataType, shape := tensor.DataType(state.GetDataType()), c.withBatchAxis(state.GetDims())
		inputs = append(inputs, infer.TensorInfo{Name: state.GetInputName(), Type: dataType, Shape: shape})
		outputs = append(outputs, infer.TensorInfo{Name: state.GetOutputName(), Type: dataType, Shape: shape})
	}
	return inputs, outputs
}

func (b *builder) newSequencer(executor infer.Executor, s serving) (built, error) {
	config, err := b.sequenceConfig(s)
	if err != nil {
		return built{}, err
	}
	if slots := max(config.Candidates, config.MaxBatchSize, 1) * s.running(executor); slots > maxSlots {
		return built{}, b.at("sequence_batching").errorf(
			"the model would have %d slots for sequences, and the limit is %d; lower max_batch_size or max_candidate_sequences", slots, maxSlots)
	}
	sequencer, err := infer.NewSequencer(executor, config)
	if err != nil {
		return built{}, b.schedulerPlace("sequence_batching", err).errorf("%w", err)
	}
	return built{scheduler: sequencer, close: sequencer.Close}, nil
}

func (b *builder) sequenceConfig(s serving) (config infer.SequenceConfig, err error) {
	settings := b.GetSequenceBatching()
	settings.MaxSequenceIdleMicroseconds = cmp.Or(settings.GetMaxSequenceIdleMicroseconds(), defaultIdleMicroseconds)
	direct, oldest := settings.GetDirect(), settings.GetOldest()
	config = infer.SequenceConfig{
		Name: b.GetName(), MaxBatchSize: int(b.GetMaxBatchSize()), Log: b.log,
		Inputs: s.inputs, Outputs: s.outputs, MaxInstances: s.instances, Rate: s.rate,
		Oldest: oldest != nil, Candidates: int(max(oldest.GetMaxCandidateSequences(), 0)), MinSlotUse: float64(direct.GetMinimumSlotUtilization()),
		MaxQueueDelay: microseconds(cmp.Or(direct.GetMaxQueueDelayMicroseconds(), oldest.GetMaxQueueDelayMicroseconds())),
		IdleLimit:     microseconds(settings.GetMaxSequenceIdleMicroseconds()), Controls: b.controls(),
	}
	config.PreferredSizes, err = b.preferredSizes(oldest.GetPreferredBatchSize(), b.at("sequence_batching", "oldest", "preferred_batch_size"))
	if err == nil {
		config.States, err = b.states()
	}
	return config, err
}

func (b *builder) states() (states []infer.State, err error) {
	room := maxInitialBytes
	for i, given := range b.GetSequenceBatching().GetState() {
		state := infer.State{Input: given.GetInputName(), Output: given.GetOutputName(), Type: tensor.DataType(given.GetDataType()), Shape: given.GetDims()}
		state.InitialShape = slices.Clone(state.Shape)
		for axis, size := range state.InitialShape {
			state.InitialShape[axis] = max(size, 1)
		}
		file := ""
		for _, initial := range given.GetInitialState() {
			state.InitialShape, file = initial.GetDims(), initial.GetDataFile()
		}
		size, err := tensorBytes(state.Type, state.InitialShape, room)
		if err == nil && file != "" {
			var t *tensor.Tensor
			if t, err = loadTensor(b.modelDir, filepath.Join(stateFolder, file), state.Type, state.InitialShape, room); err == nil {
				state.InitialData, size = t.Bytes(), t.Size() // it is Go's memory, which needs no release
			}
		}
		if err != nil {
			return nil, b.at("sequence_batching", "state", pbtxt.Item(i), "initial_state").errorf("state %q: %w", state.Input, err)
		}
		states, room = append(states, state), room-size
	}
	return states, nil
}
