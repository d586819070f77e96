package graph

import (
	"fmt"
	"maps"
	"slices"
)

// uses lists the values that a node reads, including those that its subgraphs take from around them.
func (n *Node) uses() []string {
	var names []string
	for _, name := range n.Inputs {
		if name != "" {
			names = append(names, name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(n.Attributes)) {
		if subgraph, ok := n.Attributes[key].(*Model); ok {
			names = append(names, subgraph.undefinedNames()...)
		}
	}
	return names
}

// undefinedNames lists the values that the graph reads before it has them.
func (m *Model) undefinedNames() []string {
	known := map[string]bool{}
	for _, input := range m.Inputs {
		known[input.Name] = true
	}
	var undefined []string
	use := func(name string) {
		if !known[name] && m.Constants[name] == nil {
			known[name] = true
			undefined = append(undefined, name)
		}
	}
	for _, n := range m.Nodes {
		for _, name := range n.uses() {
			use(name)
		}
		for _, name := range n.Outputs {
			known[name] = true
		}
	}
	for _, output := range m.Outputs {
		use(output.Name)
	}
	return undefined
}

// producers maps each value to the node that makes it.
func (m *Model) producers() map[string]*Node {
	producers := map[string]*Node{}
	for _, n := range m.Nodes {
		for _, name := range n.Outputs {
			if name != "" {
				producers[name] = n
			}
		}
	}
	return producers
}

func definedTwice(name string) error {
	return fmt.Errorf("the graph defines %q twice; export it again", name)
}

func (m *Model) checkSingleDefinitions() error {
	defined := map[string]bool{}
	for _, input := range m.Inputs {
		if defined[input.Name] {
			return definedTwice(input.Name)
		}
		defined[input.Name] = true
	}
	for _, n := range m.Nodes {
		for _, name := range n.Outputs {
			if name != "" && (defined[name] || m.Constants[name] != nil) {
				return definedTwice(name)
			}
			defined[name] = true
		}
	}
	return nil
}

// sortNodes puts each node after those it reads from, and keeps an order that already does.
// The format asks that of writers, but FP16 converters append their Cast nodes at the end.
func (m *Model) sortNodes() error {
	if err := m.checkSingleDefinitions(); err != nil {
		return err
	}
	type visit struct {
		node    *Node
		pending []string
	}
	producers := m.producers()
	placed := map[*Node]bool{} // false while a node is on the stack
	sorted := make([]*Node, 0, len(m.Nodes))
	var stack []visit
	push := func(n *Node) {
		if _, seen := placed[n]; n != nil && !seen {
			placed[n] = false
			stack = append(stack, visit{n, n.uses()})
		}
	}
	for _, root := range m.Nodes {
		for push(root); len(stack) > 0; {
			top := &stack[len(stack)-1]
			if len(top.pending) == 0 {
				placed[top.node], sorted, stack = true, append(sorted, top.node), stack[:len(stack)-1]
				continue
			}
			next := producers[top.pending[0]]
			top.pending = top.pending[1:]
			if done, seen := placed[next]; seen && !done {
				return fmt.Errorf("%s depends on its own output; export the graph again", next)
			}
			push(next)
		}
	}
	m.Nodes = sorted
	return nil
}

// Prune removes the nodes and constants that no output depends on.
func (m *Model) Prune() {
	needed := map[string]bool{}
	for _, output := range m.Outputs {
		needed[output.Name] = true
	}
	var kept []*Node
	for _, n := range slices.Backward(m.Nodes) {
		if slices.ContainsFunc(n.Outputs, func(name string) bool { return needed[name] }) {
			kept = append(kept, n)
			for _, name := range n.uses() {
				needed[name] = true
			}
		}
	}
	slices.Reverse(kept)
	m.Nodes = kept
	maps.DeleteFunc(m.Constants, func(name string, _ *Constant) bool { return !needed[name] })
}

// Rename gives a value another name, which must be unused, everywhere in the graph.
func (m *Model) Rename(from, to string) {
	replace := func(names []string) []string {
		names = slices.Clone(names) // a builder's caller may have given several nodes one slice
		for i, name := range names {
			if name == from {
				names[i] = to
			}
		}
		return names
	}
	for _, values := range [][]Value{m.Inputs, m.Outputs} {
		for i := range values {
			if values[i].Name == from {
				values[i].Name = to
			}
		}
	}
	if constant := m.Constants[from]; constant != nil {
		delete(m.Constants, from)
		m.Constants[to] = constant
	}
	for _, n := range m.Nodes {
		n.Inputs, n.Outputs = replace(n.Inputs), replace(n.Outputs)
		for _, attribute := range n.Attributes {
			if subgraph, ok := attribute.(*Model); ok {
				subgraph.Rename(from, to)
			}
		}
	}
}
