package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

// cropsPage runs the four steps of docs/example-crops.md in a copy of the example's folder.
type cropsPage struct {
	t            *testing.T
	dir, address string
	steps        []string
}

func openCropsPage(t *testing.T) *cropsPage {
	testenv.Program(t, "curl")
	page := &cropsPage{t: t, dir: t.TempDir()}
	text := must(os.ReadFile(filepath.Join(testenv.Root(), "docs", "example-crops.md")))(t)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
		page.steps = append(page.steps, string(block[1]))
	}
	if len(page.steps) != 4 {
		t.Fatalf("the page has %d blocks of commands", len(page.steps))
	}
	check(t, os.CopyFS(page.dir, os.DirFS(filepath.Join(testenv.Root(), "examples", "crops"))))
	return page
}

func (p *cropsPage) run(step int) []byte {
	p.t.Helper()
	var faults bytes.Buffer
	shell := exec.Command("bash", "-eo", "pipefail", "-c", `gantry() { "$0" "$@"; }; `+strings.ReplaceAll(p.steps[step-1], "127.0.0.1:8000", p.address),
		must(filepath.Abs(binary))(p.t))
	shell.Dir, shell.Stderr, shell.Env = p.dir, &faults, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	output, err := shell.Output()
	if err != nil {
		p.t.Fatalf("step %d: %v\n%s%s", step, err, output, &faults)
	}
	return output
}

func (p *cropsPage) serve() {
	server := prepare(p.t, append(strings.Fields(p.steps[2])[1:], "--engine", engine, "--http-port", "0", "--allow-grpc=false", "--allow-metrics=false")...)
	server.command.Path, server.command.Dir = must(filepath.Abs(binary))(p.t), p.dir
	server.start().await(&server.stderr, "server=http address=")
	p.address = regexp.MustCompile(`server=http address=(\S+)`).FindStringSubmatch(server.stderr.String())[1]
}

// send returns the values of each output.
func (p *cropsPage) send(picture []byte) map[string][]any {
	p.t.Helper()
	check(p.t, os.WriteFile(filepath.Join(p.dir, "photo.jpg"), picture, 0o600))
	var reply struct {
		Outputs []struct {
			Name string
			Data []any
		}
	}
	check(p.t, json.Unmarshal(p.run(4), &reply))
	outputs := map[string][]any{}
	for _, output := range reply.Outputs {
		outputs[output.Name] = output.Data
	}
	for _, name := range []string{"class_ids", "crop_labels", "crop_confidences", "crop_class_ids"} {
		if values, given := outputs[name]; !given || len(values) != len(outputs["scores"]) || 4*len(values) != len(outputs["boxes"]) {
			p.t.Fatalf("%s does not have a row for each box: %v", name, outputs)
		}
	}
	return outputs
}

// bars has a band of each colour, one above the other, with upright edges that the seeded detector finds.
func bars(t *testing.T, bands ...color.RGBA) []byte {
	picture := image.NewRGBA(image.Rect(0, 0, 320, 320))
	draw.Draw(picture, picture.Rect, image.Black, image.Point{}, draw.Src)
	for i, band := range bands {
		for left := 40; left < 320; left += 80 {
			draw.Draw(picture, image.Rect(left, i*320/len(bands), left+40, (i+1)*320/len(bands)), image.NewUniform(band), image.Point{}, draw.Src)
		}
	}
	var file bytes.Buffer
	check(t, png.Encode(&file, picture))
	return file.Bytes()
}

func TestCropsExampleWithSeededModels(t *testing.T) {
	page := openCropsPage(t)
	check(t, testmodel.Write(filepath.Join(page.dir, "yolov8s"), testmodel.Options{Size: 320})) // a file goes before the hub
	check(t, os.Mkdir(filepath.Join(page.dir, "resnet-50"), 0o700))
	check(t, os.WriteFile(filepath.Join(page.dir, "resnet-50", "model.onnx"), testmodel.Classifier(32), 0o600))
	check(t, os.WriteFile(filepath.Join(page.dir, "resnet-50", "config.json"), []byte(`{"id2label":{"0":"red","1":"green","2":"blue"}}`), 0o600))
	page.run(2)
	page.serve()

	outputs := page.send(bars(t, color.RGBA{255, 100, 100, 255}, color.RGBA{100, 255, 100, 255}))
	var seen []string
	for i, label := range outputs["crop_labels"] {
		top, bottom := outputs["boxes"][4*i+1].(float64), outputs["boxes"][4*i+3].(float64)
		got := fmt.Sprint(label, " ", outputs["crop_class_ids"][i])
		if bottom < 170 && got != "red 0" || top > 150 && got != "green 1" {
			t.Errorf("the box from %g down to %g is %s", top, bottom, got)
		}
		seen = append(seen, got)
	}
	if !slices.Contains(seen, "red 0") || !slices.Contains(seen, "green 1") {
		t.Errorf("the crops are %q, of %v", seen, outputs["boxes"])
	}
	if outputs := page.send(bars(t)); len(outputs["scores"]) != 0 {
		t.Errorf("a black picture gave %v", outputs)
	}
}
