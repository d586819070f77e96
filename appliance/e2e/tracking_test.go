package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

// petsCrossings are the human-labelled crossings of vertical lines in PETS09-S2L1, by tenths of its width.
var petsCrossings = map[int]struct{ in, out int }{3: {8, 11}, 4: {14, 18}, 5: {14, 18}, 6: {12, 17}, 7: {15, 19}, 8: {16, 20}}

type replayedEvent struct {
	Schema, Seq, Total, Frame                        int
	ID, Camera, Kind, Line, Direction, Label, Reason string
	Position                                         float64 `json:"position_s"`
}

func replayedEvents(t *testing.T, output string) (events []replayedEvent) {
	t.Helper()
	for line := range strings.Lines(output) {
		var event replayedEvent
		check(t, json.Unmarshal([]byte(line), &event))
		if events = append(events, event); event.Schema != 1 || event.Seq != len(events) || event.ID == "" {
			t.Fatalf("event %d is %s", len(events), line)
		}
	}
	return events
}

func scratchFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// oddFrames copies a MOT file's frames 1, 3, 5 and so on, as they are or numbered 1, 2, 3.
func oddFrames(t *testing.T, path string, renumber bool) string {
	t.Helper()
	var kept strings.Builder
	for line := range strings.Lines(string(must(os.ReadFile(path))(t))) {
		number, rest, _ := strings.Cut(line, ",")
		if frame := must(strconv.Atoi(number))(t); frame%2 == 1 {
			if renumber {
				frame = (frame + 1) / 2
			}
			fmt.Fprintf(&kept, "%d,%s", frame, rest)
		}
	}
	return scratchFile(t, kept.String())
}

// replayRows runs MOT rows through the six lines, with no model, and returns the file of tracks and the events.
func replayRows(t *testing.T, rows, size, fps string) (string, []replayedEvent) {
	t.Helper()
	config := "cameras:\n- name: yard\n  lines:\n"
	for x := range petsCrossings {
		config += fmt.Sprintf("  - {name: x%d, from: [0.%[1]d, 1], to: [0.%[1]d, 0]}\n", x)
	}
	tracks := filepath.Join(t.TempDir(), "tracks.txt")
	return tracks, replayedEvents(t, succeed(t, "replay", "--config", scratchFile(t, config), "--camera", "yard",
		"--detections", rows, "--size", size, "--fps", fps, "--mot", tracks))
}

func checkCrossings(t *testing.T, name string, events []replayedEvent, mostPercent int) {
	t.Helper()
	totals := map[string]int{}
	for _, event := range events {
		key := event.Line + event.Direction
		if totals[key]++; event.Kind != "line_crossed" || event.Total != totals[key] {
			t.Fatalf("%s: got %+v, want a crossing with the total %d", name, event, totals[key])
		}
	}
	wrong, all := 0, 0
	for x, want := range petsCrossings {
		in, out := totals[fmt.Sprintf("x%din", x)]-want.in, totals[fmt.Sprintf("x%dout", x)]-want.out
		wrong, all = wrong+max(in, -in)+max(out, -out), all+want.in+want.out
	}
	t.Logf("%s: %d errors in %d crossings: %v", name, wrong, all, totals)
	if 100*wrong > mostPercent*all {
		t.Errorf("%s: more than %d%% of the crossings are wrong", name, mostPercent)
	}
}

func TestTrackingBeatsByteTrackAndCountsCrossings(t *testing.T) {
	t.Parallel()
	mot := func(name string) string { return testenv.Data(t, "mot/"+name) }
	pets, yolo := mot("PETS09-S2L1/gt.txt"), mot("PETS09-S2L1/yolov8s.txt")
	campus, _ := replayRows(t, mot("TUD-Campus/det.txt"), "640x480", "25")
	stadtmitte, _ := replayRows(t, mot("TUD-Stadtmitte/det.txt"), "640x480", "25")
	rcnn, _ := replayRows(t, mot("PETS09-S2L1/det.txt"), "768x576", "7")
	whole, events := replayRows(t, yolo, "768x576", "7")
	checkCrossings(t, "every frame", events, 5)
	halved, events := replayRows(t, oddFrames(t, yolo, true), "768x576", "3.5")
	checkCrossings(t, "every second frame", events, 10)
	gapped, events := replayRows(t, oddFrames(t, yolo, false), "768x576", "7")
	checkCrossings(t, "every second frame empty", events, 10)

	scorer := exec.Command(testenv.Python(t), filepath.Join(testenv.Root(), "bench", "track_score.py"),
		mot("TUD-Campus/gt.txt"), campus, mot("TUD-Stadtmitte/gt.txt"), stadtmitte, pets, rcnn, pets, whole,
		oddFrames(t, pets, true), halved, pets, gapped,
		mot("TUD-Campus/gt.txt"), mot("TUD-Campus/cem.txt"), mot("TUD-Stadtmitte/gt.txt"), mot("TUD-Stadtmitte/cem.txt"))
	scorer.Stderr = os.Stderr
	output := must(scorer.Output())(t)
	t.Logf("\n%s", output)
	type score struct{ MOTA, IDF1 float64 }
	var scores []score
	for line := range strings.Lines(string(output)) {
		var s score
		check(t, json.Unmarshal([]byte(line), &s))
		scores = append(scores, s)
	}
	if len(scores) != 8 || scores[6] != (score{52.6, 55.8}) || scores[7] != (score{56.4, 64.5}) {
		t.Fatal("the scorer does not give the CEM tracker's published scores")
	}
	var mean score
	for _, s := range scores[:5] {
		mean = score{mean.MOTA + s.MOTA/5, mean.IDF1 + s.IDF1/5}
	}
	t.Logf("mean %+.1f", mean)
	if mean.MOTA < 70 || mean.IDF1 < 64.1 {
		t.Error("the means are not 2 points above ByteTrack's 68.0 and 62.1")
	}
	if scores[5].MOTA < 72.4 || scores[5].IDF1 < 54.7 {
		t.Error("with every second frame empty, the scores are below ByteTrack's on the rest alone")
	}
}

func TestReplayOfAVideoCountsAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, seededModel(t))
	s.configure("cameras: [{name: dock, %s}]", walkerRules)
	tracks := filepath.Join(t.TempDir(), "tracks.txt")
	p := prepare(t, "replay", "--config", s.config, "--camera", "dock", "--mot", tracks, walker(t, 2)).start()
	if code := p.wait(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
	events := replayedEvents(t, p.stdout.String())
	var crossings []string
	for _, event := range events {
		if event.Kind == "line_crossed" && event.Label == "person" {
			crossings = append(crossings, event.Direction)
		}
		if want := float64(event.Frame-1) / 20; event.Position != want {
			t.Errorf("frame %d is at %g s, want %g", event.Frame, event.Position, want)
		}
	}
	if fmt.Sprint(crossings) != "[in out]" || events[0].Kind != "quality_changed" || events[0].Reason != "ok" {
		t.Errorf("want good quality, and then a person in and out; got\n%s", &p.stdout)
	}
	if summary := p.stderr.String(); !strings.Contains(summary, "40 frames") || !strings.Contains(summary, "in 2, out 2") {
		t.Errorf("the summary is %q", summary)
	}
	if rows := string(must(os.ReadFile(tracks))(t)); !strings.HasPrefix(rows, "1,1,") || !strings.Contains(rows, "\n40,") {
		t.Errorf("the tracks are\n%s", rows)
	}
	if stored := must(os.ReadDir(filepath.Join(s.dir, "state")))(t); len(stored) != 1 {
		t.Errorf("state_dir holds %v, want only the models", stored)
	}
}

func TestReplayNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	const row = "1,-1,10,10,20,50,0.9\n"
	config, rows := scratchFile(t, "cameras: [{name: dock}]"), scratchFile(t, row)
	for _, c := range []struct {
		flags string
		code  int
		want  string
	}{
		{"--camera dock", 2, "name a video file"},
		{"--camera dock rtsp://viewer:" + secret + "@127.0.0.1:1/dock", 2, "record it first"},
		{"--camera dock --detections ROWS", 2, "needs --size and --fps"},
		{"--camera dock --detections ROWS --size 640 --fps 5", 2, "such as 1920x1080"},
		{"--camera dock --detections ROWS --size 640x480 --fps 0", 2, "--fps is 0"},
		{"--camera dok --detections ROWS --size 640x480 --fps 5", 1, "dock"},
		{"--camera dock --detections ROWS --size 640x480 --fps 5 --mot ROWS", 1, "would overwrite"},
	} {
		args := []string{"replay", "--config", config}
		for _, flag := range strings.Fields(c.flags) {
			args = append(args, strings.ReplaceAll(flag, "ROWS", rows))
		}
		p := prepare(t, args...).start()
		if code, said := p.wait(), p.stderr.String(); code != c.code || !strings.Contains(said, c.want) || strings.Contains(said, secret) {
			t.Errorf("%s: exit code %d and %q, want %d and %q", c.flags, code, said, c.code, c.want)
		}
	}
	if got := string(must(os.ReadFile(rows))(t)); got != row {
		t.Errorf("the detections became %q", got)
	}
}
