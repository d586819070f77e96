package layers

import "slices"

// Dependencies lists, for each layer, the earlier layers that must finish before it starts: those whose memory it
// reads or overwrites, less the ones that another on the list already waits for.
func (l *Layout) Dependencies(n *Network) [][]int {
	direct := make([][]int, len(n.Layers))
	follows := make([][]bool, len(n.Layers)) // directly or not
	for i, layer := range n.Layers {
		follows[i] = make([]bool, i)
		for j, earlier := range slices.Backward(n.Layers[:i]) {
			if follows[i][j] || !l.touches(layer, earlier.Output) && !l.touches(earlier, layer.Output) {
				continue
			}
			direct[i], follows[i][j] = append(direct[i], j), true
			for k, waits := range follows[j] {
				follows[i][k] = follows[i][k] || waits
			}
		}
	}
	return direct
}

func (l *Layout) touches(layer *Layer, v View) bool {
	return l.overlap(layer.Input, v) || l.overlap(layer.Output, v) || layer.Second.Exists() && l.overlap(layer.Second, v)
}

func (l *Layout) overlap(a, b View) bool {
	rootA, channelA := a.root()
	rootB, channelB := b.root()
	if rootA == rootB {
		return channelA < channelB+b.Padded && channelB < channelA+a.Padded
	}
	p, q := l.places[rootA], l.places[rootB]
	return p.offset < q.offset+q.elements && q.offset < p.offset+p.elements
}
