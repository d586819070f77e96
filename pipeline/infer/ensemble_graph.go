package infer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// maxValues is the most tensors in one ensemble, so that a set of them is a small comparable value.
const maxValues = 256

type valueSet [maxValues / 64]uint64

func (s *valueSet) add(id int)      { s[id/64] |= 1 << (id % 64) }
func (s *valueSet) has(id int) bool { return s[id/64]&(1<<(id%64)) != 0 }

// graph is an ensemble whose names have been resolved and checked.
type graph struct {
	values  []value
	ids     map[string]int // into values, by the ensemble's name for the tensor
	nodes   []*node        // each after those that feed it
	outputs []port
}

// value is a tensor of the ensemble, as whoever makes it describes it.
type value struct {
	info     TensorInfo
	batched  bool
	producer *node // nil for an input of the ensemble
}

// node is a step.
type node struct {
	name            string
	model           Scheduler
	inputs, outputs []port
	inside          chan struct{} // a token for each request in the step, or nil for no limit
}

// port joins a value to a model's, or the caller's, name for it.
type port struct {
	name  string
	value int
	axis  axisChange // made when the value is read
	rank  int        // that the reader needs
	// optional means that the model can do without the value, and that a request may leave it out.
	optional bool
}

// axisChange bridges a model that has a batch axis and one that has none.
type axisChange int8

const (
	keepAxes axisChange = iota
	addBatchAxis
	dropBatchAxis
)

func newGraph(config EnsembleConfig) (*graph, error) {
	if len(config.Steps) == 0 || len(config.Inputs) == 0 || len(config.Outputs) == 0 {
		return nil, errors.New("an ensemble needs at least one input, one output and one step")
	}
	g := &graph{ids: map[string]int{}}
	batched := config.MaxBatchSize > 0
	for _, info := range config.Inputs {
		if _, err := g.define(value{info: info, batched: batched}); err != nil {
			return nil, err
		}
	}
	nodes := make([]*node, len(config.Steps))
	for i, step := range config.Steps {
		nodes[i] = &node{name: step.Name, model: step.Model}
		// A sequence that waited for a slot would hold a token, and shut out the one whose end it waits for.
		if config.MaxInFlight > 0 && !keepsSequences(step.Model) {
			nodes[i].inside = make(chan struct{}, config.MaxInFlight)
		}
		if size := step.Model.MaxBatchSize(); size > 0 && size < config.MaxBatchSize {
			return nil, fmt.Errorf("step '%s' has max_batch_size %d, below the ensemble's %d", step.Name, size, config.MaxBatchSize)
		}
		if err := g.defineOutputs(nodes[i], step.Outputs); err != nil {
			return nil, fmt.Errorf("step '%s': %w", step.Name, err)
		}
	}
	for i, step := range config.Steps {
		if err := g.connectInputs(nodes[i], step.Inputs); err != nil {
			return nil, fmt.Errorf("step '%s': %w", step.Name, err)
		}
	}
	for _, info := range config.Outputs {
		output, err := g.connect(info.Name, info, batched)
		if err != nil {
			return nil, fmt.Errorf("output '%s': %w", info.Name, err)
		}
		g.outputs = append(g.outputs, output)
	}
	if err := g.sort(nodes); err != nil {
		return nil, err
	}
	return g, g.checkAllRead()
}

func (g *graph) define(v value) (int, error) {
	if _, taken := g.ids[v.info.Name]; taken {
		return 0, fmt.Errorf("tensor '%s' has two sources; give one of them another name", v.info.Name)
	}
	if len(g.values) == maxValues {
		return 0, fmt.Errorf("an ensemble can have at most %d tensors", maxValues)
	}
	g.ids[v.info.Name] = len(g.values)
	g.values = append(g.values, v)
	return len(g.values) - 1, nil
}

func (g *graph) defineOutputs(n *node, names map[string]string) error {
	if len(names) == 0 {
		return errors.New("output_map is empty")
	}
	outputs := n.model.Description().Outputs
	for _, own := range slices.Sorted(maps.Keys(names)) {
		info, found := findTensor(outputs, own)
		if !found {
			return fmt.Errorf("output_map has the key '%s', but the model gives %s", own, formatNames(outputs))
		}
		info.Name = names[own]
		id, err := g.define(value{info: info, batched: n.model.MaxBatchSize() > 0, producer: n})
		if err != nil {
			return err
		}
		n.outputs = append(n.outputs, port{name: own, value: id})
	}
	return nil
}

func (g *graph) connectInputs(n *node, names map[string]string) error {
	inputs := n.model.Description().Inputs
	for _, own := range slices.Sorted(maps.Keys(names)) {
		if !hasTensor(inputs, own) {
			return fmt.Errorf("input_map has the key '%s', but the model takes %s", own, formatNames(inputs))
		}
	}
	for _, info := range inputs {
		name, mapped := names[info.Name]
		if !mapped && info.Optional {
			continue
		}
		if !mapped {
			return fmt.Errorf("input_map has no key for the model's input '%s'", info.Name)
		}
		input, err := g.connect(name, info, n.model.MaxBatchSize() > 0)
		if err != nil {
			return fmt.Errorf("input '%s': %w", info.Name, err)
		}
		n.inputs = append(n.inputs, input)
	}
	return nil
}

// connect returns the port through which the named value is read as want.
func (g *graph) connect(name string, want TensorInfo, batched bool) (port, error) {
	id, known := g.ids[name]
	if !known {
		return port{}, fmt.Errorf("tensor '%s' is neither an input of the ensemble nor an output of a step", name)
	}
	have := g.values[id]
	p := port{name: want.Name, value: id, rank: len(want.Shape), optional: want.Optional && have.info.Optional}
	switch {
	case have.info.Type != want.Type:
	case shapesAgree(have.info.Shape, want.Shape):
		return p, nil
	case batched && !have.batched && shapesAgree(have.info.Shape, want.Shape[1:]):
		p.axis = addBatchAxis
		return p, nil
	case !batched && have.batched && shapesAgree(have.info.Shape[1:], want.Shape):
		p.axis = dropBatchAxis
		return p, nil
	}
	return port{}, fmt.Errorf("tensor '%s' is %s %s, but %s %s is needed",
		name, have.info.Type, formatShape(have.info.Shape), want.Type, formatShape(want.Shape))
}

func (g *graph) sort(waiting []*node) error {
	unmade := func(input port) bool {
		producer := g.values[input.value].producer
		return producer != nil && !slices.Contains(g.nodes, producer)
	}
	for len(waiting) > 0 {
		next := slices.IndexFunc(waiting, func(n *node) bool { return !slices.ContainsFunc(n.inputs, unmade) })
		if next < 0 {
			return fmt.Errorf("step '%s' can never run: the steps that feed it form a cycle", waiting[0].name)
		}
		g.nodes = append(g.nodes, waiting[next])
		waiting = slices.Delete(waiting, next, next+1)
	}
	return nil
}

// checkAllRead catches the misspelt name that would otherwise drop a step unseen.
func (g *graph) checkAllRead() error {
	var read valueSet
	for _, output := range g.outputs {
		read.add(output.value)
	}
	for _, n := range g.nodes {
		for _, input := range n.inputs {
			read.add(input.value)
		}
	}
	for id, v := range g.values {
		if !read.has(id) {
			return fmt.Errorf("tensor '%s' is never used; map it to a step, list it as an output, or remove it", v.info.Name)
		}
	}
	return nil
}

// madeBy counts the ports whose values come from the node.
func (g *graph) madeBy(producer *node, ports []port) int {
	count := 0
	for _, p := range ports {
		if g.values[p.value].producer == producer {
			count++
		}
	}
	return count
}
