// Package edit changes cameras in a config file, and leaves every other byte of it as it was.
package edit

import (
	"gantry/appliance/internal/config"
	"gantry/pipeline/count"
)

// Point is [x, y], in fractions of the picture.
type Point []float64

// Shape is a zone, a line or a mask, with the config's keys that can be drawn.
type Shape struct {
	// Was ties a changed shape to the one that it was: a name, or a mask's index.
	Was     any      `json:"was,omitempty"`
	Name    string   `json:"name,omitempty"`
	Polygon []Point  `json:"polygon,omitempty"`
	From    Point    `json:"from,omitempty"`
	To      Point    `json:"to,omitempty"`
	Classes []string `json:"classes,omitempty"`
	Anchor  string   `json:"anchor,omitempty"`
}

// Shapes are a camera's. In a change, a nil list stays as it is.
type Shapes struct {
	Zones []Shape `json:"zones"`
	Lines []Shape `json:"lines"`
	Masks []Shape `json:"masks"`
}

// ShapesOf returns those in force, in the file's order.
func ShapesOf(camera config.Camera) Shapes {
	shapes := Shapes{Zones: []Shape{}, Lines: []Shape{}, Masks: []Shape{}}
	for _, z := range camera.Counting.Zones {
		shapes.Zones = append(shapes.Zones, Shape{Name: z.Name, Polygon: corners(z.Polygon), Classes: z.Classes, Anchor: string(z.Anchor)})
	}
	for _, l := range camera.Counting.Lines {
		shapes.Lines = append(shapes.Lines, Shape{
			Name: l.Name, From: Point{l.From.X, l.From.Y}, To: Point{l.To.X, l.To.Y}, Classes: l.Classes, Anchor: string(l.Anchor),
		})
	}
	for _, m := range camera.Counting.Masks {
		shapes.Masks = append(shapes.Masks, Shape{Polygon: corners(m.Polygon), Classes: m.Classes, Anchor: string(m.Anchor)})
	}
	return shapes
}

func corners(polygon count.Polygon) (points []Point) {
	for _, p := range polygon {
		points = append(points, Point{p.X, p.Y})
	}
	return points
}
