package tensorrt

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/tensor"
)

// A plan travels inside an ONNX model, which protobuf limits to 2 GiB.
const maxPlanBytes = 2<<30 - 1<<20

// Plans returns the backend for Triton's model.plan: an engine that TensorRT has built already.
func (b *Backend) Plans() infer.Backend { return plans{b} }

type plans struct{ *Backend }

func (b plans) Load(ctx context.Context, spec infer.Spec) (infer.Executor, error) {
	path := filepath.Join(spec.Dir, cmp.Or(spec.File, "model.plan"))
	plan, err := readPlan(path)
	if err != nil {
		return nil, err
	}
	if err := checkPlanSignature(spec); err != nil {
		return nil, err
	}
	var failures []error
	for _, p := range slices.Backward(b.providers) { // Triton's plans are TensorRT's, not TensorRT-RTX's
		n := &network{inputs: spec.Inputs, outputs: spec.Outputs, precision: "unknown"}
		if n.direct, err = wrapPlan(plan, p, n); err != nil {
			return nil, err
		}
		e, err := b.loadOnAny(ctx, spec, []*provider{p}, n)
		if err == nil || ctx.Err() != nil || errors.Is(err, infer.ErrUnavailable) || errors.Is(err, infer.ErrDeviceLost) {
			return e, err
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("%s does not load: %w; a plan runs only on the kind of card and the version of TensorRT that built it, "+
		"with the tensors that config.pbtxt lists. Rebuild it on this machine with that version's "+
		"`trtexec --onnx=model.onnx --saveEngine=model.plan --fp16`, or put model.onnx in its place and set "+
		`backend "onnxruntime", and Gantry builds the engine itself`, path, errors.Join(failures...))
}

func readPlan(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxPlanBytes {
		return nil, fmt.Errorf("%s must be a file of 1 byte to 2 GiB, and has %d; copy the plan again", path, info.Size())
	}
	plan, err := os.ReadFile(path)
	// Ultralytics starts its .engine files with the length of some JSON, and the JSON.
	if len(plan) > 4 {
		if end := 4 + int(binary.LittleEndian.Uint32(plan)); end < len(plan) && json.Valid(plan[4:end]) {
			plan = plan[end:]
		}
	}
	return plan, err
}

// checkPlanSignature wants the config to describe the tensors, as only TensorRT itself can read them from a plan.
func checkPlanSignature(spec infer.Spec) error {
	vague := func(info infer.TensorInfo) bool { return info.Type.Size() == 0 || info.Shape == nil }
	if len(spec.Inputs) == 0 || len(spec.Outputs) == 0 || slices.ContainsFunc(slices.Concat(spec.Inputs, spec.Outputs), vague) {
		return errors.New("the config does not describe the plan's numeric tensors; " +
			"list every input and output of the plan there, each with its name, data_type and dims")
	}
	return nil
}

// wrapPlan makes the ONNX model of one EPContext node, in which providers take an engine that is built already.
func wrapPlan(plan []byte, p *provider, n *network) (*blueprint, error) {
	const domain = "com.microsoft"
	node := &graph.Node{
		Name: "plan", Op: "EPContext", Domain: domain,
		Attributes: graph.Attributes{"embed_mode": int64(1), "ep_cache_context": string(plan), "source": p.runtimeName},
	}
	m := &graph.Model{Opset: graph.Opset, OtherOpsets: map[string]int64{domain: 1}, Nodes: []*graph.Node{node}}
	for _, info := range n.inputs {
		node.Inputs = append(node.Inputs, info.Name)
		m.Inputs = append(m.Inputs, graph.Value{Name: info.Name, Type: info.Type, Shape: info.Shape})
	}
	for _, info := range n.outputs {
		node.Outputs = append(node.Outputs, info.Name)
		m.Outputs = append(m.Outputs, graph.Value{Name: info.Name, Type: info.Type, Shape: info.Shape})
	}
	return newBlueprint("plan", m, nil)
}

// runPlan blames the request for a failure of no known kind: the shapes that a plan was built for cannot be read beforehand.
func (e *executor) runPlan(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	outputs, err := e.direct.run(inputs)
	if err == nil || errors.Is(err, infer.ErrUnavailable) || errors.Is(err, infer.ErrDeviceLost) {
		return outputs, err
	}
	var shapes [][]int64
	for _, input := range inputs {
		shapes = append(shapes, input.Shape)
	}
	return nil, infer.Errorf(infer.ErrInvalid, "the plan cannot run on inputs of shapes %v; keep to those that it was built for: %w", shapes, err)
}
