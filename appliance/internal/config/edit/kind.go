package edit

import (
	"fmt"
	"slices"
	"strings"
)

// The config has the same limits. Here they keep a huge request from being written out only to be refused.
const (
	maxShapes = 256
	maxPoints = 257
)

type kind string

const (
	zone kind = "zone"
	line kind = "line"
	mask kind = "mask"
)

func (k kind) key() string { return string(k) + "s" }

func (k kind) renamed(old, next string) string {
	note := fmt.Sprintf("The %s %q is now %q, and so are its topics and tags.", k, old, next)
	if k == line {
		note += " Its totals stay with the old name, and go on if a line takes that name again."
	}
	return note
}

// trace returns each shape's index among the old ones, or isNew. One that does not say what it was is the old one
// with its name, or for a mask with its polygon, unless another has claimed that.
func (k kind) trace(old, next []Shape) ([]int, error) {
	if len(next) > maxShapes {
		return nil, fmt.Errorf("there are %d %s, and the limit is %d", len(next), k.key(), maxShapes)
	}
	places := slices.Repeat([]int{isNew}, len(next))
	for i, shape := range next {
		if len(shape.Polygon) > maxPoints {
			return nil, fmt.Errorf("%s %d has %d points, and the limit is %d", k, i+1, len(shape.Polygon), maxPoints-1)
		}
		if shape.Was == nil || shape.Was == "" {
			continue
		}
		place := k.find(old, shape.Was)
		if place < 0 || slices.Contains(places, place) {
			return nil, fmt.Errorf("%s %d: `was` must name one of the camera's %s that no other shape names", k, i+1, k.key())
		}
		places[i] = place
	}
	for i, shape := range next {
		for place, was := range old {
			same := k == mask && samePolygon(shape, was) || k != mask && strings.EqualFold(shape.Name, was.Name)
			if same && places[i] == isNew && !slices.Contains(places, place) {
				places[i] = place
			}
		}
	}
	return places, nil
}

// find takes what JSON gives: a string, or for a mask a float64.
func (k kind) find(old []Shape, was any) int {
	for i, shape := range old {
		if k == mask && was == any(float64(i)) || k != mask && was == any(shape.Name) {
			return i
		}
	}
	return -1
}

// indexByName ignores case, as the config does.
func indexByName(shapes []Shape, name string) int {
	return slices.IndexFunc(shapes, func(s Shape) bool { return strings.EqualFold(s.Name, name) })
}

func samePolygon(a, b Shape) bool { return slices.EqualFunc(a.Polygon, b.Polygon, slices.Equal) }
