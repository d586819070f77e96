//go:build gpu

package cuda

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"gantry/internal/testenv"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func detectFile(ctx context.Context, ensemble infer.Model, path string, parameters map[string]any) ([]vision.Detection, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	inputs := infer.Tensors{"image_raw": tensor.FromElements(file)}
	defer inputs.Release()
	outputs, err := ensemble.Infer(ctx, &infer.Request{Inputs: inputs, Parameters: parameters})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer outputs.Release()
	return steps.Detections(outputs)
}

func iou(a, b [4]float32) float32 {
	shared := max(min(a[2], b[2])-max(a[0], b[0]), 0) * max(min(a[3], b[3])-max(a[1], b[1]), 0)
	return shared / ((a[2]-a[0])*(a[3]-a[1]) + (b[2]-b[0])*(b[3]-b[1]) - shared)
}

// missing returns the wanted boxes, of the least score or more, that got has nothing close to.
func missing(got, want []vision.Detection, least float32) []vision.Detection {
	return slices.DeleteFunc(slices.Clone(want), func(w vision.Detection) bool {
		return w.Score < least || slices.ContainsFunc(got, func(g vision.Detection) bool {
			return g.ClassID == w.ClassID && iou(g.Box, w.Box) > 0.9 && math.Abs(float64(g.Score-w.Score)) < 0.02
		})
	})
}

// Pictures in every orientation and colour layout, sent at once so that they share batches.
func TestFusedEnsembleAgreesWithTheCPU(t *testing.T) {
	dir := addModel(t, testenv.Data(t, "models/yolov8s.pt"))
	paths, _ := filepath.Glob(filepath.Join(testenv.Data(t, "jpeg"), "[go]*", "*.jp*g"))
	inBothFormats(t, func(t *testing.T, b *Backend) {
		onCPU, onGPU := openEnsemble(t, dir, nil, b.first.pool), openEnsemble(t, dir, b, b.first.pool)
		confident := make([]int, len(paths))
		var group errgroup.Group
		for i, path := range paths {
			group.Go(func() error {
				want, err := detectFile(t.Context(), onCPU, path, nil)
				if err != nil {
					return err
				}
				got, err := detectFile(t.Context(), onGPU, path, nil)
				if lost := slices.Concat(missing(got, want, 0.4), missing(want, got, 0.4)); len(lost) > 0 {
					t.Errorf("%s: the GPU found %v and the CPU %v", path, got, want)
				}
				confident[i] = len(missing(nil, want, 0.4))
				return err
			})
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		if len(paths) < 20 || slices.Contains(confident[len(paths)-8:], 0) {
			t.Errorf("too little to compare: confident boxes by picture are %v", confident)
		}
		for _, step := range onGPU.Steps() {
			if step.Name() == "network_letterbox" && step.Statistics().ComputeTime > 0 { // a fused step is counted, with no time
				t.Error("letterbox ran on the CPU")
			}
		}
	})
}

// In FP32 the scores are close enough to compare all 300 boxes. At confidence 0 there are more than MaxCandidates.
func TestSuppressionKeepsWhatTheCPUKeeps(t *testing.T) {
	b, dir := openGPU(t, true), addModel(t, testenv.Data(t, "models/yolov8s.pt"))
	onCPU, onGPU := openEnsemble(t, dir, nil, b.first.pool), openEnsemble(t, dir, b, b.first.pool)
	path := testenv.Data(t, "jpeg/camera/canon-ixus.jpg")
	for _, thresholds := range [][2]float64{{0, 0.7}, {0, 0}, {0.001, 0.45}, {0.01, 1}, {1, 0.45}} {
		parameters := map[string]any{steps.Confidence: thresholds[0], steps.IoU: thresholds[1]}
		want, err := detectFile(t.Context(), onCPU, path, parameters)
		if err != nil {
			t.Fatal(err)
		}
		got, err := detectFile(t.Context(), onGPU, path, parameters)
		if err != nil {
			t.Fatal(err)
		}
		lost := len(missing(got, want, 0)) + len(missing(want, got, 0))
		if lost > len(want)/20 || !slices.IsSortedFunc(got, func(a, b vision.Detection) int { return cmp.Compare(b.Score, a.Score) }) {
			t.Errorf("at %v: %d boxes against the CPU's %d, %d of them unmatched, or out of order", thresholds, len(got), len(want), lost)
		}
	}
}
