package onnx

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// stockDetector chains the steps by hand around Ultralytics' export, which takes only 640x640.
func stockDetector(t testing.TB) func(file []byte) []vision.Detection {
	t.Helper()
	network, dir := load(t, testenv.Data(t, "models/yolov8s.onnx"), 0), t.TempDir()
	if err := os.WriteFile(dir+"/"+builtin.NetworkFile, []byte(`{"stride":0}`), 0o644); err != nil {
		t.Fatal(err)
	}
	backend := builtin.New(tensor.NewPool(nil), nil)
	step := func(name string) infer.Executor {
		executor, err := backend.Load(t.Context(), infer.Spec{Dir: dir, Parameters: map[string]string{"step": name}})
		if err != nil {
			t.Fatal(err)
		}
		return executor
	}
	decode, letterbox, nms := step("decode"), step("letterbox"), step("nms")
	return func(file []byte) []vision.Detection {
		tensors := infer.Tensors{"image_raw": tensor.FromElements(file)}
		defer tensors.Release()
		for _, executor := range []infer.Executor{decode, letterbox, network, nms} {
			result := executor.Execute([]*infer.Request{{Inputs: tensors}})[0]
			if result.Err != nil {
				t.Fatal(result.Err)
			}
			for name, output := range result.Outputs {
				if name == "output0" {
					name = "predictions"
				}
				tensors[name] = output
			}
		}
		detections, err := steps.Detections(tensors)
		if err != nil {
			t.Fatal(err)
		}
		return detections
	}
}

func dataFile(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Data(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestStockExportFindsWhatUltralyticsFinds(t *testing.T) {
	var reference map[string][][6]float64
	if err := json.Unmarshal(dataFile(t, "models/yolov8s-coco.json"), &reference); err != nil {
		t.Fatal(err)
	}
	detect, checked := stockDetector(t), 0
	for _, name := range []string{"000000000139.jpg", "000000000802.jpg"} {
		found := detect(dataFile(t, "coco/images/"+name))
		for _, want := range reference[name] {
			if want[4] < 0.7 {
				continue
			}
			checked++
			if !slices.ContainsFunc(found, func(d vision.Detection) bool {
				return d.ClassID == int(want[5]) &&
					slices.EqualFunc(d.Box[:], want[:4], func(a float32, b float64) bool { return math.Abs(float64(a)-b) < 4 })
			}) {
				t.Errorf("%s: %v is not among %v", name, want, found)
			}
		}
	}
	if checked < 5 {
		t.Errorf("only %d boxes were compared", checked)
	}
}

func BenchmarkStockExport(b *testing.B) {
	detect, file := stockDetector(b), dataFile(b, "coco/images/000000000139.jpg")
	b.ReportAllocs()
	for b.Loop() {
		detect(file)
	}
}
