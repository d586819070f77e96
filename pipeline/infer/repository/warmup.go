package repository

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"

	"gantry/internal/tritonpb/configpb"
	"gantry/internal/tritonpb/configpb/pbtxt"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	// maxWarmupBytes holds for the inputs of one sample, times its batch_size and the instances that each join such a batch.
	maxWarmupBytes = 4 << 30
	maxWarmupBatch = 1 << 16
	maxWarmupCount = 10_000
)

// warmUp runs every sample on every instance. It goes past the queue, so the statistics do not count it.
func (b *builder) warmUp(ctx context.Context, executor infer.Executor, s serving) error {
	taken := union(slices.Clone(s.inputs), executor.Describe().Inputs) // those that clients send, and a sequence's
	for i, sample := range b.GetModelWarmup() {
		at := func(path ...string) place { return b.at("model_warmup", append([]string{pbtxt.Item(i)}, path...)...) }
		size, largest := sample.GetBatchSize(), uint32(min(max(b.GetMaxBatchSize(), 1), maxWarmupBatch))
		switch {
		case size == 0:
			b.warn(at(), "model_warmup %q, as its batch_size is 0", sample.GetName())
			continue
		case size > largest:
			return at("batch_size").errorf("model_warmup has batch_size %d; lower it to %d or less", size, largest)
		case sample.GetCount() > maxWarmupCount:
			return at("count").errorf("model_warmup has count %d; the limit is %d", sample.GetCount(), maxWarmupCount)
		}
		inputs, err := b.sampleInputs(sample, taken, maxWarmupBytes/int(size)/s.running(executor), at)
		if err == nil {
			request := (&infer.Request{Inputs: inputs}).WithContext(ctx)
			if b.isDecoupled() {
				request.Emit = discard
			}
			batch := slices.Repeat([]*infer.Request{request}, int(size))
			if err = runOnAll(ctx, executor, batch, s.running(executor), int(max(sample.GetCount(), 1))); err != nil {
				err = at().errorf("model_warmup %q failed; give it data that the model can take: %w", sample.GetName(), err)
			}
		}
		if inputs.Release(); err != nil {
			return err
		}
	}
	return nil
}

// sampleInputs makes one item of the sample, in room bytes. The caller releases the tensors, even after an error.
func (b *builder) sampleInputs(sample *configpb.ModelWarmup, taken []infer.TensorInfo, room int, at func(...string) place) (infer.Tensors, error) {
	for _, info := range taken {
		if sample.GetInputs()[info.Name] == nil && !info.Optional {
			return nil, at().errorf("model_warmup %q lacks the input %q; add it to its inputs", sample.GetName(), info.Name)
		}
	}
	inputs := infer.Tensors{}
	for _, name := range sortedKeys(sample.GetInputs()) {
		if slices.ContainsFunc(b.batchInputs(), func(in batchInput) bool { return in.name == name }) {
			b.warn(at("inputs", name), "the model_warmup input %q, which batch_input makes", name)
			continue
		}
		i := indexOf(taken, name)
		if i < 0 {
			return inputs, at("inputs", name).errorf("the model has no input %q; it has %s", name, names(taken))
		}
		t, err := b.sampleTensor(sample.GetInputs()[name], taken[i], room)
		if err != nil {
			return inputs, at("inputs", name).errorf("model_warmup input %q: %w", name, err)
		}
		inputs[name], room = t, room-t.Size()
	}
	return inputs, nil
}

func (b *builder) sampleTensor(input *configpb.ModelWarmup_Input, want infer.TensorInfo, limit int) (*tensor.Tensor, error) {
	shape := b.withBatchAxis(input.GetDims())
	batchAxes := len(shape) - len(input.GetDims())
	if batchAxes > 0 {
		shape[0] = 1
	}
	file := ""
	switch {
	case input.GetDataType() != configpb.DataType(want.Type):
		return nil, fmt.Errorf("data_type is %s; write %s", enumName(input.GetDataType().String()), configpb.DataType(want.Type))
	case !shapesAgree(shape, want.Shape):
		return nil, fmt.Errorf("dims are %s; make them fit %s", shapeText(input.GetDims()), shapeText(want.Shape[min(batchAxes, len(want.Shape)):]))
	case input.GetInputDataType() == nil:
		return nil, errors.New("it has no data; add zero_data: true, random_data: true or input_data_file")
	case input.GetInputDataFile() != "":
		file = filepath.Join(warmupFolder, input.GetInputDataFile())
	}
	t, err := loadTensor(b.modelDir, file, want.Type, shape, limit)
	if err == nil && input.GetRandomData() {
		randomize(t)
	}
	return t, err
}

// randomize fills a tensor of zeros with values that most models can take: floats from 0 to 1, and integers of 0 or 1,
// which may be indices. Texts stay empty.
func randomize(t *tensor.Tensor) {
	const fp16One, bf16One = 0x3c00, 0x3f80 // the bits of any smaller positive number are below these
	random, size := rand.New(rand.NewPCG(1, 2)), t.Type.Size()
	for data := t.Bytes(); size > 0 && len(data) > 0; data = data[size:] {
		switch t.Type {
		case tensor.FP16:
			binary.LittleEndian.PutUint16(data, uint16(random.UintN(fp16One)))
		case tensor.BF16:
			binary.LittleEndian.PutUint16(data, uint16(random.UintN(bf16One)))
		case tensor.FP32:
			binary.LittleEndian.PutUint32(data, math.Float32bits(random.Float32()))
		case tensor.FP64:
			binary.LittleEndian.PutUint64(data, math.Float64bits(random.Float64()))
		default:
			data[0] = byte(random.UintN(2))
		}
	}
}

// runOnAll starts as many calls at once as there are instances, which is the only way to reach each of an executor's.
func runOnAll(ctx context.Context, executor infer.Executor, batch []*infer.Request, instances, rounds int) error {
	for range rounds {
		if err := ctx.Err(); err != nil {
			return err
		}
		failures := make([]error, instances)
		var running sync.WaitGroup
		for i := range failures {
			running.Go(func() { failures[i] = guarded("warming up", func() error { return runOnce(ctx, executor, batch) }) })
		}
		running.Wait()
		if i := slices.IndexFunc(failures, func(err error) bool { return err != nil }); i >= 0 {
			return failures[i]
		}
	}
	return nil
}

func runOnce(ctx context.Context, executor infer.Executor, batch []*infer.Request) (err error) {
	for _, result := range executor.Execute(batch) {
		result.Outputs.Release()
		if err == nil {
			err = awaitLater(ctx, result)
		}
	}
	return err
}
