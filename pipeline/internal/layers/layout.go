package layers

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

const bufferAlignment = 256 // elements

// Shape is the size of a batch of input pictures.
type Shape struct{ Batch, Height, Width int }

// Layout places every feature map of one Shape in an arena, where maps that are never needed together share memory.
type Layout struct {
	Shape
	// Elements is the arena's size.
	Elements int

	places map[*buffer]*place
}

type place struct {
	height, width    int
	born, dies       int // indices of the first and last layer to touch it
	offset, elements int
}

// Map is where a View lies: channel c of pixel p, counted across the batch, is element Offset + p*Pitch + c.
type Map struct {
	Offset, Pitch int
	Height, Width int
}

// Map locates a view of the network that was laid out.
func (l *Layout) Map(v View) Map {
	root, channel := v.root()
	p := l.places[root]
	return Map{Offset: p.offset + channel, Pitch: root.channels, Height: p.height, Width: p.width}
}

// Layout works out the size and place of every map, or says which layer cannot take that shape.
// Maps that are kept apart share no memory, so that independent layers need not wait for each other.
func (n *Network) Layout(shape Shape, apart bool) (*Layout, error) {
	if min(shape.Batch, shape.Height, shape.Width) < 1 {
		return nil, fmt.Errorf("a batch of %d pictures of %dx%d is empty", shape.Batch, shape.Width, shape.Height)
	}
	l := &Layout{Shape: shape, places: map[*buffer]*place{}}
	l.places[n.Input.buffer] = &place{height: shape.Height, width: shape.Width, born: -1}
	inOrder := []*buffer{n.Input.buffer}
	for i, layer := range n.Layers {
		input := l.touch(layer.Input, i)
		height, width := layer.extent(0, input.height), layer.extent(1, input.width)
		root, _ := layer.Output.root()
		if l.places[root] == nil {
			l.places[root] = &place{height: height, width: width, born: i}
			inOrder = append(inOrder, root)
		}
		for _, v := range []View{layer.Output, layer.Second} {
			if !v.Exists() {
				continue
			}
			if p := l.touch(v, i); p.height != height || p.width != width || min(height, width) < 1 {
				return nil, fmt.Errorf("the network cannot take %dx%d: node %q makes a map of %dx%d; use a multiple of the network's stride",
					shape.Width, shape.Height, layer.Name, width, height)
			}
		}
	}
	for _, output := range n.Outputs {
		l.touch(output, math.MaxInt)
	}
	if apart {
		for _, p := range l.places {
			p.dies = math.MaxInt
		}
	}
	l.pack(inOrder)
	return l, nil
}

func (l *Layout) touch(v View, layer int) *place {
	root, _ := v.root()
	p := l.places[root]
	p.dies = max(p.dies, layer)
	return p
}

// extent is the size of the layer's output along an axis.
func (layer *Layer) extent(axis, input int) int {
	w := layer.Window
	switch layer.Kind {
	case Conv, Depthwise, MaxPool:
		room := input + w.PadBefore[axis] + w.PadAfter[axis] - (w.Kernel[axis]-1)*w.Dilation[axis] - 1
		if room < 0 {
			return 0
		}
		return room/w.Stride[axis] + 1
	case Upsample:
		return input * w.Stride[axis]
	}
	return input
}

// pack gives each buffer, largest first, the lowest offset that is free for as long as it lives.
func (l *Layout) pack(buffers []*buffer) {
	var waiting, placed []*place
	for _, b := range buffers {
		p := l.places[b]
		p.elements = (l.Batch*p.height*p.width*b.channels + bufferAlignment - 1) / bufferAlignment * bufferAlignment
		waiting = append(waiting, p)
	}
	slices.SortStableFunc(waiting, func(a, b *place) int { return cmp.Compare(b.elements, a.elements) })
	for _, p := range waiting {
		for _, other := range placed { // by rising offset
			if other.born <= p.dies && p.born <= other.dies && other.offset < p.offset+p.elements {
				p.offset = max(p.offset, other.offset+other.elements)
			}
		}
		at, _ := slices.BinarySearchFunc(placed, p, func(a, b *place) int { return cmp.Compare(a.offset, b.offset) })
		placed = slices.Insert(placed, at, p)
		l.Elements = max(l.Elements, p.offset+p.elements)
	}
}
