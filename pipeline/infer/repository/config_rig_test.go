package repository

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"gantry/internal/testenv"
	"gantry/internal/testexecutor"
	"gantry/pipeline/backend/onnx"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// bench builds version 1 of the model m from a config, with no repository around it.
type bench struct {
	t       *testing.T
	dir     string // the model's folder
	options Options
	pool    *tensor.Pool
	members map[string]infer.Scheduler
	log     strings.Builder
	specs   []infer.Spec

	// own is what the backend "test" describes, and before sees its batches.
	own    infer.Description
	before func([]*infer.Request)
	mu     sync.Mutex
	seen   []string // the inputs of each of those batches
}

func benchInfo(name string, shape ...int64) infer.TensorInfo {
	return infer.TensorInfo{Name: name, Type: tensor.Int32, Shape: append([]int64{}, shape...)}
}

// newBench takes files by their path in the model's folder.
func newBench(t *testing.T, files map[string]string) *bench {
	b := &bench{t: t, dir: testexecutor.WriteTree(t, files), pool: tensor.NewPool(nil), members: map[string]infer.Scheduler{}}
	b.own = infer.Description{
		Inputs: []infer.TensorInfo{benchInfo("x", -1, -1, 1)}, Outputs: []infer.TensorInfo{benchInfo("y", -1, -1, 1), benchInfo("z", -1, -1, 1)},
		Instances: 4,
	}
	fake := testexecutor.Backend(b.loadFake)
	b.options = Options{Backends: map[string]infer.Backend{"test": fake, onnxBackend: fake, planBackend: fake}, Log: slog.New(slog.NewTextHandler(&b.log, nil))}
	t.Cleanup(func() {
		if left := b.pool.Outstanding(); left != 0 {
			t.Errorf("%d buffers were not released", left)
		}
	})
	return b
}

// newONNXBench runs the model on ONNX Runtime.
func newONNXBench(t *testing.T, model []byte) *bench {
	t.Helper()
	testenv.Libraries()
	b := newBench(t, map[string]string{"1/model.onnx": string(model)})
	backend, err := onnx.New(b.pool, b.options.Log)
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	b.options.Backends[onnxBackend] = testexecutor.Backend(func(spec infer.Spec) (infer.Executor, error) {
		b.specs = append(b.specs, spec)
		return backend.Load(context.Background(), spec)
	})
	return b
}

func (b *bench) loadFake(spec infer.Spec) (infer.Executor, error) {
	b.specs = append(b.specs, spec)
	if text, _ := os.ReadFile(filepath.Join(spec.Dir, spec.File)); string(text) == "broken" {
		return nil, fmt.Errorf("%s is for another card", spec.File)
	}
	executor := &testexecutor.Executor{Description: b.own, Before: func(batch []*infer.Request) {
		text := fmt.Sprint(len(batch), "x")
		for _, name := range sortedKeys(batch[0].Inputs) {
			t := batch[0].Inputs[name]
			text += fmt.Sprintf(" %s%s=%.16x", name, shapeText(t.Shape), t.Bytes())
		}
		b.mu.Lock()
		b.seen = append(b.seen, text)
		b.mu.Unlock()
		if b.before != nil {
			b.before(batch)
		}
	}}
	b.t.Cleanup(func() {
		if closes := executor.Closes.Load(); closes != 1 {
			b.t.Errorf("the executor was closed %d times", closes)
		}
	})
	return executor, nil
}

func (b *bench) write(name string, data []byte) {
	path := filepath.Join(b.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		b.t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) member(name string, version int64) (infer.Scheduler, error) {
	if b.members[name] == nil || version > 1 {
		return nil, fmt.Errorf("there is no model %s of version %d", name, version)
	}
	return b.members[name], nil
}

func (b *bench) try(text string) (built, error) {
	c, err := parseConfig("config.pbtxt", text)
	if err != nil {
		return built{}, err
	}
	return b.tryConfig(c)
}

func (b *bench) tryConfig(c *config) (built, error) {
	warnings, err := c.check("m")
	if err != nil {
		return built{}, err
	}
	for _, warning := range warnings {
		b.options.Log.Warn(warning)
	}
	given := c.clone()
	model, err := c.build(b.t.Context(), &b.options, "m", filepath.Join(b.dir, "1"), b.member)
	if !proto.Equal(c.ModelConfig, given.ModelConfig) {
		b.t.Errorf("building changed the config to %v", c.ModelConfig)
	}
	if err == nil {
		b.t.Cleanup(func() {
			if err := model.close(); err != nil {
				b.t.Error(err)
			}
		})
	}
	return model, err
}

func (b *bench) build(text string) built {
	b.t.Helper()
	model, err := b.try(text)
	if err != nil {
		b.t.Fatal(err)
	}
	return model
}

func (b *bench) expectFault(text, want string) {
	b.t.Helper()
	if _, err := b.try(text); err == nil || !strings.Contains(err.Error(), want) {
		b.t.Errorf("%.300s\ngave %v\nwant %s", text, err, want)
	}
}

// ints is an INT32 tensor from the bench's pool.
func (b *bench) ints(shape []int64, values ...int32) *tensor.Tensor {
	t, err := tensor.New(b.pool, tensor.Int32, shape...)
	if err != nil {
		panic(err)
	}
	copy(tensor.Values[int32](t), values)
	return t
}

// ask releases the inputs, and returns the INT32 outputs, or the error, as text.
func (b *bench) ask(model built, request infer.Request) string {
	defer request.Inputs.Release()
	outputs, err := model.scheduler.Infer(b.t.Context(), &request)
	if err != nil {
		return err.Error()
	}
	defer outputs.Release()
	var parts []string
	for _, name := range sortedKeys(outputs) {
		parts = append(parts, fmt.Sprintf("%s%s=%v", name, shapeText(outputs[name].Shape), tensor.Values[int32](outputs[name])))
	}
	return strings.Join(parts, " ")
}

func (b *bench) expectAnswer(model built, inputs infer.Tensors, want string) {
	b.t.Helper()
	if got := b.ask(model, infer.Request{Inputs: inputs}); got != want {
		b.t.Errorf("got %s\nwant %s", got, want)
	}
}

// expectReported compares the top-level fields that the text sets, and those named.
func (b *bench) expectReported(model built, text string, unset ...string) {
	b.t.Helper()
	want, err := parseConfig("want", text)
	if err != nil {
		b.t.Fatal(err)
	}
	got := proto.CloneOf(model.config)
	fields := got.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); !want.ProtoReflect().Has(field) && !slices.Contains(unset, field.TextName()) {
			got.ProtoReflect().Clear(field)
		}
	}
	if !proto.Equal(got, want.ModelConfig) {
		b.t.Errorf("reported %v\nwant %v", got, want.ModelConfig)
	}
}

func rawInts(values ...int32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // never fails for this type
	return data
}
