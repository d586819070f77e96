// Package annotate draws detections, zones, lines and events on pictures.
package annotate

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/gomedium"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

// Sizes follow the picture's longer edge, so that they look alike on a screen at any resolution.
const (
	edgePerLinePixel = 400
	edgePerTextPixel = 55
	thinnestLine     = 2
	smallestText     = 11
)

// Draw outlines each detection on the canvas, with its label, score and any track. The boxes refer to a picture
// of sourceWidth x sourceHeight, which the canvas shows whole at any scale.
func Draw(canvas *image.RGBA, sourceWidth, sourceHeight int, detections []vision.Detection) error {
	return Scene{Width: sourceWidth, Height: sourceHeight, Detections: detections}.Draw(canvas)
}

// pen draws on a canvas in the pixels of the source picture.
type pen struct {
	canvas                    *image.RGBA
	sourceWidth, sourceHeight int
	face                      font.Face
	width                     int // of a line
}

func newPen(canvas *image.RGBA, sourceWidth, sourceHeight int) (*pen, error) {
	edge := max(canvas.Bounds().Dx(), canvas.Bounds().Dy())
	typeface, err := opentype.Parse(gomedium.TTF)
	if err != nil {
		return nil, fmt.Errorf("read the font: %w", err)
	}
	face, err := opentype.NewFace(typeface, &opentype.FaceOptions{Size: float64(max(smallestText, edge/edgePerTextPixel)), DPI: 72})
	if err != nil {
		return nil, fmt.Errorf("size the font: %w", err)
	}
	return &pen{canvas, sourceWidth, sourceHeight, face, max(thinnestLine, edge/edgePerLinePixel)}, nil
}

// pixel places a point of the source picture on the canvas.
func (p *pen) pixel(x, y float32) image.Point {
	return p.fraction(count.Point{X: float64(x) / float64(p.sourceWidth), Y: float64(y) / float64(p.sourceHeight)})
}

func (p *pen) fraction(at count.Point) image.Point {
	bounds := p.canvas.Bounds()
	return image.Pt(int(math.Round(at.X*float64(bounds.Dx()))), int(math.Round(at.Y*float64(bounds.Dy())))).Add(bounds.Min)
}

func (p *pen) box(box [4]float32) image.Rectangle {
	return image.Rectangle{Min: p.pixel(box[0], box[1]), Max: p.pixel(box[2], box[3])}.Canon()
}

func (p *pen) detection(d vision.Detection) {
	text := fmt.Sprintf("%s %.2f", objectName(d.Label, d.Track), d.Score)
	box, ink := p.box(d.Box), image.NewUniform(classColor(d.ClassID))
	outline(p.canvas, box, p.width, ink)
	caption(p.canvas, box.Min, text, p.face, ink)
}

func objectName(label string, track uint64) string {
	if track == 0 {
		return label
	}
	return fmt.Sprintf("%s #%d", label, track)
}

// stroke draws a straight line.
func (p *pen) stroke(from, to image.Point, ink image.Image) {
	span, nib := to.Sub(from), image.Rect(0, 0, p.width, p.width).Sub(image.Pt(p.width/2, p.width/2))
	steps := max(span.X, -span.X, span.Y, -span.Y, 1)
	for step := range steps + 1 {
		draw.Draw(p.canvas, nib.Add(from).Add(span.Mul(step).Div(steps)), ink, image.Point{}, draw.Src)
	}
}

// outline draws inside the box, so that one at the picture's edge still shows.
func outline(canvas *image.RGBA, box image.Rectangle, width int, ink image.Image) {
	for _, side := range []image.Rectangle{
		image.Rect(box.Min.X, box.Min.Y, box.Max.X, box.Min.Y+width), image.Rect(box.Min.X, box.Max.Y-width, box.Max.X, box.Max.Y),
		image.Rect(box.Min.X, box.Min.Y, box.Min.X+width, box.Max.Y), image.Rect(box.Max.X-width, box.Min.Y, box.Max.X, box.Max.Y),
	} {
		draw.Draw(canvas, side.Intersect(box), ink, image.Point{}, draw.Src)
	}
}

// caption writes text on a plate above the corner, moved as needed to stay in the picture.
func caption(canvas *image.RGBA, corner image.Point, text string, face font.Face, ink image.Image) {
	metrics, bounds := face.Metrics(), canvas.Bounds()
	height := (metrics.Ascent + metrics.Descent).Ceil()
	margin := height / 4
	width := font.MeasureString(face, text).Ceil() + 2*margin
	left := max(bounds.Min.X, min(corner.X, bounds.Max.X-width))
	top := max(bounds.Min.Y, corner.Y-height)
	draw.Draw(canvas, image.Rect(left, top, left+width, top+height), ink, image.Point{}, draw.Src)
	writer := font.Drawer{Dst: canvas, Src: image.Black, Face: face, Dot: fixed.P(left+margin, top+metrics.Ascent.Round())}
	writer.DrawString(text)
}

// classColor is light, for black text. Hues step by the golden angle, which keeps near classes far apart.
func classColor(classID int) color.RGBA {
	const goldenAngle, third = 2.39996, 2 * math.Pi / 3
	hue := float64(classID)*goldenAngle + third // class 0, usually a person, is green
	channel := func(phase float64) uint8 { return uint8(170 + 85*math.Cos(hue-phase)) }
	return color.RGBA{R: channel(0), G: channel(third), B: channel(2 * third), A: 255}
}
