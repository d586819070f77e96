package infer

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"gantry/pipeline/tensor"
)

const (
	defaultIdleLimit     = time.Second
	defaultMaxStateBytes = 1 << 30
	// maxSequenceRequests may wait in a model's backlog, and as many again in its slots.
	maxSequenceRequests = 4096
	maxSequenceText     = 1024 // bytes of an id
)

// SequenceConfig says how a Sequencer runs a stateful model. The zero value is the direct strategy.
type SequenceConfig struct {
	// Name is the model's name in messages.
	Name string
	// MaxBatchSize is 0 for a model that has no batch axis.
	MaxBatchSize int
	// Oldest batches the oldest requests, in any rows. Without it a sequence keeps its row, and idle rows are padded.
	Oldest bool
	// Candidates is the slots of each instance under Oldest. 0 means MaxBatchSize, as without it.
	Candidates int
	// PreferredSizes are the batch sizes that run at once under Oldest. Empty means the largest possible.
	PreferredSizes []int
	// MinSlotUse, from 0 to 1, is the share of its rows that a direct batch waits for.
	MinSlotUse float64
	// MaxQueueDelay is how long a request may wait for a preferred size, or for MinSlotUse.
	MaxQueueDelay time.Duration
	// IdleLimit is how long a silent sequence keeps its slot. 0 means a second.
	IdleLimit time.Duration
	Controls  []Control
	States    []State
	// MaxStateBytes bounds the state of all open sequences together. 0 means 1 GiB.
	MaxStateBytes int64
	// Rate, unless nil, makes each batch wait for its resources.
	Rate *RateClaim
	// MaxInstances, unless it is 0, uses fewer instances than the executor allows.
	MaxInstances int
	// Inputs and Outputs are what clients see. Nil means the executor's own, less those of Controls and States.
	Inputs, Outputs []TensorInfo
	// Log gets the stack of an executor that panics. Nil means slog's default.
	Log *slog.Logger
}

// Control is an input with one value for each row, which the Sequencer supplies.
type Control struct {
	Name string
	Kind ControlKind
	// Type is BOOL, INT32 or FP32 for a flag, and UINT64, INT64, UINT32, INT32 or BYTES for ControlID.
	Type tensor.DataType
	// False and True are a flag's two values.
	False, True float64
}

// ControlKind is what a Control tells the model.
type ControlKind uint8

// The kinds of Control. The values match Triton's enum.
const (
	ControlStart ControlKind = iota
	ControlReady
	ControlEnd
	ControlID
)

// State is an output of one request that becomes an input of the sequence's next.
type State struct {
	Input, Output string
	Type          tensor.DataType
	// Shape has no batch axis, and -1 for a free size.
	Shape []int64
	// InitialShape is the state's shape at a sequence's start. Nil means Shape with 1 for each free size.
	InitialShape []int64
	// InitialData is its content then, as tensor bytes. Nil means zeros, or empty strings.
	InitialData []byte
}

func (c *SequenceConfig) check() error {
	switch {
	case c.MaxBatchSize < 0 || c.Candidates < 0 || c.MaxQueueDelay < 0 || c.IdleLimit < 0 || c.MaxStateBytes < 0:
		return errors.New("max_batch_size, max_candidate_sequences, the queue delay and the limits cannot be negative")
	case !(c.MinSlotUse >= 0 && c.MinSlotUse <= 1):
		return fmt.Errorf("minimum_slot_utilization is %g, and must be from 0 to 1", c.MinSlotUse)
	}
	for _, size := range c.PreferredSizes {
		if size < 1 || size > c.MaxBatchSize {
			return fmt.Errorf("preferred_batch_size %d is outside 1 to max_batch_size, which is %d", size, c.MaxBatchSize)
		}
	}
	return nil
}

// clientTensors returns the inputs that clients send, and the outputs that they may fetch.
func (c *SequenceConfig) clientTensors(own Description) (inputs, outputs []TensorInfo, err error) {
	var supplied []string
	for _, control := range c.Controls {
		supplied = append(supplied, control.Name)
	}
	for _, state := range c.States {
		supplied = append(supplied, state.Input)
	}
	for i, name := range supplied {
		if slices.Contains(supplied[:i], name) || hasTensor(c.Inputs, name) {
			return nil, nil, fmt.Errorf("input '%s' is listed twice among input, control_input and state; keep one", name)
		}
	}
	if inputs = c.Inputs; inputs == nil {
		inputs = slices.DeleteFunc(slices.Clone(own.Inputs), func(info TensorInfo) bool { return slices.Contains(supplied, info.Name) })
	}
	if outputs = c.Outputs; outputs == nil {
		outputs = slices.DeleteFunc(slices.Clone(own.Outputs), func(info TensorInfo) bool {
			return slices.ContainsFunc(c.States, func(state State) bool { return state.Output == info.Name })
		})
	}
	return inputs, outputs, nil
}

// oneRow puts a batch axis of 1 before a shape, if the model has one.
func (c *SequenceConfig) oneRow(shape []int64) []int64 {
	if c.MaxBatchSize == 0 {
		return shape
	}
	return append([]int64{1}, shape...)
}
