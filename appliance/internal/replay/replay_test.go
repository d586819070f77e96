package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

func read(t *testing.T, text string) ([]Row, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "det.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadMOT(path)
}

func TestFilesAsPeopleSaveThemGiveTheSameRows(t *testing.T) {
	const clean = "1,-1,10.5,20,30,40,0.5,-1,-1,-1\n2,-1,11,21,30,40,1,-1,-1,-1\n"
	want := []Row{{1, [4]float32{10.5, 20, 40.5, 60}, 0.5}, {2, [4]float32{11, 21, 41, 61}, 1}}
	for name, text := range map[string]string{
		"clean":         clean,
		"Notepad":       "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":        "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"padded":        strings.ReplaceAll(clean, ",", " , ") + "\n\n",
		"blanks":        strings.ReplaceAll(clean, ",", " \t"),
		"spreadsheet":   "Frame;ID\n" + strings.NewReplacer(",", ";", ".", ",").Replace(clean) + ";;;;\n",
		"NumPy":         "# tracks\n1.000e+00 -1.0 10.5 20 30 40 5e-1\n2.0 -1.0 11 21 30 40 1",
		"unsorted":      "2,7,11,21,30,40,1,1,0.8\n1,7,10.5,20,30,40,0.5,\n",
		"no confidence": "1,,10.5,20,30,40,0.5\n2,-1,11,21,30,40,-1\n",
		"six columns":   "1,-1,10.5,20,30,40,0.5\n2,-1,11,21,30,40\n",
	} {
		if got, err := read(t, text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestABadRowIsNamedByItsLine(t *testing.T) {
	for row, want := range map[string]string{
		"1,-1,10,20":                 "expected 6 to 10 columns",
		"1,-1,1,2,3,4,1,1,1,1,1":     "expected 6 to 10 columns",
		"1,-1,ten,20,30,40,1":        `left is "ten"`,
		"1,-1,10,20,30,40,NaN":       `confidence is "NaN"`,
		"1.5,-1,10,20,30,40,1":       "frame is 1.5",
		"-1,-1,10,20,30,40,1":        "frame is -1",
		"1700000000,-1,1,2,30,40,1":  "at most 10000000",
		"1,-1,10,20,-30,40,1":        "width and height",
		"1,-1,10,20,1e300,40,1":      "beyond any picture",
		"frame,id,x,y,w,h,confident": `frame is "frame"`,
	} {
		_, err := read(t, "1,-1,10,20,30,40,1\r\n\r\n"+row)
		if err == nil || !strings.Contains(err.Error(), "det.txt:3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 3 and %q", row, err, want)
		}
	}
}

var labels = []string{Label, "truck"}

// walk is someone who crosses a picture of 640 by 480 rightwards, in frames 1 to 50.
func walk() Recording {
	recording := Recording{Width: 640, Height: 480, FPS: 10, Labels: labels}
	for frame := 1; frame <= 50; frame++ {
		x := float32(50 + 10*frame)
		recording.Rows = append(recording.Rows, Row{frame, [4]float32{x, 200, x + 40, 300}, 0.9})
	}
	return recording
}

type output struct{ events, tracks, said bytes.Buffer }

func (o *output) options() Options {
	return Options{
		Camera: pipeline.CameraConfig{Name: "dock", Classes: []string{"person", "truck"}, Counting: count.Config{
			Lines: []count.Line{{Name: "gate", From: count.Point{X: 0.5, Y: 1}, To: count.Point{X: 0.5}}},
			Zones: []count.Zone{{Name: "bay", Polygon: count.Polygon{{X: 0.6}, {X: 1}, {X: 1, Y: 1}, {X: 0.6, Y: 1}}}},
			Rules: []count.Rule{{Name: "alone", Class: "person", Without: "truck"}},
		}},
		Events: &o.events, Tracks: &o.tracks, Summary: &o.said, Log: slog.New(slog.NewTextHandler(&o.said, nil)),
	}
}

func play(t *testing.T, recording Recording) *output {
	t.Helper()
	o := &output{}
	if err := Detections(t.Context(), recording, o.options()); err != nil {
		t.Fatal(err)
	}
	return o
}

func wantText(t *testing.T, got *bytes.Buffer, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got.String(), part) {
			t.Errorf("no %q in\n%s", part, got)
		}
	}
}

func TestFramesWithNoRowsAreEmpty(t *testing.T) {
	recording := walk()
	recording.Rows = append(recording.Rows, Row{200, [4]float32{0, 0, 9, 9}, 0.15})
	o := play(t, recording)
	wantText(t, &o.events, `"kind":"line_crossed","line":"gate","direction":"in"`, `"kind":"zone_left"`,
		`"time":"1970-01-01T00:00:02.`, `"position_s":2.`)
	wantText(t, &o.said, "200 frames, 19.9 s, 1 tracks\n", "in 1, out 0", "entered 1, left 1, dwell 0, most at once 1", "raised 1, cleared 1")
	wantText(t, &o.tracks, "1,1,60.00,200.00,40.00,100.00,0.9000,-1,-1,-1\n", "\n50,1,")
	if strings.Contains(o.tracks.String(), "\n60,1,") {
		t.Error("the track is still written a second after its last box")
	}
}

func TestTheSummarySaysWhatIsPendingAtTheEnd(t *testing.T) {
	wantText(t, &play(t, walk()).said, "left 0, dwell 0, most at once 1; 1 still inside at the end\n", "cleared 0; still raised at the end\n")
}

func TestTracksHaveNoHindsight(t *testing.T) {
	recording := walk()
	recording.Rows = slices.Delete(recording.Rows, 20, 30)
	whole := play(t, recording).tracks.String()
	for len(recording.Rows) > 1 {
		recording.Rows = recording.Rows[:len(recording.Rows)-1]
		if part := play(t, recording).tracks.String(); !strings.HasPrefix(whole, part) {
			t.Fatalf("with %d rows, the tracks are\n%s", len(recording.Rows), part)
		}
	}
}

func TestWhatWouldMiscountIsWarnedOf(t *testing.T) {
	small, percent := walk(), walk()
	small.Width = 320
	for i := range percent.Rows {
		percent.Rows[i].Score *= 100
	}
	wantText(t, &play(t, small).said, "check --size")
	wantText(t, &play(t, percent).said, "above 1", "in 1, out 0")
	wantText(t, &play(t, Recording{Width: 9, Height: 9, FPS: 5, Labels: labels}).said, "no rows")
	wantText(t, &play(t, Recording{Rows: []Row{{0, [4]float32{0.1, 0.1, 0.3, 0.5}, 1}}, Width: 9, Height: 9, FPS: 5, Labels: labels}).said, "not fractions")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space") }

func TestAFailedWriteOrAnInterruptIsAnError(t *testing.T) {
	events, tracks := new(output).options(), new(output).options()
	events.Events, tracks.Tracks = fullDisk{}, fullDisk{}
	for want, options := range map[string]Options{"write the events: no space": events, "write the tracks: no space": tracks} {
		if err := Detections(t.Context(), walk(), options); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Detections(ctx, walk(), new(output).options()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after an interrupt", err)
	}
}

func TestMediaTimeRisesOverAJoin(t *testing.T) {
	p := &player{run: &run{}, lastStep: firstStep}
	var got []time.Duration
	for _, pts := range []time.Duration{9000, 9100, 9300, 0, 100} {
		p.at = p.mediaTime(pts * time.Millisecond)
		p.summary.frames++
		got = append(got, p.at/time.Millisecond)
	}
	if !slices.Equal(got, []time.Duration{0, 100, 300, 500, 600}) {
		t.Errorf("got %d ms", got)
	}
}
