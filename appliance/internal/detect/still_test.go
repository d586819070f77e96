package detect

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestStillPictureURL(t *testing.T) {
	options := tinyOptions(t)
	render(t, "a.jpg", card, "-frames:v 1")
	must(t, os.WriteFile("error.html", []byte("<h1>No signal</h1>"), 0o600))
	camera := httptest.NewTLSServer(http.FileServer(http.Dir(".")))
	defer camera.Close()
	options.MaxFrames, options.Trust.SkipVerify = 2, true

	got := runOn(t.Context(), t, options, camera.URL+"/a.jpg", camera.URL+"/error.html")
	if len(got.lines) != 2 || len(got.lines[1].Detections) == 0 || got.err == nil || !strings.Contains(got.faults, `"No signal"`) {
		t.Errorf("%v\n%s%s", got.err, got.faults, got.out)
	}
}
