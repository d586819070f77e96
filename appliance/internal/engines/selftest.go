package engines

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// FP16 is about 0.5% from FP32 in norm. A wrong layout, kernel or weight is tens of percent away.
const (
	valueTolerance = 0.03
	sizeTolerance  = 0.1
	// Most scores are far out in a sigmoid's tail, where 0.1 on the logit is already 10% of the score.
	scoreTolerance = 0.25
	// negligible is a difference in norm that passes whatever the values.
	negligible = 1e-4

	boxRows       = 4
	boxesCompared = 20
)

// reference is the CPU's answer to a trial.
type reference struct {
	*trial
	outputs map[string]answer
}

type answer struct {
	dataType tensor.DataType
	shape    []int64
	values   []float32 // nil unless they are floats
}

func newReference(t *trial, cpu infer.Executor) (*reference, error) {
	outputs, err := call(cpu, t.direct())
	if err != nil {
		return nil, err
	}
	defer outputs.Release()
	r := &reference{t, map[string]answer{}}
	for name, output := range outputs {
		values := floats(output)
		if slices.ContainsFunc(values, notFinite) {
			return nil, fmt.Errorf("output %s is not all numbers on the CPU", name)
		}
		r.outputs[name] = answer{output.Type, output.Shape, values}
	}
	return r, nil
}

// floats is a copy of a tensor's values, or nil for integers and text: a label may rightly differ in a near tie.
func floats(t *tensor.Tensor) (values []float32) {
	switch t.Type {
	case tensor.FP32:
		values = slices.Clone(tensor.Values[float32](t))
	case tensor.FP64:
		for _, value := range tensor.Values[float64](t) {
			values = append(values, float32(value))
		}
	case tensor.FP16:
		for _, bits := range tensor.Values[uint16](t) {
			values = append(values, float16.Frombits(bits).Float32())
		}
	case tensor.BF16:
		for _, bits := range tensor.Values[uint16](t) {
			values = append(values, math.Float32frombits(uint32(bits)<<16))
		}
	}
	return values
}

func notFinite(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) }

// check tests both ways into an engine, as they share little but the convolutions.
func (r *reference) check(ctx context.Context, executor infer.Executor) error {
	outputs, err := call(executor, r.direct())
	if err != nil {
		return err
	}
	defer outputs.Release()
	for name, want := range r.outputs {
		if err := want.compare(outputs[name], r.nms != nil); err != nil {
			return fmt.Errorf("output %s %w", name, err)
		}
	}
	if fusion := r.fuse(executor); fusion != nil {
		return r.checkBoxes(ctx, executor, fusion, r.outputs[executor.Describe().Outputs[0].Name])
	}
	return nil
}

func (want answer) compare(output *tensor.Tensor, predictions bool) error {
	if output == nil || output.Type != want.dataType || !slices.Equal(output.Shape, want.shape) {
		return fmt.Errorf("is not %s %v, as it is on the CPU", want.dataType, want.shape)
	}
	got := floats(output)
	if i := slices.IndexFunc(got, notFinite); i >= 0 {
		return fmt.Errorf("holds %v, so the network overflows on this engine", got[i])
	}
	if !predictions {
		return within(valueTolerance, "values", got, want.values)
	}
	// In one norm the centres would drown out the sizes, and both the scores.
	sizes, scores := 2*want.shape[2], boxRows*want.shape[2]
	return cmp.Or(
		within(valueTolerance, "box centres", got[:sizes], want.values[:sizes]),
		within(sizeTolerance, "box sizes", got[sizes:scores], want.values[sizes:scores]),
		within(scoreTolerance, "scores", got[scores:], want.values[scores:]))
}

func within(tolerance float64, what string, got, want []float32) error {
	var difference, size float64
	for i, value := range want {
		d := float64(got[i]) - float64(value)
		difference += d * d
		size += float64(value) * float64(value)
	}
	if difference, size = math.Sqrt(difference), math.Sqrt(size); difference > tolerance*size+negligible {
		return fmt.Errorf("has %s that are %.1f%% from the CPU's, and %.0f%% is allowed", what, 100*difference/size, 100*tolerance)
	}
	return nil
}

// checkBoxes goes from pixels to boxes. The picture may show nothing that the network knows, so the threshold follows
// the CPU's best score. Nothing is suppressed, as FP16 may order near-equal boxes either way.
func (r *reference) checkBoxes(ctx context.Context, executor infer.Executor, fusion infer.Fusion, want answer) error {
	best := slices.Max(want.values[boxRows*want.shape[2]:])
	request := &infer.Request{Inputs: r.exact, Parameters: map[string]any{"confidence": float64(min(max(best, 0), 1)) / 8, "iou": 1.0}}
	var err error
	if request.Fused, err = fusion.Prepare(ctx, request); err != nil {
		return err
	}
	outputs, err := call(executor, request)
	if err != nil {
		return err
	}
	defer outputs.Release()
	boxes, scores := tensor.Values[float32](outputs["boxes"]), tensor.Values[float32](outputs["scores"])
	classes := tensor.Values[int32](outputs["class_ids"])
	if top := slices.Max(append([]float32{0}, scores...)); !sameScore(top, best) {
		return fmt.Errorf("from pixels its best box scores %.3g, and the CPU's %.3g", top, best)
	}
	compared, unknown := min(len(scores), boxesCompared), 0
	for i := range compared {
		if !r.predicts(want, [4]float32(boxes[4*i:]), scores[i], int(classes[i])) {
			unknown++
		}
	}
	if 2*unknown > compared {
		return fmt.Errorf("from pixels %d of its best %d boxes are none of the CPU's", unknown, compared)
	}
	return nil
}

func sameScore(a, b float32) bool { return max(a, b) <= 1.5*min(a, b)+negligible }

// predicts reports whether some anchor of the CPU's gives about that box, once clipped, and that class about that score.
func (r *reference) predicts(want answer, box [4]float32, score float32, class int) bool {
	anchors := int(want.shape[2])
	if class < 0 || boxRows+class >= int(want.shape[1]) {
		return false
	}
	limits := [2]float32{float32(r.width), float32(r.height)}
	for anchor, theirs := range want.values[(boxRows+class)*anchors:][:anchors] {
		same := sameScore(score, theirs)
		for side := 0; side < 4 && same; side++ {
			axis := side % 2
			centre, size := want.values[axis*anchors+anchor], want.values[(2+axis)*anchors+anchor]
			edge := min(max(centre+size*(float32(side/2)-0.5), 0), limits[axis])
			same = max(edge-box[side], box[side]-edge) <= 2+0.05*size
		}
		if same {
			return true
		}
	}
	return false
}
