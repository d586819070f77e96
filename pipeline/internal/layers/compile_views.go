package layers

import (
	"errors"
	"fmt"
	"slices"

	"gantry/pipeline/internal/graph"
)

var errNotChannels = errors.New("only the channel axis is supported")

func isChannelAxis(axis int64) bool { return axis == 1 || axis == -3 }

func (c *compiler) identity(node *graph.Node) error {
	if constant, ok := c.model.Constants[node.Inputs[0]]; ok { // exporters share equal weights this way
		c.model.Constants[node.Outputs[0]] = constant
		return nil
	}
	input, err := c.input(node, 0)
	c.views[node.Outputs[0]] = input
	return err
}

func (c *compiler) split(node *graph.Node) error {
	input, err := c.input(node, 0)
	if err != nil {
		return err
	}
	if !isChannelAxis(graph.Attribute(node, "axis", int64(0))) {
		return errNotChannels
	}
	sizes, err := c.ints(node, 1, "split")
	if err != nil {
		return err
	}
	if len(sizes) != 0 && len(sizes) != len(node.Outputs) {
		return fmt.Errorf("%d sizes for %d outputs", len(sizes), len(node.Outputs))
	}
	first, share := 0, (input.Channels+len(node.Outputs)-1)/len(node.Outputs)
	for i, output := range node.Outputs {
		end := min(first+share, input.Channels)
		if len(sizes) != 0 {
			end = first + int(sizes[i])
		}
		if err := c.cut(node, input, first, end, output); err != nil {
			return err
		}
		first = end
	}
	return nil
}

func (c *compiler) slice(node *graph.Node) error {
	input, err := c.input(node, 0)
	if err != nil {
		return err
	}
	var lists [4][]int64
	for i, attribute := range []string{"starts", "ends", "axes", "steps"} {
		if lists[i], err = c.ints(node, i+1, attribute); err != nil {
			return err
		}
	}
	starts, ends, axes, steps := lists[0], lists[1], lists[2], lists[3]
	if len(starts) != 1 || len(ends) != 1 || len(axes) != 1 || !isChannelAxis(axes[0]) {
		return errNotChannels
	}
	if slices.ContainsFunc(steps, func(step int64) bool { return step != 1 }) {
		return errors.New("only a step of 1 is supported")
	}
	bound := func(index int64) int {
		if index < 0 {
			index += int64(input.Channels)
		}
		return int(min(max(index, 0), int64(input.Channels)))
	}
	return c.cut(node, input, bound(starts[0]), bound(ends[0]), node.Outputs[0])
}

// cut names the channels from first up to end: as a view if they start on a granule, or else as a copy.
func (c *compiler) cut(node *graph.Node, input View, first, end int, name string) error {
	if first >= end || end > input.Channels {
		return fmt.Errorf("channels %d to %d are not among the %d", first, end, input.Channels)
	}
	part := View{Channels: end - first, Padded: c.padded(end - first), buffer: input.buffer, offset: input.offset + first}
	if first%c.granule == 0 {
		c.views[name] = part
	} else {
		c.emit(&Layer{Name: node.Name, Kind: Copy, Input: part}, name, part.Channels)
	}
	return nil
}

func (c *compiler) concat(node *graph.Node) error {
	if !isChannelAxis(graph.Attribute(node, "axis", int64(0))) {
		return errNotChannels
	}
	var parts []View
	total := 0
	for i := range node.Inputs {
		part, err := c.input(node, i)
		if err != nil {
			return err
		}
		total += part.Channels
		// The halves of a Split often come back together, and then move as the one buffer that they are.
		if last := len(parts) - 1; last >= 0 && parts[last].buffer == part.buffer && parts[last].offset+parts[last].Channels == part.offset {
			parts[last].Channels += part.Channels
			parts[last].Padded = c.padded(parts[last].Channels)
		} else {
			parts = append(parts, part)
		}
	}
	joined := c.newView(total)
	at := 0
	for _, part := range parts {
		whole := part.Channels == part.buffer.channels && part.buffer.parent == nil && part.buffer != c.Input.buffer
		if whole && at%c.granule == 0 {
			part.buffer.parent, part.buffer.offset = joined.buffer, at
		} else {
			slot := View{Channels: part.Channels, Padded: part.Channels, buffer: joined.buffer, offset: at}
			if at+part.Channels == total {
				slot.Padded = joined.Padded - at
			}
			c.Layers = append(c.Layers, &Layer{Name: node.Name, Kind: Copy, Input: part, Output: slot})
		}
		at += part.Channels
	}
	c.views[node.Outputs[0]] = joined
	return nil
}
