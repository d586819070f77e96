package tensorrt

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/infer"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/native/ort"
	"gantry/pipeline/tensor"
)

const (
	// maxSideParameter, in config.pbtxt, is the longest edge of a network's input.
	maxSideParameter = "tensorrt_max_side"
	usualSide        = 640
	longestSide      = 8192
	shortestSide     = 32

	// An engine keeps the memory for its largest batch. Beyond these many pictures of the usual side a card is busy anyway.
	fusedPictures = 16
	// Direct calls wait on the bus, with four bytes a sample going up and every anchor coming down.
	directPictures = 4

	// maxCandidates is the most that TensorRT's TopK takes.
	maxCandidates = 3840

	// Plain names, as a profile's options cannot hold a colon or a comma.
	inputName, candidatesName, sumsName = "gantry_input", "gantry_candidates", "gantry_sums"
)

// network is a model, ready for a provider.
type network struct {
	inputs, outputs []infer.TensorInfo
	precision       string
	// direct answers calls of the model itself.
	direct *blueprint
	// fused, for a YOLOv8 of so many classes, goes from 8-bit pixels to candidates. Other networks have none.
	fused   *blueprint
	classes int
}

// blueprint is what an engine is made from.
type blueprint struct {
	purpose         string
	model           []byte
	inputs, outputs []ort.Info
	// profile is nil for an engine that came built.
	profile *profile
	hasty   bool
}

func readNetwork(spec infer.Spec, path string) (*network, error) {
	side, err := longestEdge(spec)
	if err != nil {
		return nil, err
	}
	source, err := graph.Read(path)
	if err != nil {
		return nil, err
	}
	if err := checkSignature(source); err != nil {
		return nil, err
	}
	n := &network{inputs: infosOf(source.Inputs), outputs: infosOf(source.Outputs), precision: "fp16"}
	trunk, head, err := source.SplitHead()
	if err != nil {
		return n, n.planWhole(source, spec.MaxBatchSize, side)
	}
	return n, n.planDetector(trunk, head, spec.MaxBatchSize, side)
}

// longestEdge is what the letterbox step of `gantry model add` can ask for, unless the config says otherwise.
func longestEdge(spec infer.Spec) (int64, error) {
	if text, set := spec.Parameters[maxSideParameter]; set {
		side, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil || side < usualSide || side > longestSide {
			return 0, fmt.Errorf("parameter %s is %q, must be %d to %d", maxSideParameter, text, usualSide, longestSide)
		}
		return side, nil
	}
	step, err := builtin.ReadNetwork(filepath.Join(filepath.Dir(spec.Dir)+"_letterbox", filepath.Base(spec.Dir)))
	if err != nil {
		return 0, err
	}
	side := max(step.Width, step.Height)
	if step.Fit == builtin.FitResize {
		side += side / 100 // it leaves a picture that nearly fits as it is
	}
	return int64(max(side, usualSide)), nil
}

func checkSignature(m *graph.Model) error {
	if len(m.Inputs) != 1 || len(m.Inputs[0].Shape) != 4 || m.Inputs[0].Shape[1] < 1 || m.Inputs[0].Type != tensor.FP32 {
		return fmt.Errorf("its inputs are %v; only one FP32 input of [batch, channels, height, width] is supported", infosOf(m.Inputs))
	}
	for _, output := range m.Outputs {
		if output.Type != tensor.FP32 || len(output.Shape) == 0 {
			return fmt.Errorf("output %q is %s %v; only FP32 outputs with stated axes are supported", output.Name, output.Type, output.Shape)
		}
	}
	return nil
}

func infosOf(values []graph.Value) []infer.TensorInfo {
	infos := make([]infer.TensorInfo, len(values))
	for i, value := range values {
		infos[i] = infer.TensorInfo{Name: value.Name, Type: value.Type, Shape: value.Shape}
	}
	return infos
}

// sizes is the profile of the input as the model declares it, with a batch of one if that is free.
func (n *network) sizes(side, stride int64) profile {
	roundUp := func(size int64) int64 { return (size + stride - 1) / stride * stride }
	least, most := roundUp(shortestSide), roundUp(side)
	p := profile{
		input: inputName, stride: stride,
		least: [4]int64{1, 0, least, least}, usual: [4]int64{1, 0, roundUp(most * 9 / 16), most}, most: [4]int64{1, 0, most, most},
	}
	for axis, size := range n.inputs[0].Shape {
		if size > 0 {
			p.least[axis], p.usual[axis], p.most[axis] = size, size, size
		}
	}
	return p
}

// batched gives a free batch axis as many rows as the config allows, up to the memory of so many usual pictures.
func (n *network) batched(p profile, maxBatchSize int, pictures int64) *profile {
	if n.inputs[0].Shape[0] > 0 {
		return &p
	}
	most := max(pictures*usualSide*usualSide/(p.most[2]*p.most[3]), 1)
	if maxBatchSize > 0 {
		most = min(most, int64(maxBatchSize))
	}
	return p.withBatches(most)
}

func (n *network) planWhole(source *graph.Model, maxBatchSize int, side int64) (err error) {
	half := source.Half()
	if half == source {
		n.precision = "fp32"
	}
	p := n.batched(n.sizes(side, 1), maxBatchSize, fusedPictures)
	half.Rename(half.Inputs[0].Name, inputName)
	half.Inputs[0].Shape = p.shape()
	n.direct, err = newBlueprint("network", half, p)
	return err
}

func (n *network) planDetector(trunk *graph.Model, head *graph.Head, maxBatchSize int, side int64) error {
	stride, err := trunk.Stride()
	if err != nil {
		return err
	}
	sizes := n.sizes(side, int64(stride))
	half := trunk.Half()

	p := n.batched(sizes, maxBatchSize, directPictures)
	b := extendTrunk(half, p, tensor.FP32)
	b.Output(graph.Value{Name: n.outputs[0].Name, Type: tensor.FP32, Shape: []int64{-1, int64(4 + head.Classes), -1}}, b.HeadWithoutMatMul(head))
	if n.direct, err = newBlueprint("direct calls", b.Model(), p); err != nil || sizes.most[1] != 3 || sizes.most[0] != 1 {
		return err
	}
	n.direct.hasty, n.classes = true, head.Classes

	p = n.batched(sizes, max(maxBatchSize, 1), fusedPictures)
	b = extendTrunk(half, p, tensor.Uint8)
	best, sums := b.Candidates(head, maxCandidates)
	b.Output(graph.Value{Name: candidatesName, Type: tensor.FP32, Shape: []int64{-1, graph.CandidateRows, maxCandidates}}, best)
	b.Output(graph.Value{Name: sumsName, Type: tensor.FP32, Shape: []int64{-1}}, sums)
	n.fused, err = newBlueprint("pixels to candidates", b.Model(), p)
	return err
}

// extendTrunk starts a graph with the trunk, which it leaves unchanged, behind an input of the given type and profile.
func extendTrunk(trunk *graph.Model, p *profile, inputType tensor.DataType) *graph.Builder {
	b := graph.NewBuilder()
	b.Scope = "gantry_front"
	images := b.Input(graph.Value{Name: inputName, Type: inputType, Shape: p.shape()})
	if inputType == tensor.Uint8 {
		images = b.Op("Div", nil, b.Op("Cast", graph.Attributes{"to": graph.TypeCode(tensor.FP32)}, images), b.Float(255))
	}
	m := b.Model()
	maps.Copy(m.Constants, trunk.Constants)
	for _, node := range trunk.Nodes {
		copied := *node
		copied.Inputs = slices.Clone(node.Inputs)
		for i, name := range copied.Inputs {
			if name == trunk.Inputs[0].Name {
				copied.Inputs[i] = images
			}
		}
		m.Nodes = append(m.Nodes, &copied)
	}
	return graph.Extend(m)
}

func newBlueprint(purpose string, m *graph.Model, p *profile) (*blueprint, error) {
	m.Metadata = nil // a change of labels needs no new engine
	data, err := m.Marshal()
	if err != nil {
		return nil, err
	}
	return &blueprint{purpose: purpose, model: data, inputs: sessionInfos(infosOf(m.Inputs)), outputs: sessionInfos(infosOf(m.Outputs)), profile: p}, nil
}

func sessionInfos(infos []infer.TensorInfo) []ort.Info {
	converted := make([]ort.Info, len(infos))
	for i, info := range infos {
		converted[i] = ort.Info{Name: info.Name, Type: info.Type, Shape: info.Shape}
	}
	return converted
}
