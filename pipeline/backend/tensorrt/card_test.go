//go:build tensorrt

package tensorrt

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

// TestOnCard is the one test that runs TensorRT on a GPU.
func TestOnCard(t *testing.T) {
	var log bytes.Buffer
	backend, err := Open(Options{CacheDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	defer backend.Close()
	t.Log(backend.Card())
	spec := seededModel(t)
	t.Run("boxes", func(t *testing.T) { expectCPUBoxes(t, backend, spec) })
	t.Run("restart", func(t *testing.T) {
		log.Reset()
		if expectCPUBoxes(t, backend, spec); strings.Contains(log.String(), "building") {
			t.Errorf("the cached engines were not used: %s", &log)
		}
	})
	spec.MaxBatchSize = 32 // as in its config
	t.Run("direct calls", func(t *testing.T) { expectCPUOutputs(t, backend, spec) })
	t.Run("batch", func(t *testing.T) { expectBatchEqualsSingles(t, load(t, backend, spec)) })
	t.Run("plan", func(t *testing.T) { expectPlanRuns(t, backend) })
	t.Run("mAP", func(t *testing.T) { expectMAP(t, backend, realModel(t)) })
}

func expectBatchEqualsSingles(t *testing.T, executor infer.Executor) {
	batch := fusedBatch(t, executor, 5)
	for i, result := range executor.Execute(batch) {
		alone := executor.Execute(batch[i : i+1])[0]
		if result.Err != nil || alone.Err != nil {
			t.Fatal(result.Err, alone.Err)
		}
		want := must(steps.Detections(alone.Outputs))
		if len(want) == 0 || countFound(must(steps.Detections(result.Outputs)), want[:1], 10) != 1 {
			t.Errorf("picture %d has another best box in a batch than alone", i)
		}
	}
}

// expectPlanRuns takes an engine that TensorRT has just built out of its wrapper, and serves it as model.plan.
func expectPlanRuns(t *testing.T, backend *Backend) {
	backend.cache = openCache(t.TempDir(), backend.log)
	request := noise(1, 3, 64, 96)
	want := load(t, backend, plainNetwork(t, freePicture())).Execute([]*infer.Request{request})[0]
	if want.Err != nil {
		t.Fatal(want.Err)
	}
	key := strings.TrimSuffix(must(os.ReadDir(backend.cache.dir))[0].Name(), filepath.Ext(backend.cache.path("")))
	plan := graph.Attribute(must(graph.Parse(backend.cache.get(key))).Nodes[0], "ep_cache_context", "")
	repo := openPlan(t, backend, `backend: "tensorrt" max_batch_size: 4
		input { name: "`+inputName+`" data_type: TYPE_FP32 dims: [3, -1, -1] }
		output { name: "output0" data_type: TYPE_FP32 dims: [2, -1, -1] }`, []byte(plan))
	if err := repo.Err(); err != nil {
		t.Fatal(err)
	}
	got := must(must(repo.Model("m", 0)).Infer(t.Context(), &infer.Request{Inputs: infer.Tensors{inputName: request.Inputs["images"]}}))
	if d := distance(tensor.Values[float32](got["output0"]), tensor.Values[float32](want.Outputs["output0"])); !(d < 0.01) {
		t.Errorf("as a plan the engine answers %g away", d)
	}
}
