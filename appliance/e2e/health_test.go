package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

// spoiltRoom makes a small clip of a real room, through an FFmpeg filter.
func spoiltRoom(t *testing.T, filter string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "room.mp4")
	output, err := exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-t", "8", "-i", testenv.Data(t, "video/one-by-one-person-detection.mp4"),
		"-vf", "fps=2,scale=384:216,"+filter, "-c:v", "libx264", "-pix_fmt", "yuv420p", "-g", "2", "-bf", "0", path).CombinedOutput()
	if err != nil {
		t.Fatalf("ffmpeg: %v: %s", err, output)
	}
	return path
}

func TestAMovedCameraIsBadUntilItsViewIsAccepted(t *testing.T) {
	t.Parallel()
	s, broker := newSite(t, seededModel(t)), testbroker.Start(t, testbroker.Options{})
	client, knocked := broker.Subscribe(), spoiltRoom(t, "scroll=hpos=0.15")
	dock, yard := startCamera(t, "rtsp", spoiltRoom(t, "null")), startCamera(t, "http", spoiltRoom(t, "drawbox=t=fill:c=black"))
	s.configure(`
mqtt: {url: "tcp://%s"}
camera_defaults: {username: viewer, password: '%s', fps: 2, max_result_age: 1m, picture_timeout: 30s}
cameras: [{name: dock, url: '%s'}, {name: yard, url: '%s', checks: {dark: warn}}]`, broker.Address, password, dock.url, yard.url)

	box := s.run()
	client.Await(stateTopic("dock"), has("quality", "good"))
	testbroker.Eventually(t, "the view to be saved", func() bool {
		saved, _ := os.ReadDir(filepath.Join(s.dir, "state", "views")) // it is made with the first view
		return slices.ContainsFunc(saved, func(file os.DirEntry) bool { return file.Name() == "dock.view" })
	})
	dock.kill()
	dock.args[1] = knocked
	dock.restart(t)
	expectBlind(t, client.Await(stateTopic("dock"), has("reason", "moved")), "moved")
	warned := client.Await(stateTopic("yard"), func(state testbroker.Message) bool {
		warnings, _ := state.Fields["warnings"].(map[string]any)
		return warnings["dark"] == true
	})
	if warned.Fields["quality"] != "good" || warned.Fields["counts"] == nil {
		t.Errorf("a warning stopped the counts: %s", warned.Payload)
	}

	box.stop()
	client.Await(stateTopic("dock"), has("reason", "stopped"))
	box = s.run()
	if first := client.Await(stateTopic("dock"), func(state testbroker.Message) bool {
		return state.Fields["reason"] == "moved" || state.Fields["quality"] == "good"
	}); first.Fields["reason"] != "moved" {
		t.Errorf("a restart made the moved view good: %s", first.Payload)
	}
	succeed(t, "command", "accept-view", "--config", s.config, "--camera", "dock")
	client.Await(stateTopic("dock"), has("quality", "good"))
	box.stop()
}
