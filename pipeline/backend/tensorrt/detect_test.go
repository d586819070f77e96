package tensorrt

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

// expectCPUBoxes suppresses nothing, as FP16 may order near-equal boxes either way.
func expectCPUBoxes(t *testing.T, backend infer.Backend, spec infer.Spec) {
	t.Helper()
	ours, cpu := ensemble(t, backend, spec), ensemble(t, cpuEngine(), spec)
	// The last has fewer anchors than the graph keeps candidates.
	for _, size := range [][2]int{{640, 360}, {300, 500}, {1280, 60}} {
		file := testCard(size[0], size[1])
		want := must(cpu(file, map[string]any{"confidence": 0.35, "iou": 1.0}))
		want = want[:min(len(want), 50)]
		found, err := ours(file, map[string]any{"confidence": 0.3, "iou": 1.0})
		if count := countFound(found, want, 2); err != nil || len(want) == 0 || count != len(want) {
			t.Errorf("%v: found %d of the CPU's %d boxes, and error %v", size, count, len(want), err)
		}
	}
	count := func(confidence, iou float64) int {
		return len(must(ours(testCard(640, 90), map[string]any{"confidence": confidence, "iou": iou})))
	}
	if none, suppressed, all := count(1, 1), count(0, 0), count(0, 1); none != 0 || suppressed == 0 || suppressed >= all || all != steps.MaxBoxes {
		t.Errorf("%d boxes above a score of 1, and %d of %d survive suppression", none, suppressed, all)
	}
}

func TestEnsembleSendsBytesAndFindsTheCPUsBoxes(t *testing.T) {
	r, spec := newRig(t), seededModel(t)
	floats := 0
	r.beforeRun = func(input *tensor.Tensor) error {
		if input.Type != tensor.Uint8 {
			floats++
		}
		return nil
	}
	setMaxBatchSize(t, spec, "2")
	if expectCPUBoxes(t, r.backend(t), spec); floats != 1 {
		t.Errorf("%d runs took floats; only the direct engine's warm-up should", floats)
	}
}

func setMaxBatchSize(t *testing.T, spec infer.Spec, size string) {
	t.Helper()
	path := filepath.Join(filepath.Dir(spec.Dir), "config.pbtxt")
	write(t, path, []byte(strings.Replace(string(must(os.ReadFile(path))), "max_batch_size: 32", "max_batch_size: "+size, 1)))
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)); err != nil {
		t.Fatal(err)
	}
}

func noise(shape ...int64) *infer.Request {
	images := must(tensor.New(tensor.NewPool(nil), tensor.FP32, shape...))
	random := rand.New(rand.NewPCG(uint64(shape[0]), 1))
	for i, values := 0, tensor.Values[float32](images); i < len(values); i++ {
		values[i] = 3*random.Float32() - 1 // not what 8 bits could hold
	}
	return &infer.Request{Inputs: infer.Tensors{"images": images}}
}

func distance(got, want []float32) float64 {
	var difference, size float64
	for i := range want {
		difference += math.Pow(float64(got[i]-want[i]), 2)
		size += math.Pow(float64(want[i]), 2)
	}
	return math.Sqrt(difference / size)
}

func expectCPUOutputs(t *testing.T, backend infer.Backend, spec infer.Spec) {
	t.Helper()
	batch := []*infer.Request{noise(1, 3, 64, 96), noise(6, 3, 64, 96)} // together more than one run takes
	want := load(t, cpuEngine(), spec).Execute(batch)
	for i, result := range load(t, backend, spec).Execute(batch) {
		if result.Err != nil {
			t.Fatal(result.Err)
		}
		got, want := result.Outputs["output0"], want[i].Outputs["output0"]
		if !slices.Equal(got.Shape, want.Shape) {
			t.Fatalf("request %d: shape %v, want %v", i, got.Shape, want.Shape)
		}
		if d := distance(tensor.Values[float32](got), tensor.Values[float32](want)); d == 0 || d > 0.02 || math.IsNaN(d) {
			t.Errorf("request %d is %g from the CPU's answer, which is not FP16's distance", i, d)
		}
		result.Outputs.Release()
	}
}

func TestDirectCallsGiveTheWholeOutput(t *testing.T) {
	expectCPUOutputs(t, newRig(t).backend(t), seededModel(t))
}

// plainNetwork has no YOLOv8 head.
func plainNetwork(t *testing.T, input graph.Value) infer.Spec {
	t.Helper()
	b := graph.NewBuilder()
	input.Name = "images"
	features := b.Op("Relu", nil, b.Op("Conv", nil, b.Input(input), b.Floats([]int64{2, 3, 1, 1}, []float32{0.1, 0.2, 0.3, -0.7, 0.9, 1.1})))
	b.Output(graph.Value{Name: "output0", Type: tensor.FP32, Shape: []int64{-1, 2, -1, -1}}, b.Op("Sqrt", nil, features))
	spec := infer.Spec{Name: "net", Dir: filepath.Join(t.TempDir(), "net", "1"), MaxBatchSize: 4}
	write(t, filepath.Join(spec.Dir, "model.onnx"), must(b.Model().Marshal()))
	return spec
}

func freePicture() graph.Value { return graph.Value{Type: tensor.FP32, Shape: []int64{-1, 3, -1, -1}} }

func TestNetworkWithNoHeadRunsWhole(t *testing.T) {
	expectCPUOutputs(t, newRig(t).backend(t), plainNetwork(t, freePicture()))
}

func TestRefusals(t *testing.T) {
	b, spec := newRig(t).backend(t), seededModel(t)
	executor := load(t, b, spec)
	for want, request := range map[string]*infer.Request{
		"raise the model's parameter tensorrt_max_side": noise(1, 3, 32, 672),
		"at least 32x32":  noise(1, 3, 16, 64),
		"multiples of 32": noise(1, 3, 48, 64),
		"first axis is 0": noise(0, 3, 64, 64),
	} {
		if err := executor.Execute([]*infer.Request{request})[0].Err; !errors.Is(err, infer.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an invalid request with %q", err, want)
		}
	}
	badSide, noGPU := spec, spec
	badSide.Parameters, noGPU.GPUs = map[string]string{maxSideParameter: "wide"}, []int{3}
	for want, spec := range map[string]infer.Spec{
		`tensorrt_max_side is "wide"`: badSide,
		"there is no GPU 3":           noGPU,
		"only one FP32 input":         plainNetwork(t, graph.Value{Type: tensor.FP32, Shape: []int64{-1, 3}}),
		"no such file":                {Dir: t.TempDir()},
	} {
		if _, err := b.Load(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// fusedBatch is so many requests for one small picture.
func fusedBatch(t *testing.T, executor infer.Executor, count int) (batch []*infer.Request) {
	t.Helper()
	step := func(name string) infer.Executor {
		return load(t, builtin.New(tensor.NewPool(nil), nil), infer.Spec{Dir: t.TempDir(), Parameters: map[string]string{"step": name}})
	}
	fusion := executor.(infer.Fuser).Fuse(step("letterbox"), step("nms"))
	for i := range count {
		file := &infer.Request{Inputs: infer.Tensors{"image_raw": tensor.FromElements(testCard(640*(i+1), 60*(i+1)))}}
		request := &infer.Request{Inputs: step("decode").Execute([]*infer.Request{file})[0].Outputs}
		request.Fused = must(fusion.Prepare(t.Context(), request))
		batch = append(batch, request)
	}
	return batch
}

func TestFaultsOfTheCard(t *testing.T) {
	r := newRig(t)
	executor := load(t, r.backend(t), seededModel(t))
	batch := fusedBatch(t, executor, 3)
	whole := executor.Execute(batch)

	var sizes []int64
	r.beforeRun = func(input *tensor.Tensor) error {
		if sizes = append(sizes, input.Shape[0]); input.Shape[0] > 1 {
			return errNoMemory
		}
		return nil
	}
	for i, result := range executor.Execute(batch) {
		if want := must(steps.Detections(whole[i].Outputs)); result.Err != nil || len(want) == 0 ||
			countFound(must(steps.Detections(result.Outputs)), want, 0.1) != len(want) {
			t.Errorf("picture %d differs alone and in a batch, or failed: %v", i, result.Err)
		}
	}
	if !slices.Equal(sizes, []int64{2, 1, 1, 1}) {
		t.Errorf("short of memory it ran batches of %v", sizes)
	}

	r.beforeRun = func(*tensor.Tensor) error { return errNoMemory }
	if err := executor.Execute(batch)[2].Err; !errors.Is(err, infer.ErrUnavailable) {
		t.Errorf("with no memory at all: %v", err)
	}
	r.lost = errors.New("an illegal memory access was encountered")
	if err := executor.Execute(batch)[2].Err; !errors.Is(err, infer.ErrDeviceLost) {
		t.Errorf("with a poisoned context: %v", err)
	}
}

func TestOverflowIsAnErrorAndNotAnEmptyRoom(t *testing.T) {
	spec := seededModel(t)
	path := filepath.Join(spec.Dir, spec.File)
	model := must(graph.Read(path))
	for _, node := range model.Nodes {
		if node.Op == "Conv" {
			weights := model.Constants[node.Inputs[1]]
			model.Constants[node.Inputs[1]] = graph.Floats(weights.Shape, slices.Repeat([]float32{60000}, len(weights.Data)/4))
		}
	}
	write(t, path, must(model.Marshal()))
	executor := load(t, newRig(t).backend(t), spec)
	if err := executor.Execute(fusedBatch(t, executor, 1))[0].Err; err == nil || !strings.Contains(err.Error(), "overflows") {
		t.Errorf("got %v", err)
	}
}
