package repository

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestBuildPlacesAndReportsInstances(t *testing.T) {
	for _, c := range []struct {
		engine, groups, reported string
		gpus                     []int
		running                  int
	}{
		{"cpu", ``, `{ name: "m" count: 4 kind: KIND_CPU }`, nil, 4},
		{"tensorrt", ``, `{ name: "m" count: 4 kind: KIND_GPU gpus: 0 }`, nil, 4},
		{"cpu", `{ kind: KIND_CPU }`, `{ name: "m_0" count: 2 kind: KIND_CPU }`, nil, 2},
		{"cpu", `{ count: 9 gpus: 0 }, { name: "idle" passive: true }`, `{ name: "m_0" count: 9 kind: KIND_CPU }, { name: "idle" count: 2 kind: KIND_CPU passive: true }`,
			slices.Repeat([]int{0}, 9), 9},
		{"cpu", `{ kind: KIND_MODEL count: 1 }`, `{ name: "m_0" count: 1 kind: KIND_MODEL }`, []int{infer.EveryGPU}, 1},
		{"cuda", `{ count: 2 kind: KIND_GPU gpus: [0, 3] }, { gpus: 1 }, { kind: KIND_CPU }`,
			`{ name: "m_0" count: 2 kind: KIND_GPU gpus: [0, 3] }, { name: "m_1" count: 1 kind: KIND_GPU gpus: 1 }, { name: "m_2" count: 2 kind: KIND_CPU }`, []int{0, 0, 3, 3, 1}, 4},
	} {
		b := newBench(t, nil)
		b.own.Engine, b.own.Placed = c.engine, c.engine == "cuda"
		model := b.build(`backend: "onnxruntime" max_batch_size: 1 instance_group [` + c.groups + `]`)
		b.expectReported(model, `instance_group [`+c.reported+`]`)
		spec, running := b.specs[0], model.scheduler.Description().Instances
		if !reflect.DeepEqual(spec.GPUs, c.gpus) || spec.OnGPU != b.own.Placed || spec.OnCPU != (c.groups == `{ kind: KIND_CPU }`) || running != c.running {
			t.Errorf("%s: %d instances run, and the backend got %+v", c.groups, running, spec)
		}
		if warned := strings.Contains(b.log.String(), "the KIND_CPU group"); warned != b.own.Placed {
			t.Errorf("%s: logged %q", c.groups, &b.log)
		}
	}
}

func TestBuildWarmsAndRunsEveryInstanceAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, map[string]string{"warmup/two": string(rawInts(1, 2, 3))})
		b.own.Engine, b.before = "cpu", func([]*infer.Request) { time.Sleep(time.Second) }
		started := time.Now()
		model := b.build(`backend: "test" max_batch_size: 4 instance_group { count: 6 kind: KIND_CPU } input { name: "x" dims: -1 reshape { shape: [-1, 1] } }
			model_warmup { batch_size: 3 count: 2 inputs { key: "x" value { data_type: TYPE_INT32 dims: 2 input_data_file: "two" } } }`)
		if want := slices.Repeat([]string{"3x x[1,2,1]=0100000002000000"}, 12); !slices.Equal(b.seen, want) || time.Since(started) != 2*time.Second {
			t.Errorf("the warm-up took %s, and ran %q", time.Since(started), b.seen)
		}
		var clients sync.WaitGroup
		for range 6 {
			clients.Go(func() { b.ask(model, infer.Request{Inputs: infer.Tensors{"x": b.ints([]int64{1, 1})}}) })
		}
		if clients.Wait(); time.Since(started) != 3*time.Second || model.scheduler.Statistics().Succeeded != 6 {
			t.Errorf("after %s: %+v", time.Since(started), model.scheduler.Statistics())
		}
	})
}

func TestBuildWarmsWithEveryKindOfData(t *testing.T) {
	b := newBench(t, map[string]string{"warmup/texts": "\x01\x00\x00\x00a\x01\x00\x00\x00b"})
	b.own = infer.Description{Inputs: []infer.TensorInfo{{Name: "x", Type: tensor.Bytes, Shape: []int64{1}}}}
	b.build(`backend: "test" model_warmup [
		{ batch_size: 1 inputs { key: "x" value { data_type: TYPE_STRING dims: 1 random_data: true } } },
		{ batch_size: 1 inputs { key: "x" value { data_type: TYPE_STRING dims: 1 input_data_file: "texts" } } }]`)
	if !slices.Equal(b.seen, []string{"1x x[1]=00000000", "1x x[1]=0100000061"}) {
		t.Errorf("ran %q", b.seen)
	}
	b = newONNXBench(t, testmodel.LookUp(-1, 100))
	const sample = `model_warmup { name: "w" batch_size: 4 inputs { key: "INPUT0" value { data_type: TYPE_INT64 dims: 100 `
	b.build(sample + `random_data: true } } }`)
	b.write("warmup/bad", slices.Repeat([]byte{9}, 800))
	b.expectFault(sample+`input_data_file: "bad" } } }`, `config.pbtxt:1: model_warmup "w" failed`)
}

func TestBuildRefusesBadWarmUps(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "other")
	x := func(value string) string {
		return "batch_size: 4 inputs [\n{ key: \"x\" value { data_type: TYPE_INT32 " + value + " } }]"
	}
	b := newBench(t, map[string]string{"warmup/short": "123"})
	for _, err := range []error{
		os.WriteFile(outside, rawInts(1), 0o644), os.Symlink(outside, filepath.Join(b.dir, "warmup/link")), syscall.Mkfifo(filepath.Join(b.dir, "warmup/pipe"), 0o644),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for sample, want := range map[string]string{
		`batch_size: 5`:                            `:1: model_warmup has batch_size 5; lower it to 4`,
		`batch_size: 1 count: 4000000000`:          `:1: model_warmup has count 4000000000`,
		`batch_size: 1`:                            `:1: model_warmup "" lacks the input "x"`,
		x(``) + ` inputs { key: "q" value {} }`:    `:2: the model has no input "q"`,
		x(`dims: [1, 1]`):                          `:2: model_warmup input "x": it has no data`,
		x(`dims: [1, 2] zero_data: true`):          `:2: model_warmup input "x": dims are [1,2]; make them fit [-1,1]`,
		x(`dims: [-1, 1] zero_data: true`):         `write the sizes of a real tensor, with no -1`,
		x(`dims: [100000000, 1] zero_data: true`):  `takes 400000000 bytes, and the limit leaves 268435456`,
		x(`dims: [1, 1] input_data_file: "short"`): `warmup/short has 3 bytes, but INT32 [1,1,1] takes 4`,
		x(`dims: [1, 1] input_data_file: "link"`):  `path escapes`,
		x(`dims: [1, 1] input_data_file: "pipe"`):  `is not a plain file`,
	} {
		b.expectFault(`backend: "test" max_batch_size: 4 model_warmup { `+sample+` }`, want)
	}
	b.before = func([]*infer.Request) { panic("index out of range") }
	b.expectFault(`backend: "test" max_batch_size: 4 model_warmup { `+x(`dims: [1, 1] zero_data: true`)+` }`, "panic while warming up: index out of range")
}

func TestBuildSequenceWithStateFromAFile(t *testing.T) {
	b := newONNXBench(t, testmodel.Accumulator())
	b.write("initial_state/hundred", rawInts(100))
	// START is never true for the model, which therefore keeps the initial state.
	model := b.build(`sequence_batching {
		control_input [{ name: "START" control { int32_false_true: [0, 0] } }, { name: "READY" control { kind: CONTROL_SEQUENCE_READY int32_false_true: [0, 1] } }]
		state { input_name: "INPUT_STATE" output_name: "OUTPUT_STATE" data_type: TYPE_INT32 dims: 1 initial_state { data_type: TYPE_INT32 dims: 1 data_file: "hundred" } } }
		model_warmup { batch_size: 2 inputs [
			{ key: "INPUT" value { data_type: TYPE_INT32 dims: 1 zero_data: true } }, { key: "INPUT_STATE" value { data_type: TYPE_INT32 dims: 1 zero_data: true } },
			{ key: "START" value { data_type: TYPE_INT32 dims: 1 zero_data: true } }, { key: "READY" value { data_type: TYPE_INT32 dims: 1 zero_data: true } }] }`)
	b.expectReported(model, `max_batch_size: 4 instance_group { name: "m" count: 2 kind: KIND_CPU }
		input { name: "INPUT" data_type: TYPE_INT32 dims: 1 } output { name: "OUTPUT" data_type: TYPE_INT32 dims: 1 }`)
	if idle := model.config.GetSequenceBatching().GetMaxSequenceIdleMicroseconds(); idle != 1_000_000 {
		t.Errorf("the idle limit is reported as %d", idle)
	}
	for i, want := range []string{"OUTPUT[1,1]=[105]", "OUTPUT[1,1]=[110]"} {
		request := infer.Request{Inputs: infer.Tensors{"INPUT": b.ints([]int64{1, 1}, 5)}, Sequence: infer.Sequence{Number: 7, Start: i == 0, End: i == 1}}
		if got := b.ask(model, request); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBuildCachesAnswers(t *testing.T) {
	b := newBench(t, nil)
	var runs atomic.Int32
	b.options.Cache, b.before = infer.NewCache(1<<20), func([]*infer.Request) { runs.Add(1) }
	model := b.build(`backend: "test" output { name: "y" } response_cache { enable: true }`)
	for range 2 {
		b.expectAnswer(model, infer.Tensors{"x": b.ints([]int64{1, 1, 1}, 3)}, "y[1,1,1]=[3]")
	}
	if runs.Load() != 1 {
		t.Errorf("the model ran %d times", runs.Load())
	}
}

func TestBuildEnsemble(t *testing.T) {
	b := newBench(t, nil)
	b.members["inner"] = b.build(`backend: "test"`).scheduler
	const config = `input { name: "a" data_type: TYPE_INT32 dims: -1 reshape { shape: [1, -1, 1] } }
		output { name: "b" data_type: TYPE_INT32 dims: [-1, 1] reshape { shape: [1, -1, 1] } }
		ensemble_scheduling {
			step { model_name: "inner" input_map { key: "x" value: "a" } output_map { key: "y" value: "b" } } }`
	model := b.build(config)
	b.expectReported(model, `platform: "ensemble"`, "backend", "instance_group", "optimization")
	b.expectAnswer(model, infer.Tensors{"a": b.ints([]int64{2}, 1, 2)}, "b[2,1]=[1 2]")
	b.expectAnswer(model, infer.Tensors{"a": b.ints([]int64{1, 2})}, "unexpected shape for input 'a' for model 'm'. Expected [-1], got [1,2]")
	b.expectFault(strings.Replace(config, `"inner"`, `"absent"`, 1), `config.pbtxt:4: step 'absent': there is no model`)
	b.expectFault(strings.Replace(config, `value: "a"`, `value: "c"`, 1), `config.pbtxt:4: step 'inner': input 'x': tensor 'c' is neither`)
	b.expectFault(strings.Replace(config, `value: "b"`, `value: "c"`, 1), `config.pbtxt:2: output 'b'`)
}

func TestBuildWarnsOfPreferredSizesThatTheEngineNeverJoins(t *testing.T) {
	for size, warns := range map[string]bool{"2": false, "4": true} {
		b := newBench(t, map[string]string{"1/model.onnx": ""})
		b.own.UsefulBatchSize = 2
		b.build(`backend: "test" max_batch_size: 8 dynamic_batching { preferred_batch_size: ` + size + ` }`)
		if strings.Contains(b.log.String(), "preferred_batch_size above 2") != warns {
			t.Errorf("for a size of %s the log has %q", size, b.log.String())
		}
	}
}
