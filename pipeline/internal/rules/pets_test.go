package rules_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/count"
	"gantry/pipeline/vision"
)

// readMOT returns the boxes of each frame.
func readMOT(t *testing.T, name string) (frames []boxes) {
	text, err := os.ReadFile(testenv.Data(t, name))
	if err != nil {
		t.Fatal(err)
	}
	for row := range strings.FieldsSeq(string(text)) {
		var v [7]float32
		for i, field := range strings.Split(row, ",")[:len(v)] {
			number, err := strconv.ParseFloat(field, 32)
			if err != nil {
				t.Fatal(err)
			}
			v[i] = float32(number)
		}
		for len(frames) < int(v[0]) {
			frames = append(frames, nil)
		}
		frame := &frames[int(v[0])-1]
		*frame = append(*frame, vision.Detection{Label: "person", Score: v[6], Box: [4]float32{v[2], v[3], v[2] + v[4], v[3] + v[5]}})
	}
	return frames
}

func TestCrossingsOnPETS09(t *testing.T) {
	// Rightwards and leftwards, from MOTChallenge's labelled tracks: 182 in all.
	truth := map[float64][2]int{0.3: {8, 11}, 0.4: {14, 18}, 0.5: {14, 18}, 0.6: {12, 17}, 0.7: {15, 19}, 0.8: {16, 20}}
	var config count.Config
	for x := range truth {
		config.Lines = append(config.Lines, count.Line{Name: fmt.Sprint(x), From: count.Point{X: x, Y: 1}, To: count.Point{X: x}})
	}
	frames := readMOT(t, "mot/PETS09-S2L1/yolov8s.txt")
	for _, c := range []struct{ first, every, allowed int }{{0, 1, 9}, {0, 2, 18}, {1, 2, 18}} {
		s := newStage(t, 7/float64(c.every), config)
		s.width, s.height = 768, 576
		for i := c.first; i < len(frames); i += c.every {
			s.frame(frames[i]...)
		}
		s.replay.Close()
		got, wrong := map[string]int{}, 0
		for _, event := range s.events {
			got[event.Line+event.Direction]++
		}
		for x, want := range truth {
			for i, direction := range []string{count.In, count.Out} {
				off := got[fmt.Sprint(x)+direction] - want[i]
				wrong += max(off, -off)
			}
		}
		if t.Logf("%+v: %d errors in %v", c, wrong, got); wrong > c.allowed {
			t.Fail()
		}
	}
}
