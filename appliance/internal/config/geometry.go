package config

import (
	"strconv"
	"strings"

	"gantry/pipeline/count"
)

// point reads [x, y], and reports whether it is sound.
func (r *reader) point(v *value) (count.Point, bool) {
	if v.kind == list && (len(v.items) == 3 || len(v.items) == 4) && v.items[0].kind == scalar {
		r.fault(v, "has %d numbers, where a point has two; write decimals with a point and not a comma, as in [0.5, 0.25]", len(v.items))
		return count.Point{}, false
	}
	if v.kind != list || len(v.items) != 2 {
		r.fault(v, "expected a point as [x, y] in fractions of the picture, such as [0.5, 0.25]")
		return count.Point{}, false
	}
	for _, item := range v.items {
		if n, err := strconv.ParseFloat(strings.TrimSpace(item.text), 64); err == nil && n >= 2 && decimal.MatchString(item.text) {
			r.fault(v, "%s looks like pixels, where a fraction from 0 to 1 belongs; divide x by the picture's width and y by its height", item.text)
			return count.Point{}, false
		}
	}
	before := r.reported
	fraction := func(v *value) float64 {
		return r.number(v, func(n float64) bool { return n >= 0 && n <= 1 }, "a fraction of the picture from 0 to 1")
	}
	return count.Point{X: fraction(v.items[0]), Y: fraction(v.items[1])}, r.reported == before
}

// polygon stops at the first bad point, as one in pixels means that all are.
func (r *reader) polygon(v *value) count.Polygon {
	if v.kind != list {
		r.fault(v, "expected a list of points, such as [[0.1, 0.5], [0.6, 0.5], [0.6, 1]]")
		return nil
	}
	var polygon count.Polygon
	for _, item := range v.items {
		point, ok := r.point(item)
		if !ok {
			return nil
		}
		polygon = append(polygon, point)
	}
	if err := polygon.Check(); err != nil {
		r.fault(v, "%v", err)
	}
	return polygon
}

func (r *reader) anchor(v *value) count.Anchor {
	if strings.EqualFold(v.text, "centre") {
		return count.Center
	}
	return count.Anchor(r.choice(v, string(count.Bottom), string(count.Center)))
}

// sizeKeys adds min_size and max_size to the keys of a section.
func (r *reader) sizeKeys(smallest, largest *float64, others keys) keys {
	const expected = "a box's area as a fraction of the picture's, such as 0.01 for 1%"
	others["min_size"] = func(v *value) { *smallest = r.number(v, func(n float64) bool { return n >= 0 && n < 1 }, expected) }
	others["max_size"] = func(v *value) { *largest = r.number(v, func(n float64) bool { return n > 0 && n <= 1 }, expected) }
	return others
}

func (r *reader) checkSizes(entry *value, smallest, largest float64) {
	if largest > 0 && smallest >= largest {
		r.fault(entry, "min_size %g is not below max_size %g, so nothing would be counted; change one", smallest, largest)
	}
}
