package rules

// edgeSlack is how far an edge of a standing object's box may stray, as a part of the box's size.
const edgeSlack = 0.15

// pose is how a box compares with the one in which its object stood.
type pose int

const (
	unmoved pose = iota
	partlyHidden
	uncovered
	moved
)

// pose tells something passing in front, which shifts one edge of a box, from a move, which shifts two or more.
func (e *Engine) pose(now, rest box) pose {
	slack := [2]float32{edgeSlack * rest.width(), edgeSlack * rest.height()}
	found := unmoved
	for side := range now {
		shift := now[side] - rest[side]
		switch {
		case shift <= slack[side%2] && -shift <= slack[side%2]:
		case found != unmoved || e.canvas.clips(now, (side+2)%4): // the opposite edge may have moved out of the picture
			return moved
		case (shift > 0) == (side < 2):
			found = partlyHidden
		default:
			found = uncovered
		}
	}
	return found
}
