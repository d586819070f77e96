//go:build gpu

package cuda

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/layers/layerstest"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// loadAt loads a graph for that size alone.
func loadAt(t *testing.T, b *Backend, model *graph.Model, height, width int64) (*executor, infer.Spec) {
	t.Helper()
	model.Inputs[0].Shape = []int64{-1, 3, height, width}
	spec := layerstest.Spec(t, model)
	spec.MaxBatchSize = 4
	return load(t, b, spec), spec
}

func checkAt(t *testing.T, b *Backend, name string, model *graph.Model, batch, height, width int64) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		e, spec := loadAt(t, b, model, height, width)
		checkAgainstCPU(t, e, spec, layerstest.Pictures(t, 1, batch, height, width))
	})
}

func TestEveryOperatorOfYOLO11AgreesWithTheCPU(t *testing.T) {
	inBothFormats(t, func(t *testing.T, b *Backend) {
		for _, channels := range []int{3, 16, 100} {
			checkAt(t, b, fmt.Sprint("depthwise of ", channels), layerstest.Depthwise(channels), 3, 22, 38)
		}
		for _, a := range layerstest.Attentions {
			checkAt(t, b, fmt.Sprint("attention ", a), layerstest.Attention(a, 1), 3, 22, 38)
		}
		checkAt(t, b, "attention in one cell", layerstest.Attention(layerstest.Attentions[0], 1), 1, 2, 2)
		checkAt(t, b, "attention at 1280 pixels", layerstest.Attention(layerstest.Attentions[0], 1), 2, 80, 80)
	})
}

// Rounding then decides which key wins, so only the range is checked.
func TestYOLO11AttentionWithProductsBeyondFP16(t *testing.T) {
	const gain = 500
	e, _ := loadAt(t, openGPU(t, false), layerstest.Attention(layerstest.Attentions[0], gain), 22, 38)
	result := e.Execute([]*infer.Request{{Inputs: layerstest.Pictures(t, 1, 1, 22, 38)}})[0]
	if result.Err != nil {
		t.Fatal(result.Err)
	}
	defer result.Outputs.Release()
	values := tensor.Values[float32](result.Outputs["attended"])
	if most := float64(max(slices.Max(values), -slices.Min(values))); math.IsNaN(most) || most < gain || most > 20*gain {
		t.Errorf("the largest value is %g", most)
	}
}

func TestYOLO11AndYOLO26CalledDirectly(t *testing.T) {
	inBothFormats(t, func(t *testing.T, b *Backend) {
		for _, bins := range []int{16, 1} {
			checkAt(t, b, fmt.Sprint(bins, " bins"), layerstest.Detector(bins, 13), 3, 160, 224)
		}
	})
}

// In FP32 the scores are close enough to compare all 300 boxes.
func TestYOLO26WithoutSuppressionKeepsWhatTheCPUKeeps(t *testing.T) {
	model := layerstest.Detector(1, 13)
	model.Metadata = map[string]string{"gantry_choice": "every_class", "imgsz": "[96, 96]"}
	spec := layerstest.Spec(t, model)
	b, dir := openGPU(t, true), addModel(t, filepath.Join(spec.Dir, spec.File))
	onCPU, onGPU := openEnsemble(t, dir, nil, b.first.pool), openEnsemble(t, dir, b, b.first.pool)
	path := testenv.Data(t, "jpeg/camera/canon-ixus.jpg")
	for _, confidence := range []float64{0, 0.7, 0.9, 1} {
		parameters := map[string]any{steps.Confidence: confidence}
		want, err := detectFile(t.Context(), onCPU, path, parameters)
		if err != nil {
			t.Fatal(err)
		}
		boxes := map[[4]float32]bool{}
		for _, d := range want {
			boxes[d.Box] = true
		}
		if confidence == 0 && len(boxes) == len(want) {
			t.Error("no box has two classes, so there is too little to compare")
		}
		got, err := detectFile(t.Context(), onGPU, path, parameters)
		if err != nil {
			t.Fatal(err)
		}
		lost := len(missing(got, want, 0)) + len(missing(want, got, 0)) + max(len(got)-len(want), len(want)-len(got))
		if lost > 2+len(want)/20 || !slices.IsSortedFunc(got, func(a, b vision.Detection) int { return cmp.Compare(b.Score, a.Score) }) {
			t.Errorf("at %v: %d boxes against the CPU's %d, %d of them unmatched, or out of order", confidence, len(got), len(want), lost)
		}
	}
}
