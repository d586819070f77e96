package annotate

import (
	"image"
	"image/color"
	"testing"

	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

func TestASceneIsDrawnInItsPlaces(t *testing.T) {
	person := func(track uint64, x float32) vision.Detection {
		return vision.Detection{Label: "person", Track: track, Box: [4]float32{x, 400, x + 100, 700}}
	}
	canvas := image.NewRGBA(image.Rect(0, 0, 400, 400))
	err := Scene{
		Title: "北门", Width: 800, Height: 800,
		Counting: count.Config{
			Lines: []count.Line{{Name: "gate", From: count.Point{X: 0.25, Y: 1}, To: count.Point{X: 0.25}}},
			Zones: []count.Zone{{Name: "bay", Polygon: count.Polygon{{X: 0.6, Y: 0.2}, {X: 1, Y: 0.2}, {X: 1, Y: 0.4}, {X: 0.6, Y: 0.4}}}},
		},
		Detections: []vision.Detection{person(7, 600)},
		Earlier:    [][]vision.Detection{{person(7, 300), person(8, 0)}},
		Events:     []count.Event{{Kind: count.LineCrossed, Box: person(7, 600).Box}},
	}.Draw(canvas)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		x, y int
		want color.Color
	}{
		"the line": {100, 120, lineInk.C}, "in is rightwards": {108, 200, lineInk.C}, "not leftwards": {92, 200, color.RGBA{}},
		"the zone's closing side": {240, 100, zoneInk.C}, "its side on the picture's edge": {399, 120, zoneInk.C}, "its inside": {300, 110, color.RGBA{}},
		"the box": {300, 300, classColor(0)}, "the event's frame": {297, 300, eventInk.C},
		"the trail": {220, 350, classColor(0)}, "no trail of a track that has gone": {60, 350, color.RGBA{}},
	} {
		if got := canvas.At(c.x, c.y); got != c.want {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}
