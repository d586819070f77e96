package annotate

import (
	"image"
	"image/color"
	"math"
	"slices"
	"strings"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

const (
	// arrowLength is in widths of a line.
	arrowLength = 12
	// mostEventRows leaves a picture of a crowd visible.
	mostEventRows = 5
)

var (
	zoneInk  = image.NewUniform(color.RGBA{R: 80, G: 200, B: 255, A: 255})
	lineInk  = image.NewUniform(color.RGBA{R: 255, G: 220, A: 255})
	maskInk  = image.NewUniform(color.RGBA{R: 170, G: 170, B: 170, A: 255})
	eventInk = image.NewUniform(color.RGBA{R: 255, G: 70, B: 70, A: 255})
)

// Scene is what is known of one picture. Only its size is required.
type Scene struct {
	Title string
	// Width and Height are the source picture's, which boxes refer to.
	Width, Height int
	Counting      count.Config
	Detections    []vision.Detection
	// Earlier is the detections of pictures before this one, oldest first, from which tracks get their trails.
	Earlier [][]vision.Detection
	Events  []count.Event
}

// Draw puts the scene on a canvas that shows the whole picture at any scale.
func (s Scene) Draw(canvas *image.RGBA) error {
	p, err := newPen(canvas, s.Width, s.Height)
	if err != nil {
		return err
	}
	defer p.face.Close()
	for _, mask := range s.Counting.Masks {
		p.area("ignored", mask.Polygon, maskInk)
	}
	for _, zone := range s.Counting.Zones {
		p.area(zone.Name, zone.Polygon, zoneInk)
	}
	for _, line := range s.Counting.Lines {
		p.line(line)
	}
	s.drawTrails(p)
	for _, event := range s.Events {
		if box := p.box(event.Box); !box.Empty() {
			outline(canvas, box.Inset(-2*p.width), 2*p.width, eventInk)
		}
	}
	// The best come first, and are drawn last to lie on top.
	for _, d := range slices.Backward(s.Detections) {
		p.detection(d)
	}
	s.drawLegend(p)
	return nil
}

// drawTrails follows the middle of each tracked box's bottom edge back through the earlier pictures.
func (s Scene) drawTrails(p *pen) {
	foot := func(d vision.Detection) image.Point { return p.pixel((d.Box[0]+d.Box[2])/2, d.Box[3]) }
	ends := map[uint64]image.Point{}
	for _, d := range s.Detections {
		ends[d.Track] = foot(d)
	}
	for _, earlier := range slices.Backward(s.Earlier) {
		for _, d := range earlier {
			if end, present := ends[d.Track]; present && d.Track != 0 {
				ends[d.Track] = foot(d)
				p.stroke(end, foot(d), image.NewUniform(classColor(d.ClassID)))
			}
		}
	}
}

// drawLegend lists the title and the events down from the top left corner.
func (s Scene) drawLegend(p *pen) {
	metrics, corner := p.face.Metrics(), p.canvas.Bounds().Min
	row := func(text string, ink image.Image) {
		corner.Y += (metrics.Ascent + metrics.Descent).Ceil()
		caption(p.canvas, corner, text, p.face, ink)
	}
	if s.Title != "" {
		row(s.Title, image.White)
	}
	for i, e := range s.Events {
		if i == mostEventRows {
			row("...", eventInk)
			break
		}
		words := []string{string(e.Kind), e.Rule, e.Zone, e.Line, e.Direction, objectName(e.Label, e.Track)}
		row(strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), "  "), eventInk)
	}
}

// area names a polygon at its lowest corner, away from the legend.
func (p *pen) area(name string, polygon count.Polygon, ink image.Image) {
	if len(polygon) == 0 {
		return
	}
	lowest := p.fraction(polygon[0])
	for i, corner := range polygon {
		at := p.fraction(corner)
		p.stroke(at, p.fraction(polygon[(i+1)%len(polygon)]), ink)
		if at.Y > lowest.Y || at.Y == lowest.Y && at.X < lowest.X {
			lowest = at
		}
	}
	caption(p.canvas, lowest, name, p.face, ink)
}

// line draws an arrow from the line's middle in the direction that counts as in.
func (p *pen) line(line count.Line) {
	from, to := p.fraction(line.From), p.fraction(line.To)
	p.stroke(from, to, lineInk)
	reach := func(start image.Point, angle float64, length int) image.Point {
		sin, cos := math.Sincos(angle)
		return start.Add(image.Pt(int(math.Round(cos*float64(length))), int(math.Round(sin*float64(length)))))
	}
	// With y downwards, a quarter turn more is to the right of one who faces along the line.
	in, length := math.Atan2(float64(to.Y-from.Y), float64(to.X-from.X))+math.Pi/2, arrowLength*p.width
	middle := from.Add(to).Div(2)
	tip := reach(middle, in, length)
	const barb = 5 * math.Pi / 6
	for _, end := range []image.Point{middle, reach(tip, in+barb, length/2), reach(tip, in-barb, length/2)} {
		p.stroke(tip, end, lineInk)
	}
	caption(p.canvas, from, line.Name, p.face, lineInk)
}
