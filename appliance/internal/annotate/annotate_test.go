package annotate

import (
	"image"
	"image/color"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/pipeline/vision"
)

func TestDrawScalesBoxesAndKeepsCaptionsInside(t *testing.T) {
	canvas := image.NewRGBA(image.Rect(0, 0, 200, 100))
	err := Draw(canvas, 400, 200, []vision.Detection{
		{Label: "person", Score: 0.9, Box: [4]float32{40, 80, 160, 180}},
		{Label: "Straßenbahn", ClassID: 7, Score: 0.5, Box: [4]float32{380, 0, 400, 100}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for point, want := range map[image.Point]color.RGBA{
		{20, 60}: classColor(0), {79, 60}: classColor(0), {50, 89}: classColor(0), {199, 40}: classColor(7),
		{19, 60}: {}, {50, 60}: {}, {80, 60}: {}, {50, 90}: {},
	} {
		if got := canvas.RGBAAt(point.X, point.Y); got != want {
			t.Errorf("%v is %v, want %v", point, got, want)
		}
	}
	for _, plate := range []image.Rectangle{image.Rect(20, 26, 80, 40), image.Rect(130, 0, 190, 14)} {
		letters := 0
		for y := plate.Min.Y; y < plate.Max.Y; y++ {
			for x := plate.Min.X; x < plate.Max.X; x++ {
				if c := canvas.RGBAAt(x, y); c.A == 255 && max(c.R, c.G, c.B) < 100 {
					letters++
				}
			}
		}
		if letters < 40 {
			t.Errorf("%d pixels of text in %v", letters, plate)
		}
	}
}

func TestFolderNeverReusesAName(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a.jpg"), []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	folder, err := NewFolder(dir)
	if err != nil {
		t.Fatal(err)
	}
	long := "x" + strings.Repeat("é", 127)
	for _, c := range []struct {
		stem  string
		frame uint64
		want  string
	}{
		{"a", 0, "a-2.jpg"}, {"a", 0, "a-3.jpg"}, {"a-2", 0, "a-2-2.jpg"}, {"a", 12, "a_000012.jpg"},
		{"a_000012", 0, "a_000012-2.jpg"}, {long, 1, long[:199] + "_000001.jpg"},
	} {
		if path, err := folder.Reserve(c.stem, c.frame); err != nil || path != filepath.Join(dir, c.want) {
			t.Errorf("got %s, %v, want %s", path, err, c.want)
		}
	}
	if data, _ := os.ReadFile(filepath.Join(dir, "a.jpg")); string(data) != "mine" {
		t.Errorf("the file that was there now holds %q", data)
	}
	if _, err := NewFolder(filepath.Join(dir, "a.jpg")); err == nil {
		t.Error("a file was taken for a folder")
	}
}
