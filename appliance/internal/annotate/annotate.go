// Package annotate draws detections on pictures.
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

	"gantry/pipeline/vision"
)

// Sizes follow the picture's longer edge, so that they look alike on a screen at any resolution.
const (
	edgePerLinePixel = 400
	edgePerTextPixel = 55
	thinnestLine     = 2
	smallestText     = 11
)

// Draw outlines each detection on the canvas, with its label and score. The boxes refer to a picture
// of sourceWidth x sourceHeight, which the canvas shows whole at any scale.
func Draw(canvas *image.RGBA, sourceWidth, sourceHeight int, detections []vision.Detection) error {
	size := canvas.Bounds().Size()
	edge := max(size.X, size.Y)
	typeface, err := opentype.Parse(gomedium.TTF)
	if err != nil {
		return fmt.Errorf("read the font: %w", err)
	}
	face, err := opentype.NewFace(typeface, &opentype.FaceOptions{Size: float64(max(smallestText, edge/edgePerTextPixel)), DPI: 72})
	if err != nil {
		return fmt.Errorf("size the font: %w", err)
	}
	defer face.Close()

	scale := func(value float32, to, from int) int {
		return int(math.Round(float64(value) * float64(to) / float64(from)))
	}
	// The best come first, and are drawn last to lie on top.
	for i := len(detections) - 1; i >= 0; i-- {
		d := detections[i]
		box := image.Rect(scale(d.Box[0], size.X, sourceWidth), scale(d.Box[1], size.Y, sourceHeight),
			scale(d.Box[2], size.X, sourceWidth), scale(d.Box[3], size.Y, sourceHeight)).Add(canvas.Bounds().Min)
		ink := image.NewUniform(classColor(d.ClassID))
		outline(canvas, box, max(thinnestLine, edge/edgePerLinePixel), ink)
		caption(canvas, box.Min, fmt.Sprintf("%s %.2f", d.Label, d.Score), face, ink)
	}
	return nil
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
