package detect

import (
	"path/filepath"
	"testing"

	"gantry/internal/testenv"
)

// The clip shows three bottles side by side. Enlarged and coded anew, they must stay where they were.
func TestRealModelOn1080pVideo(t *testing.T) {
	options := optionsFor(t, testenv.Data(t, "models/yolov8s.pt"))
	options.MaxFrames, options.Thresholds.Confidence = 1, 0.5
	clip, large := testenv.Data(t, "video/bottle-detection.mp4"), filepath.Join(t.TempDir(), "large.mp4")
	ffmpeg(t, "-i", clip, "-frames:v", "1", "-vf", "scale=1920:1080:out_color_matrix=bt709", "-colorspace", "bt709", large)
	got := runOn(t.Context(), t, options, clip, large)
	if got.err != nil || len(got.lines) != 2 || summary(got.lines[0].Detections) != "3 bottle" || summary(got.lines[1].Detections) != "3 bottle" {
		t.Fatalf("%v\n%s%s", got.err, got.faults, got.out)
	}
	for _, small := range got.lines[0].Detections {
		nearest := float32(1920)
		for _, enlarged := range got.lines[1].Detections {
			var distance float32
			for i, edge := range small.Box {
				distance = max(distance, 3*edge-enlarged.Box[i], enlarged.Box[i]-3*edge)
			}
			nearest = min(nearest, distance)
		}
		if nearest > 10 {
			t.Errorf("the bottle at %v moved by %.0f pixels", small.Box, nearest)
		}
	}
}
