package builtin

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

// classOf loads the step and runs it once. It gives "label id confidence".
func classOf(t *testing.T, kind, labels string, scores ...float32) (string, error) {
	t.Helper()
	dir := networkDir(t, recipe(fmt.Sprintf(`"shorter_side":9,"scores":%q,"outputs":%d`, kind, len(scores))))
	if err := os.WriteFile(filepath.Join(dir, labelsFile), []byte(labels), 0o644); err != nil {
		t.Fatal(err)
	}
	step, err := New(tensor.NewPool(nil), nil).Load(t.Context(), infer.Spec{Dir: dir, Parameters: map[string]string{"step": "classify"}})
	if err != nil {
		return "", err
	}
	refuses(t, step, &infer.Request{Inputs: infer.Tensors{predictionsInput: tensorOf(t, tensor.FP32, make([]float32, 7), 1, 7)}}, "has 7 scores")
	result := step.Execute([]*infer.Request{{Inputs: infer.Tensors{predictionsInput: tensorOf(t, tensor.FP32, scores, 1, int64(len(scores)))}}})[0]
	if result.Err != nil {
		return "", result.Err
	}
	defer result.Outputs.Release()
	return fmt.Sprintf("%s %d %.4f", result.Outputs[labelOutput].Elements()[0],
		tensor.Values[int32](result.Outputs[classIDOutput])[0], tensor.Values[float32](result.Outputs[confidenceOutput])[0]), nil
}

func TestClassify(t *testing.T) {
	for _, c := range []struct {
		kind, labels string
		scores       []float32
		want         string
	}{
		{ScoresLogits, "a\nb\nc", []float32{1, 3, 2}, "b 1 0.6652"},
		{ScoresLogits, "\ufeffa\r\nb\r\nc\r\n\r\n", []float32{3e38, 3e38, float32(math.Inf(-1))}, "a 0 0.5000"},
		{ScoresLogits, "a\n\nc", []float32{-1000, -900, -1000}, "class1 1 1.0000"},
		{ScoresProbabilities, "a\nb\nc", []float32{0.1, 0.2, 0.7}, "c 2 0.7000"},
		{ScoresLogits, "ok\nbad", []float32{2}, "bad 1 0.8808"},
		{ScoresLogits, "ok\nbad", []float32{-2}, "ok 0 0.8808"},
		{ScoresProbabilities, "ok\nbad", []float32{0.2}, "ok 0 0.8000"},
		{ScoresProbabilities, "a\nb", []float32{3, 1}, "not from 0 to 1"},
		{ScoresLogits, "a\nb\nc", []float32{1, 2}, "has 3 labels, but the network has 2"},
	} {
		if got, err := classOf(t, c.kind, c.labels, c.scores...); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s %v: got %q, %v; want %s", c.kind, c.scores, got, err, c.want)
		}
	}
}

func TestNaNIsNeverALabel(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, kind := range []string{ScoresLogits, ScoresProbabilities} {
		for _, scores := range [][]float32{{nan}, {nan, 1}, {1, nan}, {0, inf}, {-inf, -inf}} {
			if got, err := classOf(t, kind, "a\nb", scores...); !errors.Is(err, steps.ErrNotNumbers) {
				t.Errorf("%s %v: got %q, %v", kind, scores, got, err)
			}
		}
	}
}
