package e2e

import (
	"encoding/json"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testmodel"
)

type evalReport struct {
	Schema    int
	MAP       float64 `json:"map"`
	MAP50     float64 `json:"map50"`
	Unmatched struct{ Labels, Model []string }
	Baseline  *evalReport
	Gate      struct {
		Passed bool
		Speed  struct{ Rounds int }
	}
}

// The labels are the model's own boxes, under class ids in another order, so it scores 1 unless they are misread.
func TestEvalScoresAndGates(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) { check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	check(t, testmodel.Write(filepath.Join(dir, "good.pt"), testmodel.Options{Size: 160}))
	check(t, testmodel.Write(filepath.Join(dir, "worse.pt"), testmodel.Options{Size: 160, Labels: []string{"person", "moped", "car"}}))
	write("a.png", string(bars(t, color.RGBA{255, 100, 100, 255}, color.RGBA{100, 255, 100, 255})))
	write("background.png", string(bars(t)))
	write("classes.txt", "Car\nBicycle\nPerson\n")
	var found struct {
		Detections []struct {
			Class int `json:"class_id"`
			Box   [4]float64
		}
	}
	check(t, json.Unmarshal([]byte(succeed(t, "detect", "--engine", engine, "--json", "--iou", "0.7", "--model", dir+"/good.pt", dir+"/a.png")), &found))
	var rows strings.Builder
	for _, d := range found.Detections {
		b := d.Box
		fmt.Fprintln(&rows, 2-d.Class, (b[0]+b[2])/640, (b[1]+b[3])/640, (b[2]-b[0])/320, (b[3]-b[1])/320)
	}
	write("a.txt", rows.String())
	for _, name := range []string{"good.pt", "worse.pt"} {
		succeed(t, "model", "add", filepath.Join(dir, name), "--repository", dir+"/models", "--name", "net")
	}
	eval := func(flags string, wantCode int, wantFault string) (report evalReport) {
		t.Helper()
		p := prepare(t, strings.Fields("eval --json --engine "+engine+" --images . --labels . "+flags)...)
		p.command.Path, p.command.Dir = must(filepath.Abs(binary))(t), dir
		if code := p.start().wait(); code != wantCode || !strings.Contains(p.stderr.String(), wantFault) {
			t.Fatalf("%s: exit code %d, want %d and %q", flags, code, wantCode, wantFault)
		}
		if p.stdout.String() != "" {
			check(t, json.Unmarshal([]byte(p.stdout.String()), &report))
		}
		return report
	}

	// The limit is one that no timing can reach: the verdict on speed is tested with a clock of its own.
	same := eval("--model good.pt --repository models --baseline net:1 --max-slowdown 900000% --max-class-drop 0", 0, "background.png")
	if same.Schema != 1 || same.MAP != 1 || same.MAP50 != 1 || !same.Gate.Passed || same.Gate.Speed.Rounds == 0 {
		t.Errorf("against itself: %+v", same)
	}
	worse := eval("--model net --repository models --baseline net:1 --max-slowdown off", 1, "mAP fell")
	if worse.Gate.Passed || worse.Baseline.MAP != 1 || fmt.Sprint(worse.Unmatched) != "{[Bicycle] [moped]}" {
		t.Errorf("without a class: %+v", worse)
	}
	eval("--model worse.pt --classes bicycle", 1, "none of the labelled classes")
	eval("--model good.pt --baseline good.pt --max-map-drop 1", 2, "a fraction below 1")
	write("background.png", "damaged")
	if report := eval("--model good.pt", 1, "was not scored"); report.MAP != 0 {
		t.Errorf("with a damaged picture: %+v", report)
	}
	write("a.txt", "0 0.5 0.5 0.1 0.1\n0 0.5\n")
	eval("--model absent.pt", 1, "a.txt:2: ")
}
