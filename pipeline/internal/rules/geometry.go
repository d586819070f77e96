package rules

import (
	"math"

	"gantry/pipeline/count"
)

const (
	// inset keeps anchors this fraction inside the picture. Boxes are clipped to it, so theirs often lie on its very
	// edge, where a shape drawn to the edge, or to the last pixel, must hold them.
	inset = 0.0025
	// marginShare is the part of its own extent by which an object must pass a line or a border to have surely done so.
	marginShare = 0.25
)

// point is in pixels.
type point struct{ x, y float64 }

func (p point) minus(q point) point   { return point{p.x - q.x, p.y - q.y} }
func (p point) dot(q point) float64   { return p.x*q.x + p.y*q.y }
func (p point) length() float64       { return math.Sqrt(p.dot(p)) }
func (p point) times(k float64) point { return point{p.x * k, p.y * k} }

// canvas is the picture's size in pixels.
type canvas struct{ width, height float64 }

func (c canvas) place(p count.Point) point { return point{p.X * c.width, p.Y * c.height} }

func (c canvas) anchor(b box, anchor count.Anchor) point {
	x, y := float64(b[0]+b[2])/2, float64(b[3])
	if anchor == count.Center {
		y = float64(b[1]+b[3]) / 2
	}
	return point{clamp(x, c.width*inset, c.width*(1-inset)), clamp(y, c.height*inset, c.height*(1-inset))}
}

// share is the box's area as a fraction of the picture.
func (c canvas) share(b box) float64 { return float64(b.area()) / (c.width * c.height) }

// clips reports whether the box reaches the picture's edge on the side with that index.
func (c canvas) clips(b box, side int) bool {
	size := [2]float64{c.width, c.height}[side%2]
	if side < 2 {
		return float64(b[side]) <= size*inset
	}
	return float64(b[side]) >= size*(1-inset)
}

func clamp(v, low, high float64) float64 {
	switch {
	case v < low:
		return low
	case v > high:
		return high
	}
	return v
}

// box is x1, y1, x2, y2 in pixels.
type box [4]float32

func (b box) width() float32  { return b[2] - b[0] }
func (b box) height() float32 { return b[3] - b[1] }
func (b box) area() float32   { return b.width() * b.height() }

func (b box) shared(o box) float32 {
	if b[0] >= o[2] || o[0] >= b[2] || b[1] >= o[3] || o[1] >= b[3] {
		return 0
	}
	return (min(b[2], o[2]) - max(b[0], o[0])) * (min(b[3], o[3]) - max(b[1], o[1]))
}

// overlap is the intersection over the union.
func (b box) overlap(o box) float32 {
	if shared := b.shared(o); shared > 0 {
		return shared / (b.area() + o.area() - shared)
	}
	return 0
}

func (b box) scaled(x, y float32) box { return box{b[0] * x, b[1] * y, b[2] * x, b[3] * y} }

// margin is how far the box may stray in a direction, a unit vector, without its object having moved.
func (b box) margin(direction point) float64 {
	const leastPixels = 2
	extent := math.Abs(direction.x)*float64(b.width()) + math.Abs(direction.y)*float64(b.height())
	return max(marginShare*extent, leastPixels)
}

// area is a polygon laid on a picture.
type area struct {
	polygon   count.Polygon
	corners   []point
	low, high point
}

func (a *area) layOut(c canvas) {
	a.corners, a.low, a.high = a.corners[:0], point{c.width, c.height}, point{}
	for _, corner := range a.polygon {
		p := c.place(corner)
		a.corners = append(a.corners, p)
		a.low, a.high = point{min(a.low.x, p.x), min(a.low.y, p.y)}, point{max(a.high.x, p.x), max(a.high.y, p.y)}
	}
}

// holds gives a point on a border that two areas share to just one of them.
func (a *area) holds(p point) (inside bool) {
	if p.x < a.low.x || p.x > a.high.x || p.y < a.low.y || p.y > a.high.y {
		return false
	}
	from := a.corners[len(a.corners)-1]
	for _, to := range a.corners {
		if (from.y >= p.y) != (to.y >= p.y) && p.x < from.x+(p.y-from.y)*(to.x-from.x)/(to.y-from.y) {
			inside = !inside
		}
		from = to
	}
	return inside
}

// margins is the distance from the border to p, the anchor of b, in that box's margins.
func (a *area) margins(p point, b box) float64 {
	var nearest point
	least := math.Inf(1)
	from := a.corners[len(a.corners)-1]
	for _, to := range a.corners {
		edge, away := to.minus(from), p.minus(from)
		if squared := edge.dot(edge); squared > 0 {
			away = away.minus(edge.times(clamp(away.dot(edge)/squared, 0, 1)))
		}
		if squared := away.dot(away); squared < least {
			nearest, least = away, squared
		}
		from = to
	}
	return b.margins(nearest)
}

// margins measures a move of the box.
func (b box) margins(move point) float64 {
	length := move.length()
	if length == 0 {
		return 0
	}
	return length / b.margin(move.times(1/length))
}
