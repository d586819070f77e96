package e2e

import (
	"bytes"
	encoding "encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/png"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
	"gantry/pipeline/vision"
)

func TestTritonClientGetsTheBoxesThatDetectPrints(t *testing.T) {
	model := testenv.Data(t, "models/yolov8s.pt")
	coco := must(filepath.Glob(testenv.Data(t, "coco/images") + "/*.jpg"))(t)
	// The last is large, and stored on its side.
	pictures := []string{coco[0], coco[1], testenv.Data(t, "jpeg/orientation/Portrait_6.jpg")}
	python := testenv.Python(t)
	printed := slices.Collect(strings.Lines(succeed(t, append([]string{"detect", "--json", "--engine", engine, "--model", model}, pictures...)...)))

	s := newSite(t, model)
	s.configure("")
	box := s.run()
	client := exec.Command(python, append([]string{"testdata/triton_boxes.py", box.address("http"), box.address("grpc")}, pictures...)...)
	client.Stderr = t.Output()
	served := slices.Collect(bytes.Lines(must(client.Output())(t)))
	if len(printed) != len(pictures) || len(served) != 2*len(pictures) {
		t.Fatalf("%d lines from detect and %d from the client, for %d pictures", len(printed), len(served), len(pictures))
	}
	for i, line := range served {
		want, got := parsePicture(t, []byte(printed[i%len(pictures)])).Detections, parsePicture(t, line).Detections
		if len(want) == 0 || !slices.EqualFunc(got, want, sameDetection) {
			t.Errorf("%s over %s:\n got %v\nwant %v", pictures[i%len(pictures)], []string{"HTTP", "gRPC"}[i/len(pictures)], got, want)
		}
	}
	box.stop()
}

// sameDetection allows only for the rounding of a printed number.
func sameDetection(a, b vision.Detection) bool {
	return a.ClassID == b.ClassID && math.Abs(float64(a.Score-b.Score)) < 1e-3 &&
		slices.EqualFunc(a.Box[:], b.Box[:], func(x, y float32) bool { return math.Abs(float64(x-y)) < 0.1 })
}

// postImage sends image_raw as a binary tensor.
func (a appliance) postImage(file []byte) (int, string) {
	a.t.Helper()
	header := fmt.Sprintf(`{"inputs":[{"name":"image_raw","datatype":"BYTES","shape":[1],"parameters":{"binary_data_size":%d}}]}`, 4+len(file))
	body := append(encoding.LittleEndian.AppendUint32([]byte(header), uint32(len(file))), file...)
	request := must(http.NewRequest(http.MethodPost, "http://"+a.address("http")+"/v2/models/yolov8s_pipeline/infer", bytes.NewReader(body)))(a.t)
	request.Header.Set("Inference-Header-Content-Length", strconv.Itoa(len(header)))
	response, err := http.DefaultClient.Do(request)
	check(a.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(a.t))
}

// claimSize changes the size in a PNG's header, and nothing else.
func claimSize(file []byte, side uint32) []byte {
	const chunk, width, height, checksum = 12, 16, 20, 29
	file = slices.Clone(file)
	encoding.BigEndian.PutUint32(file[width:], side)
	encoding.BigEndian.PutUint32(file[height:], side)
	encoding.BigEndian.PutUint32(file[checksum:], crc32.ChecksumIEEE(file[chunk:checksum]))
	return file
}

func TestBadBodiesGetAnAnswerAndDisturbNoCamera(t *testing.T) {
	p := newPlant(t)
	box := p.run()
	good := p.awaitGood()

	stalled := must(net.Dial("tcp", box.address("http")))(t)
	defer stalled.Close()
	must(io.WriteString(stalled, "POST /v2/models/yolov8s_pipeline/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5000\r\n\r\n{"))(t)

	frame := filepath.Join(p.dir, "frame.jpg")
	check(t, exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-i", testCard(t), "-frames:v", "1", frame).Run())
	photo := must(os.ReadFile(frame))(t)
	var drawing bytes.Buffer
	check(t, png.Encode(&drawing, image.NewGray(image.Rect(0, 0, 64, 64))))
	for name, test := range map[string]struct {
		file  []byte
		cause string
	}{
		"empty":       {nil, "empty"},
		"text":        {[]byte("<html>Please log in</html>"), "JPEG or PNG"},
		"half a JPEG": {photo[:len(photo)/2], "cut off"},
		"half a PNG":  {drawing.Bytes()[:drawing.Len()/2], "cut off"},
		"a huge PNG":  {claimSize(drawing.Bytes(), 60000), "limit"},
	} {
		if status, reply := box.postImage(test.file); status != http.StatusBadRequest || !strings.Contains(reply, test.cause) {
			t.Errorf("%s: status %d and %s, want 400 and %q", name, status, reply, test.cause)
		}
	}
	if status, reply := box.postImage(photo); status != http.StatusOK {
		t.Errorf("a sound picture: status %d and %s", status, reply)
	}
	for name, since := range good {
		expectUndisturbed(t, p.client, name, since)
	}
	box.stop() // with the stalled request still open
}

func TestRealWeightsSeeBottlesThroughBothKindsOfCamera(t *testing.T) {
	video := testenv.Data(t, "video/bottle-detection.mp4")
	s := newSite(t, testenv.Data(t, "models/yolov8s.pt"))
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	s.configure(`
mqtt: {url: "tcp://%s"}
camera_defaults: {username: viewer, password: '%s', fps: 1, classes: [Bottle, truck], confidence: {bottle: 0.6}, max_result_age: 1m}
cameras: [{name: dock, url: '%s'}, {name: yard, url: '%s'}]`,
		broker.Address, password, startCamera(t, "rtsp", video).url, startCamera(t, "http", video).url)
	box := s.run()
	for _, name := range []string{"dock", "yard"} {
		client.Await(stateTopic(name), func(m testbroker.Message) bool {
			return strings.Contains(string(m.Payload), `"counts":{"bottle":3,"truck":0}`)
		})
		for _, message := range client.All(detectionsTopic(name)) {
			for _, d := range parsePicture(t, message.Payload).Detections {
				if d.Label != "bottle" || d.Score <= 0.6 || d.Box[0] < 0 || d.Box[2] > 640 || d.Box[3] > 360 {
					t.Errorf("camera %s: %+v", name, d)
				}
			}
		}
	}
	box.stop()
}
