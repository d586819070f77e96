package repository

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

func TestConfigIsCompletedFromTheGraph(t *testing.T) {
	tensors := func(rest string) string {
		return fmt.Sprintf(` input { name: "INPUT0" data_type: TYPE_INT32 %s } output { name: "OUTPUT0" data_type: TYPE_INT32 %[1]s }`, rest)
	}
	const four = `max_batch_size: 4 dynamic_batching { preferred_batch_size: 4 }`
	for name, c := range map[string]struct {
		shape                []int64
		setting, given, want string
	}{
		"no config":       {[]int64{-1, 2}, "", ``, `name: "m" platform: "onnxruntime_onnx" backend: "onnxruntime" default_model_filename: "model.onnx" ` + four + tensors("dims: 2")},
		"fixed batch":     {[]int64{1, 2}, "", ``, tensors("dims: [1, 2]")},
		"batch only":      {[]int64{-1}, "", ``, four + tensors("dims: 1 reshape {}")},
		"scalar":          {[]int64{}, "", ``, tensors("dims: 1 reshape {}")},
		"own size":        {[]int64{-1, 2}, "", `max_batch_size: 8`, `max_batch_size: 8 dynamic_batching { preferred_batch_size: 8 }`},
		"size of one":     {[]int64{-1, 2}, "1", ``, `max_batch_size: 1`},
		"default of none": {[]int64{-1, 2}, "0", ``, tensors("dims: [-1, 2]")},
		"own scheduler":   {[]int64{-1, 2}, "", `dynamic_batching { preferred_batch_size: 3 }`, `max_batch_size: 4 dynamic_batching { preferred_batch_size: 3 }`},
		"both lists":      {[]int64{-1, 2}, "", `max_batch_size: 8` + tensors("dims: 2"), `max_batch_size: 8`},
		"dims of an item": {[]int64{-1, -1}, "", `input { name: "INPUT0" dims: 2 }`, four},
		"dims in full":    {[]int64{-1, -1}, "", `input { name: "INPUT0" dims: [-1, 2] }`, ``},
		"unknown rank":    {[]int64{testmodel.AnyRank}, "", `max_batch_size: 2` + tensors("dims: 2"), `max_batch_size: 2` + tensors("dims: 2")},
	} {
		t.Run(name, func(t *testing.T) {
			b := newONNXBench(t, testmodel.Negate(tensor.Int32, c.shape...))
			if c.setting != "" {
				b.options.BackendSettings = map[string]map[string]string{onnxBackend: {defaultBatchSetting: c.setting}}
			}
			model := b.build(c.given)
			b.expectReported(model, c.want, "max_batch_size", "dynamic_batching")
			if len(b.specs) != 1 || b.specs[0].MaxBatchSize != int(model.config.GetMaxBatchSize()) {
				t.Errorf("the model was loaded as %+v; want once", b.specs)
			}
			shape, values := []int64{1, 2}, "[-5 -6]"
			if len(c.shape) < 2 && name != "unknown rank" {
				shape, values = []int64{1, 1}[:len(c.shape)+1], "[-5]"
			}
			b.expectAnswer(model, infer.Tensors{"INPUT0": b.ints(shape, 5, 6)}, "OUTPUT0"+shapeText(shape)+"="+values)

			// Clients read a config, and send it back in a load call.
			again, err := parseConfigJSON(protojson.Format(model.config))
			if err != nil {
				t.Fatal(err)
			}
			if reloaded, err := b.tryConfig(again); err != nil || !proto.Equal(reloaded.config, model.config) || b.log.Len() > 0 {
				t.Errorf("its own config gave %v, %v, and the log %q", reloaded.config, err, &b.log)
			}
		})
	}
}

func TestConfigFollowsTheEngineWhereTheFileMisleads(t *testing.T) {
	b := newBench(t, map[string]string{"1/model.onnx": string(testmodel.Negate(tensor.Int32, 1))})
	if b.expectReported(b.build(``), `max_batch_size: 4`); len(b.specs) != 2 || b.specs[1].MaxBatchSize != 4 {
		t.Errorf("the model was loaded as %+v", b.specs)
	}
}

func TestConfigWithoutCompletion(t *testing.T) {
	b := newONNXBench(t, testmodel.Negate(tensor.Int32, -1, 2))
	b.options.BackendSettings = map[string]map[string]string{"": {defaultBatchSetting: "many"}}
	b.expectFault(``, `default-max-batch-size is "many"`)
	b.options.NoAutoComplete = true
	b.expectFault(``, "config.pbtxt must list the model's inputs and outputs, as auto-completion is off")
	b.expectReported(b.build(`max_batch_size: 8 input { name: "INPUT0" dims: 2 } output { name: "OUTPUT0" dims: 2 }`), ``, "dynamic_batching")
	for _, suffix := range []string{"_decode", "_pipeline"} { // as `gantry model add` leaves them
		if err := os.Mkdir(b.dir+suffix, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	b.expectReported(b.build(`max_batch_size: 8`), `input { name: "INPUT0" data_type: TYPE_INT32 dims: 2 }`)
}

func TestCase27PinnedDimsRefuseAnotherSize(t *testing.T) {
	b := newONNXBench(t, testmodel.ONNX(testmodel.Input("images", tensor.Int32, -1, 3, -1, -1), testmodel.Output("output0", tensor.Int32, -1, 3, -1, -1),
		testmodel.Node("Identity", []string{"images"}, "output0")))
	model := b.build(`max_batch_size: 8 input { name: "images" data_type: TYPE_INT32 dims: [3, 640, 640] }`)
	inputs := infer.Tensors{"images": b.ints([]int64{1, 3, 384, 640})}
	defer inputs.Release()
	const want = "unexpected shape for input 'images' for model 'm'. Expected [-1,3,640,640], got [1,3,384,640]"
	if _, err := model.scheduler.Infer(t.Context(), &infer.Request{Inputs: inputs}); !errors.Is(err, infer.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

func TestCase28FixedGraphNeedsAllFourDims(t *testing.T) {
	b := newONNXBench(t, testmodel.Identity(tensor.FP32, 1, 3, 416, 416))
	const three = "\n" + `input { name: "INPUT0" data_type: TYPE_FP32 dims: [3, 416, 416] }`
	b.expectFault(`max_batch_size: 1`+three, `config.pbtxt:1: max_batch_size is 1, but input "INPUT0" is [1,3,416,416] in the model, `+
		`with no free first axis; set max_batch_size to 0 and its dims to [1,3,416,416]`)
	b.expectFault(three, `config.pbtxt:2: input "INPUT0" has shape [3,416,416] here, but [1,3,416,416] in the model; with max_batch_size 0, its dims must be [1,3,416,416]`)
	b.build(strings.Replace(three, "[3", "[1, 3", 1))
}

func FuzzConfigSkimONNX(f *testing.F) {
	f.Add(testmodel.AddConstant(1, -1, 3))
	f.Add([]byte{0x3a, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01})
	f.Add([]byte{0x3a, 0x02, 0x5a, 0x00}) // an input with no name
	path := filepath.Join(f.TempDir(), "model.onnx")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(path, data, 0o644); err != nil {
			t.Fatal(err)
		}
		if inputs, outputs := skimONNX(path); len(inputs)+len(outputs) > len(data)/2 {
			t.Errorf("%d bytes gave %v and %v", len(data), inputs, outputs)
		}
	})
}
