package layers

import (
	"fmt"

	"gantry/pipeline/internal/graph"
)

// MaxKeyChannels is the longest query of an Attend layer, which its kernel holds in registers.
const MaxKeyChannels = 64

func (c *compiler) attend(node *graph.Node) error {
	input, err := c.input(node, 0)
	if err != nil {
		return err
	}
	a := graph.AttentionOf(node)
	channels := a.Heads * a.Values
	if a.Heads < 1 || a.Heads*a.HeadChannels() != input.Channels || a.Keys > MaxKeyChannels || c.padded(channels) != channels {
		return fmt.Errorf("%d heads of %d key and %d value channels are not supported: keys may have %d, and all values together a multiple of %d",
			a.Heads, a.Keys, a.Values, MaxKeyChannels, c.granule)
	}
	c.emit(&Layer{Name: node.Name, Kind: Attend, Input: input, Attention: a}, node.Outputs[0], channels)
	return nil
}
