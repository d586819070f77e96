package cudnn

import (
	"slices"

	"gantry/pipeline/internal/native/cuda"
)

const (
	mostKnobs = 64
	mostNotes = 16
)

// Choice is one of cuDNN's engines with its settings. It keeps its meaning for one cuDNN version on one kind of card.
type Choice struct {
	Engine int64 `json:"engine"`
	// Knobs are pairs of a setting and its value.
	Knobs [][2]int64 `json:"knobs,omitempty"`
}

// Candidate is a Choice that cuDNN suggests, with what it says of it.
type Candidate struct {
	Choice
	// Compiled engines generate their kernel when a Plan is made, which is slow.
	Compiled bool
	// TensorCores engines round FP32 inputs to TF32.
	TensorCores bool
	// Fallback engines take nearly anything, but some need seconds to compile and run a thousand times slower.
	Fallback bool
}

// Candidates returns up to most ways to run the convolution, best first by cuDNN's estimate, and then its fallbacks.
// Engines that lose precision or vary between runs are left out.
func (h *Handle) Candidates(c Convolution, most int) ([]Candidate, error) {
	s := &scope{lib: h.lib}
	defer s.close()
	graph := c.graph(s, h)
	var candidates []Candidate
	for _, mode := range []int32{heuristicsModeA, heuristicsFallback} {
		heuristics := s.build(heuristicsDescriptor, link(heuristicsGraph, graph), set(heuristicsMode, heuristicModeValue, mode))
		for _, config := range s.readAll(heuristics, heuristicsResults, configDescriptor, most) {
			if candidate, sound := s.candidate(config); sound {
				candidate.Fallback = mode == heuristicsFallback
				candidates = append(candidates, candidate)
			}
		}
	}
	if len(candidates) > 0 {
		return candidates, nil
	}
	return nil, s.err
}

func (s *scope) candidate(config uintptr) (c Candidate, sound bool) {
	engine := readOne(s, config, configEngine, descriptorValue, s.blank(engineDescriptor))
	c.Engine = readOne(s, engine, engineIndex, int64Value, int64(0))
	for _, knob := range s.readAll(config, configKnobs, knobDescriptor, mostKnobs) {
		c.Knobs = append(c.Knobs, [2]int64{
			int64(readOne(s, knob, knobType, knobTypeValue, int32(0))), readOne(s, knob, knobValue, int64Value, int64(0))})
	}
	notes := read(s, engine, engineNumericalNotes, numericalNoteValue, make([]int32, mostNotes))
	c.TensorCores = slices.Contains(notes, noteTensorCore)
	c.Compiled = slices.Contains(read(s, engine, engineBehaviorNotes, behaviorNoteValue, make([]int32, mostNotes)), noteRuntimeCompilation)
	lossy := slices.ContainsFunc(notes, func(note int32) bool {
		return note == noteDownConvert || note == noteReducedPrecision || note == noteFFT || note == noteNondeterministic
	})
	return c, s.err == nil && !lossy
}

// Plan is a convolution that is ready to run.
type Plan struct {
	WorkspaceBytes int

	convolution Convolution
	scope       scope
	descriptor  uintptr
	kernel      *sharedKernel // or nil
}

// NewPlan prepares the convolution, or says why that choice cannot run it.
func (h *Handle) NewPlan(c Convolution, choice Choice) (*Plan, error) {
	p := &Plan{convolution: c, scope: scope{lib: h.lib}, kernel: h.lib.sharedKernel(c, choice)}
	s, done := &p.scope, p.kernel.use()
	engine := s.build(engineDescriptor, link(engineGraph, c.graph(s, h)), set(engineIndex, int64Value, choice.Engine))
	var knobs []uintptr
	for _, knob := range choice.Knobs {
		knobs = append(knobs, s.build(knobDescriptor, set(knobType, knobTypeValue, int32(knob[0])), set(knobValue, int64Value, knob[1])))
	}
	config := s.build(configDescriptor, link(configEngine, engine), link(configKnobs, knobs...))
	p.descriptor = s.build(planDescriptor, append(p.kernel.attributes(c, h), set(planHandle, handleValue, h.handle), link(planConfig, config))...)
	if s.err == nil && p.kernel != nil && p.kernel.first == nil {
		p.kernel.first = p
	}
	p.measure()
	done()
	return p.orClose()
}

func (p *Plan) measure() {
	p.WorkspaceBytes = int(readOne(&p.scope, p.descriptor, planWorkspace, int64Value, int64(0)))
}

func (p *Plan) orClose() (*Plan, error) {
	if p.scope.err != nil {
		p.Close()
		return nil, p.scope.err
	}
	return p, nil
}

// Save returns the plan with any compiled kernel, for RestorePlan under the same cuDNN on the same kind of card.
func (p *Plan) Save() ([]byte, error) {
	var size int64
	if err := p.scope.lib.check("measure a plan", p.scope.lib.getAttribute(p.descriptor, planJSON, charValue, 0, &size, nil)); err != nil {
		return nil, err
	}
	s := &scope{lib: p.scope.lib}
	saved := read(s, p.descriptor, planJSON, charValue, make([]byte, size))
	return saved, s.err
}

// RestorePlan is NewPlan from what Save returned.
func (h *Handle) RestorePlan(c Convolution, saved []byte) (*Plan, error) {
	p := &Plan{convolution: c, scope: scope{lib: h.lib}}
	p.descriptor = p.scope.build(planDescriptor, set(planHandle, handleValue, h.handle), set(planJSON, charValue, saved...))
	p.measure()
	return p.orClose()
}

// Close destroys the plan, which no CUDA graph may still replay.
func (p *Plan) Close() {
	if p.kernel != nil {
		p.kernel.destroy(p)
		return
	}
	p.scope.close()
}

// Operands are a convolution's tensors, each aligned to 16 bytes. Weights are [output channel][row][column][input channel].
type Operands struct {
	Input, Weights, Output, Bias, Residual, Workspace cuda.Address
}

// Run queues the convolution.
func (h *Handle) Run(p *Plan, o Operands) error {
	defer p.kernel.use()()
	ids := []int{inputID, weightsID, outputID}
	addresses := []uintptr{uintptr(o.Input), uintptr(o.Weights), uintptr(o.Output)}
	if p.convolution.Bias {
		ids, addresses = append(ids, biasID), append(addresses, uintptr(o.Bias))
	}
	if p.convolution.ResidualPitch != 0 {
		ids, addresses = append(ids, residualID), append(addresses, uintptr(o.Residual))
	}
	s := &scope{lib: h.lib}
	defer s.close()
	operands := s.build(operandsDescriptor, setInts(operandIDs, ids...),
		set(operandAddresses, pointerValue, addresses...), set(operandWorkspace, pointerValue, uintptr(o.Workspace)))
	if s.err != nil {
		return s.err
	}
	return h.lib.check("run a convolution", h.lib.execute(h.handle, p.descriptor, operands))
}
