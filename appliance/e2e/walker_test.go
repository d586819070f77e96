package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"gantry/internal/testenv"
)

// walkerRules are camera keys, for a YAML flow map, that suit the walker. The long times keep a busy test machine
// from making the camera blind, and a picture this plain is not fit for the picture checks.
const walkerRules = `fps: 20, classes: [person, bicycle], max_result_age: 1m, picture_timeout: 30s,
  checks: {frozen: "off", covered: "off", dark: "off", blurred: "off", moved: "off"},
  lines: [{name: gate, from: [0.5, 1], to: [0.5, 0]}],
  zones: [{name: bay, classes: [person], polygon: [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]}]`

func eventsTopic(camera string) string { return "gantry/line3/cameras/" + camera + "/events" }

// walker makes an H.264 clip, 320x192 at 20 fps, of a bright spot that goes right and comes back in the given seconds.
// The seeded model sees a person at its left edge and a bicycle at its right, so each crosses the gate of walkerRules
// once in and once out in that time, and the person enters and leaves the bay.
func walker(t *testing.T, seconds float64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "walker.mp4")
	spot := fmt.Sprintf("nullsrc=size=320x192:rate=20:duration=%g,format=gray,"+
		"geq=lum='20+220*exp(-pow((X-260+200*abs(2*T/%[1]g-1))/40,2)-pow((Y-112)/40,2))'", seconds)
	output, err := exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-f", "lavfi", "-i", spot,
		"-c:v", "libx264", "-pix_fmt", "yuv420p", "-g", "5", "-bf", "0", path).CombinedOutput()
	if err != nil {
		t.Fatalf("ffmpeg: %v: %s", err, output)
	}
	return path
}

// walkerCamera starts an RTSP camera that plays the walker, and returns its entry for the config's cameras.
// Use it with newSite(t, seededModel(t)). The extra keys, if any, start with a comma.
func walkerCamera(t *testing.T, name string, seconds float64, extra string) (*camera, string) {
	t.Helper()
	c := startCamera(t, "rtsp", walker(t, seconds))
	return c, fmt.Sprintf("{name: %s, url: '%s', username: viewer, password: '%s', %s%s}", name, c.url, password, walkerRules, extra)
}
