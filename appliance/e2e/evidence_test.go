package e2e

import (
	"bytes"
	"encoding/json"
	"image/jpeg"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

func fetchEvidence(t *testing.T, address, contentType string) []byte {
	t.Helper()
	response, err := http.Get(address)
	check(t, err)
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))(t)
	if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") != contentType {
		t.Fatalf("%s: %s, %v: %.200s", address, response.Status, response.Header, body)
	}
	return body
}

func TestAnEventLeadsToItsEvidence(t *testing.T) {
	t.Parallel()
	s, broker, port := newSite(t, seededModel(t)), testbroker.Start(t, testbroker.Options{}), testbroker.FreeAddress(t)
	client := broker.Subscribe()
	_, entry := walkerCamera(t, "'Tor Süd 100%'", 4, ", evidence: {events: [line_crossed], clip: true, before: 1s, after: 1m}")
	s.configure("server: {http: %s, grpc: off, metrics: off}\nevidence: {url: 'http://%[1]s'}\nmqtt: {url: 'tcp://%s'}\ncameras: [%s]",
		port, broker.Address, entry)
	box := s.run()
	event := client.Await(eventsTopic("Tor Süd 100%"), has("kind", "line_crossed"))
	var payload struct {
		Box      [4]float64
		Evidence struct{ Snapshot, Annotated, Clip string }
	}
	check(t, json.Unmarshal(event.Payload, &payload))
	address := payload.Evidence

	plain := fetchEvidence(t, address.Snapshot, "image/jpeg")
	picture := must(jpeg.Decode(bytes.NewReader(plain)))(t)
	var brightest uint32
	for x := int(payload.Box[0]); x < int(payload.Box[2]); x++ {
		grey, _, _, _ := picture.At(x, 112).RGBA()
		brightest = max(brightest, grey>>8)
	}
	if picture.Bounds().Dx() != 320 || brightest < 128 {
		t.Errorf("a snapshot of %v in which the walker is not in the event's box: %s", picture.Bounds(), event.Payload)
	}
	annotated := must(jpeg.Decode(bytes.NewReader(fetchEvidence(t, address.Annotated, "image/jpeg"))))(t)
	if red, _, blue, _ := annotated.At(160, 45).RGBA(); red < blue+0x3000 {
		t.Errorf("the gate is not drawn: %v", annotated.At(160, 45))
	}

	// The stop finishes the clip, and all is served again after it.
	box.stop()
	box = s.run()
	if !bytes.Equal(fetchEvidence(t, address.Snapshot, "image/jpeg"), plain) {
		t.Error("the snapshot has changed")
	}
	fetchEvidence(t, address.Clip, "video/mp4")
	output, err := exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-v", "error", "-xerror", "-i", address.Clip, "-f", "framecrc", "-").CombinedOutput()
	if pictures := strings.Count(string(output), "\n0,"); err != nil || pictures < 5 {
		t.Errorf("FFmpeg found %d pictures in the clip: %v\n%s", pictures, err, output)
	}
	box.stop()
}
