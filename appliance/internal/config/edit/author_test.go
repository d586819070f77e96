package edit

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// author writes a config in a random mix of the styles that people use.
type author struct {
	*rand.Rand
	// shares allows anchors, aliases and merges.
	shares   bool
	anchors  map[string][]string
	comments int
}

// pairs and items are a map and a list to be written, of a kind that others of its kind may be an alias of.
type (
	pair struct {
		key   string
		value any
	}
	pairs struct {
		kind string
		all  []pair
	}
	items struct {
		kind string
		all  []any
	}
)

func (a *author) oneIn(n int) bool { return a.IntN(n) == 0 }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (a *author) comment() string {
	if !a.oneIn(4) {
		return ""
	}
	a.comments++
	return fmt.Sprintf("%s# note%d: it's [ü, \"{", pick(a.Rand, "  ", "   "), a.comments)
}

func (a *author) newline(column int) string {
	end := a.comment() + "\n"
	if a.oneIn(10) {
		end += strings.Repeat(" ", a.IntN(8)) + strings.TrimSpace(a.comment()) + "\n"
	}
	return end + strings.Repeat(" ", column)
}

// write returns what follows a key's colon or a dash in the column.
func (a *author) write(v any, column int, inFlow, afterDash bool) string {
	var kind string
	switch v := v.(type) {
	case string:
		quote := pick(a.Rand, "", "", "", "'", `"`)
		return " " + quote + v + quote
	case pairs:
		kind = v.kind
	case items:
		kind = v.kind
	}
	lead, anchor := "", ""
	if known := a.anchors[kind]; a.shares && kind != "" && known != nil && a.oneIn(4) {
		return " *" + pick(a.Rand, known...) + " "
	} else if a.shares && kind != "" && a.oneIn(3) {
		anchor = fmt.Sprint("a", a.Uint32())
		lead = " &" + anchor
		defer func() { a.anchors[kind] = append(a.anchors[kind], anchor) }()
	}
	flow, deeper := inFlow || a.oneIn(2), column+pick(a.Rand, 2, 2, 4)
	if list, ok := v.(items); ok && len(list.all) == 0 {
		return lead + " []"
	} else if ok && kind == "point" && !a.oneIn(8) {
		flow = true
	}
	compact := afterDash && anchor == "" && !flow
	if compact {
		deeper = column + 2
	}
	broken := flow && !inFlow && a.oneIn(4)
	var out strings.Builder
	entry := func(i int) {
		switch {
		case flow && i > 0:
			out.WriteString(",")
		case compact && i == 0:
			out.WriteString(" ")
			return
		}
		if !flow || broken {
			out.WriteString(a.newline(deeper))
		} else if i > 0 {
			out.WriteString(" ")
		}
	}
	brackets := "[]"
	switch v := v.(type) {
	case items:
		if !afterDash && !flow && anchor == "" && a.oneIn(2) {
			deeper = column
		}
		for i, item := range v.all {
			if entry(i); flow {
				out.WriteString(a.write(item, deeper, true, false)[1:])
			} else {
				out.WriteString("-" + a.write(item, deeper, false, true))
			}
		}
	case pairs:
		brackets = "{}"
		for i, p := range v.all {
			entry(i)
			if p.key == "<<" {
				out.WriteString("<<: *" + p.value.(string) + " ")
			} else {
				out.WriteString(p.key + ":" + a.write(p.value, deeper, flow, false))
			}
		}
	}
	if !flow {
		return lead + out.String()
	}
	if broken && a.oneIn(2) {
		out.WriteString(pick(a.Rand, "", ",") + a.newline(deeper))
	}
	return lead + " " + brackets[:1] + out.String() + brackets[1:]
}

func randomPolygon(r *rand.Rand) []Point {
	n := func() float64 { return float64(r.IntN(3)) / 10 }
	return []Point{{n(), n()}, {0.9, n()}, {1, 0.9}, {n(), 1}}[:3+r.IntN(2)]
}

func pointItems(p Point) items {
	return items{"point", []any{fmt.Sprint(p[0]), fmt.Sprintf("%.2f", p[1])}}
}

func (a *author) shapes(k kind) items {
	list := items{kind: k.key()}
	for i := range a.IntN(4) {
		shape := pairs{all: []pair{{"name", fmt.Sprint(k, i)}}}
		if k == line {
			from, to := pointItems(Point{0.5, 1}), pointItems(Point{0.25, 0})
			from.kind, to.kind = "from", "to"
			shape.all = append(shape.all, pair{"from", from}, pair{"to", to}, pair{"confidence", fmt.Sprint("0.", 3+i)})
		} else {
			polygon := items{kind: "polygon"}
			for corner, p := range randomPolygon(a.Rand) {
				point := pointItems(p)
				point.kind = fmt.Sprint("corner", corner)
				polygon.all = append(polygon.all, point)
			}
			shape.all = append(shape.all, pair{"polygon", polygon})
		}
		if k == zone {
			shape.all = append(shape.all, pair{"off_delay", fmt.Sprint(1+i, "s")})
		}
		if a.oneIn(2) {
			shape.all = append(shape.all, pair{"classes", pick[any](a.Rand, "Person", items{"classes", []any{"truck", "traffic light"}})})
		}
		if a.oneIn(3) {
			shape.all = append(shape.all, pair{"anchor", pick(a.Rand, "centre", "bottom")})
		}
		a.Shuffle(len(shape.all), func(i, j int) { shape.all[i], shape.all[j] = shape.all[j], shape.all[i] })
		shape.kind = fmt.Sprint(k, i)
		if known := a.anchors[shape.kind]; known != nil && a.oneIn(2) {
			shape.all = []pair{{"<<", pick(a.Rand, known...)}, {"name", shape.kind}}
		}
		list.all = append(list.all, shape)
	}
	return list
}

func (a *author) withShapes(all ...pair) pairs {
	for _, k := range []kind{zone, line, mask} {
		if a.oneIn(2) {
			all = append(all, pair{k.key(), a.shapes(k)})
		}
	}
	a.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return pairs{all: all}
}

// config returns the text before the middle one of three cameras, its own, and that after it.
func (a *author) config() (parts [3]string) {
	a.anchors = map[string][]string{}
	parts[0] = head
	if a.oneIn(3) {
		parts[0] += "camera_defaults:" + a.write(a.withShapes(pair{"fps", "2"}), 0, false, false) + "\n"
	}
	parts[0] += "cameras:"
	column := pick(a.Rand, 0, 2)
	for i := range parts {
		camera := a.withShapes(pair{"name", fmt.Sprint("cam", i)}, pair{"url", "/dev/video0"})
		if camera.kind = fmt.Sprint("cam", i); i > 0 && a.anchors[fmt.Sprint("cam", i-1)] != nil {
			camera.all = append(camera.all, pair{"<<", a.anchors[fmt.Sprint("cam", i-1)][0]})
		}
		parts[i] += "\n" + strings.Repeat(" ", column) + "-" + a.write(camera, column, false, true) + a.comment()
	}
	parts[2] += pick(a.Rand, "", "\n", "\nnode: box # the end\n")
	return parts
}
