package e2e

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/testbrowser"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

// turnedCard is a JPEG stored 320 by 180, whose EXIF says to stand it upright.
func turnedCard(t *testing.T) []byte {
	t.Helper()
	file := must(exec.Command(testenv.Program(t, "ffmpeg"), "-nostdin", "-f", "lavfi", "-i", "testsrc2=size=320x180", "-frames:v", "1", "-f", "mjpeg", "-").Output())(t)
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	return slices.Concat(file[:2], []byte(exif), file[2:])
}

// expectCurlAgrees runs the page's command in a shell, and compares its boxes with the page's table.
func expectCurlAgrees(t *testing.T, page *testbrowser.Page, dir, token string) picture {
	t.Helper()
	testenv.Program(t, "curl")
	command := exec.Command("sh", "-c", testbrowser.Eval[string](page, `document.querySelector("#curl").textContent`))
	command.Dir, command.Env = dir, append(os.Environ(), "TOKEN="+token, "no_proxy=*")
	answer := parsePicture(t, must(command.Output())(t))
	var want []string
	for _, d := range answer.Detections {
		round := func(i int) float64 { return math.Round(float64(d.Box[i])) }
		want = append(want, fmt.Sprintf("%s %.2f %v %v %v %v", d.Label, d.Score, round(0), round(1), round(2), round(3)))
	}
	got := testbrowser.Eval[[]string](page, `[...document.querySelectorAll("#boxes tbody tr")].map((row) => [...row.cells].map((cell) => cell.textContent).join(" "))`)
	if answer.Width == 0 || !slices.Equal(got, want) {
		t.Errorf("the page shows %q, and %s gives %q", got, command.Args[2], want)
	}
	return answer
}

func TestConsoleShowsModelsAndTheBoxesInAPicture(t *testing.T) {
	t.Parallel()
	settings, viewer, _ := withTokens(t)
	s := newSite(t, seededModel(t))
	broken := filepath.Join(s.dir, "state", "models", "<b>broken")
	check(t, os.MkdirAll(filepath.Join(broken, "1"), 0o755))
	check(t, os.WriteFile(filepath.Join(broken, "config.pbtxt"), []byte("max_batch_size: many"), 0o644))
	s.addModel("colour", s.write("colour.onnx", testmodel.Classifier(32)), "--labels", s.write("labels.txt", []byte("red\ngreen\nblue\n")))
	s.addModel("yolov8s", seededModel(t), "--canary")
	s.configure("%s", settings)
	page := s.run().visit("#/models")
	logIn(page, viewer)

	page.AwaitText(`[data-model="yolov8s"]`, map[string]string{"cpu": "CPU", "cuda": "CUDA", "tensorrt": "TensorRT"}[engine]+" · fp")
	order := testbrowser.Eval[[]string](page, `[...document.querySelectorAll("#models tbody")].map((group) => [...group.querySelectorAll("[data-model]")].map((row) => row.dataset.model).join(" "))`)
	want := []string{
		"<b>broken", "colour_pipeline colour_decode colour_preprocess colour colour_classify", "yolov8s_pipeline yolov8s_decode yolov8s_letterbox yolov8s yolov8s_nms",
		"yolov8s",
	}
	if !slices.Equal(order, want) {
		t.Errorf("the groups are %q", order)
	}
	page.AwaitText(".models-reason", "many")
	page.AwaitText("#models tbody:last-child", "held back")
	page.Screenshot("models-empty")
	s.canary("start", "yolov8s", "--share", "0.001")

	dir, card := t.TempDir(), turnedCard(t)
	upload := func(name string, content []byte) {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
		page.Upload("#try input[type=file]", filepath.Join(dir, name))
	}
	const name = `-it's $(echo "a") <i>;1.jpg`
	upload(name, card)
	page.AwaitText(`#answer[data-state="done"]`, name+" · 180 × 320")
	first := expectCurlAgrees(t, page, dir, viewer)
	if len(first.Detections) == 0 {
		t.Fatal("nothing was found")
	}
	// The card's red bar is stored on the left, and so belongs at the top. A box is white, which no bar is.
	box := first.Detections[0].Box
	page.Await(fmt.Sprintf(`(() => {
		const canvas = document.querySelector("#answer canvas"), scale = canvas.width / 180;
		const share = (x1, y1, x2, y2, like) => {
			const {data} = canvas.getContext("2d").getImageData(x1 * scale, y1 * scale, (x2 - x1) * scale, (y2 - y1) * scale);
			return data.filter((_, i) => i %% 4 == 0 && like(data[i], data[i + 1], data[i + 2])).length * 4 / data.length;
		};
		const red = (r, g, b) => r > 200 && g < 60 && b < 60, white = (...rgb) => Math.min(...rgb) > 170;
		const [x1, y1, x2, y2] = [%g, %g, %g, %g];
		return canvas.height > canvas.width && share(0, 0, 180, 50, red) > 0.2 && share(x1, y2 - 2, x2, y2 + 2, white) > 0.1;
	})()`, box[0], box[1], box[2], box[3]))
	page.Screenshot("models-boxes")

	page.TabTo("input[name=confidence]", "")
	page.Press(strings.Repeat(testbrowser.Right, 14))
	page.AwaitText("#curl", "confidence=0.95")
	page.AwaitText(`#answer[data-state="done"]`, "")
	if strict := expectCurlAgrees(t, page, dir, viewer); len(strict.Detections) >= len(first.Detections) {
		t.Errorf("%d boxes are left of %d", len(strict.Detections), len(first.Detections))
	}
	page.TabTo("button", "Copy")
	page.Await(`Number(document.querySelector('[data-model="yolov8s"] td:nth-of-type(4)').textContent) >= 4`)

	page.ExpectStatus(400)
	upload("notes.jpg", []byte("no picture"))
	page.AwaitText("#answer .bad", "notes.jpg: it is not a JPEG or PNG")
	upload("cut.jpg", card[:60])
	page.AwaitText("#answer .bad", "cut.jpg: ")
	if page.Count("#boxes")+page.Count("#answer canvas") > 0 || strings.Contains(page.Text("#answer"), "curl") {
		t.Errorf("a damaged file gives %q", page.Text("#answer"))
	}
	page.Screenshot("models-failed")

	hand := func(event, file string) {
		testbrowser.Eval[bool](page, `(() => { const data = new DataTransfer(); data.items.add(`+file+`); return document.body.dispatchEvent(`+event+`); })()`)
	}
	const drop, paste = `new DragEvent("drop", {dataTransfer: data, bubbles: true})`, `new ClipboardEvent("paste", {clipboardData: data, bubbles: true})`
	hand(drop, `new File([new Uint8Array([255, 216]), new Uint8Array(64 << 20)], "huge.jpg")`)
	page.AwaitText("#answer .bad", "huge.jpg: it is too large")
	hand(paste, `new File([new Uint8Array(`+strings.ReplaceAll(fmt.Sprintf("%d", card), " ", ",")+`)], "pasted.jpg")`)
	page.AwaitText(`#answer[data-state="done"]`, "pasted.jpg · 180 × 320")

	page.TabTo("select[name=model]", "")
	page.Await(`document.querySelectorAll("select[name=model] option").length == 3`)
	page.Press(testbrowser.Down + testbrowser.Down)
	page.AwaitText(`#answer[data-state="done"]`, ", with confidence ")

	page.AwaitText("#models tbody:last-child", "canary")
	page.Screenshot("models-canary")
	if got := testbrowser.Eval[string](page, `[...document.querySelectorAll("select[name=model] option")].map((o) => o.value).join(" ")`); got != "yolov8s yolov8s:2 colour" ||
		page.Count("#models tbody:last-child .badge") != 5 || page.Count("#models .badge.warn") != 5 {
		t.Errorf("beside a canary the models to try are %q, and the table is %s", got, page.Text("#models"))
	}
}
