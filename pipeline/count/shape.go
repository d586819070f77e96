package count

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	maxPoints = 256
	// leastArea is about one pixel of 4K video, and leastLength four.
	leastArea, leastLength = 1e-7, 1e-3
	// flat is the cross product under which three points are in line, but for rounding.
	flat = 1e-12
)

// Point is a place in fractions of the picture: 0, 0 is its top left corner and 1, 1 its bottom right.
type Point struct{ X, Y float64 }

func (p Point) text() string { return fmt.Sprintf("[%g, %g]", p.X, p.Y) }

func (p Point) check() error {
	switch {
	case p.X >= 0 && p.X <= 1 && p.Y >= 0 && p.Y <= 1:
		return nil
	case p.X >= 2 || p.Y >= 2:
		return fmt.Errorf("point %s is outside 0 to 1; pixels? divide by the picture's width and height", p.text())
	}
	return fmt.Errorf("point %s is outside the picture; use fractions from 0 to 1", p.text())
}

// Polygon is the corners of an area, in order round it either way. The last may repeat the first.
type Polygon []Point

// Check says why the polygon encloses no one area of the picture.
func (p Polygon) Check() error {
	for _, point := range p {
		if err := point.check(); err != nil {
			return err
		}
	}
	corners := slices.Compact(slices.Clone(p))
	if last := len(corners) - 1; last > 0 && corners[0] == corners[last] {
		corners = corners[:last]
	}
	n := len(corners)
	switch {
	case n < 3 && n < len(p):
		return fmt.Errorf("polygon has %d different points, needs at least 3", n)
	case n < 3:
		return fmt.Errorf("polygon has %d points, needs at least 3", n)
	case n > maxPoints:
		return fmt.Errorf("polygon has %d points; use at most %d", n, maxPoints)
	}
	// Summing sizes, not signed areas, keeps a bow tie from passing for a polygon with none.
	var spread float64
	for i := 2; i < n; i++ {
		spread += math.Abs(turn(corners[0], corners[i-1], corners[i])) / 2
	}
	if spread < leastArea {
		return errors.New("polygon has no area; move a point so that they are not all in line")
	}
	return corners.checkEdges()
}

func (p Polygon) checkEdges() error {
	n := len(p)
	for i := range n {
		for j := i + 2; j < n; j++ {
			a, b, c, d := p[i], p[i+1], p[j], p[(j+1)%n]
			if (j+1)%n != i && meet(a, b, c, d) {
				return fmt.Errorf("polygon crosses itself: the edge from %s to %s meets that from %s to %s; "+
					"list the points in order round the area", a.text(), b.text(), c.text(), d.text())
			}
		}
	}
	return nil
}

// Check says why the line's ends make no line in the picture.
func (l Line) Check() error {
	for _, point := range []Point{l.From, l.To} {
		if err := point.check(); err != nil {
			return err
		}
	}
	if math.Hypot(l.To.X-l.From.X, l.To.Y-l.From.Y) < leastLength {
		return fmt.Errorf("line from %s to %s has no length; move one end", l.From.text(), l.To.text())
	}
	return nil
}

// turn has one sign for a c on each side of the line through a and b.
func turn(a, b, c Point) float64 {
	if cross := (b.X-a.X)*(c.Y-a.Y) - (b.Y-a.Y)*(c.X-a.X); math.Abs(cross) > flat {
		return cross
	}
	return 0
}

// meet reports whether the segments ab and cd share a point.
func meet(a, b, c, d Point) bool {
	apart := max(a.X, b.X) < min(c.X, d.X) || max(c.X, d.X) < min(a.X, b.X) ||
		max(a.Y, b.Y) < min(c.Y, d.Y) || max(c.Y, d.Y) < min(a.Y, b.Y)
	return !apart && turn(a, b, c)*turn(a, b, d) <= 0 && turn(c, d, a)*turn(c, d, b) <= 0
}
