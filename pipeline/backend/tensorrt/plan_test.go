package tensorrt

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

const planConfig = "\ufeff" + `platform: "tensorrt_plan" max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: -1 }
output [{ name: "y" data_type: TYPE_FP16 dims: 2 }]`

// fakePlan is an ONNX model that doubles two numbers.
func fakePlan() []byte {
	b := graph.NewBuilder()
	x := b.Input(graph.Value{Name: "x", Type: tensor.FP32, Shape: []int64{-1, -1}})
	doubled := b.Op("Mul", nil, x, b.Floats([]int64{2}, []float32{2, 2}))
	b.Output(graph.Value{Name: "y", Type: tensor.FP16, Shape: []int64{-1, 2}},
		b.Op("Cast", graph.Attributes{"to": graph.TypeCode(tensor.FP16)}, doubled))
	return must(b.Model().Marshal())
}

func openPlan(t *testing.T, b *Backend, config string, plan []byte) *repository.Repository {
	t.Helper()
	dir := t.TempDir()
	write(t, filepath.Join(dir, "m", "config.pbtxt"), []byte(config))
	write(t, filepath.Join(dir, "m", "1", "model.plan"), plan)
	repo := must(repository.Open(t.Context(), repository.Options{Dirs: []string{dir}, Backends: map[string]infer.Backend{"tensorrt": b.Plans()}, Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = repo.Close() })
	return repo
}

func TestPlanReachesTheProviderInsideItsWrapper(t *testing.T) {
	const metadata = `{"task": "detect"}`
	ultralytics := append(append(binary.LittleEndian.AppendUint32(nil, uint32(len(metadata))), metadata...), fakePlan()...)
	for _, plan := range [][]byte{fakePlan(), ultralytics} {
		r := newRig(t)
		r.beforeSession = func(wrapper []byte, p ort.Provider) ([]byte, error) {
			node := must(graph.Parse(wrapper)).Nodes[0]
			if p.Name != ort.TensorRT || graph.Attribute(node, "source", "") != p.Name || graph.Attribute(node, "embed_mode", int64(0)) != 1 {
				t.Errorf("%s got the attributes %.60v", p.Name, node.Attributes)
			}
			return []byte(graph.Attribute(node, "ep_cache_context", "")), nil
		}
		model := must(openPlan(t, r.backend(t, rtx(), tensorRT10()), planConfig, plan).Model("m", 0))
		call := func(shape ...int64) (infer.Tensors, error) {
			x := must(tensor.New(tensor.NewPool(nil), tensor.FP32, shape...))
			copy(tensor.Values[float32](x), []float32{1, 2, 3, 4.5})
			return model.Infer(t.Context(), &infer.Request{Inputs: infer.Tensors{"x": x}})
		}
		var got []float32
		for half := range slices.Chunk(must(call(2, 2))["y"].Bytes(), 2) {
			got = append(got, float16.Frombits(binary.LittleEndian.Uint16(half)).Float32())
		}
		if !slices.Equal(got, []float32{2, 4, 6, 9}) {
			t.Errorf("got %v", got)
		}
		if _, err := call(1, 3); !errors.Is(err, infer.ErrInvalid) {
			t.Errorf("a shape that the plan was not built for: %v", err)
		}
	}
}

func TestPlanThatCannotLoadSaysWhatToDo(t *testing.T) {
	for _, c := range []struct {
		config string
		plan   []byte
		want   []string
	}{
		// ONNX Runtime checks the wrapper against the operator's schema, and only then finds no provider for it.
		{planConfig, []byte("ftrt"), []string{"EPContext", "execution provider", "trtexec --onnx", `backend "onnxruntime"`}},
		{planConfig, nil, []string{"copy the plan again"}},
		{`backend: "tensorrt"`, []byte("ftrt"), []string{"list every input and output"}},
	} {
		err := openPlan(t, newRig(t).backend(t), c.config, c.plan).Err()
		for _, want := range c.want {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}
