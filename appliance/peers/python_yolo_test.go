//go:build peers

package peers

import (
	"bytes"
	"encoding/json"
	"image"
	"image/draw"
	"image/jpeg"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gantry/appliance/internal/v2client"
	"gantry/internal/testenv"
	inference "gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

// The reference comes from the checkpoint on pictures padded less than the export's square, so weak boxes come and go.
const (
	yoloPictures              = 24
	sureScore, sameBox, agree = 0.5, 0.85, 0.97
)

func TestComparePythonAroundYOLO(t *testing.T) {
	whole, steps := unpackModels(t, "python_yolo.txt"), unpackModels(t, "python_yolo.txt")
	check(t, os.Symlink(testenv.Data(t, "models/yolov8s.onnx"), filepath.Join(whole, "yolov8s", "1", "model.onnx")))
	gantry := caller(t, startPythonGantry(t, whole))
	// This Triton has no ONNX backend, so Gantry runs the network between its two steps.
	triton := caller(t, start(t, "Triton", tritonCommand(t), steps, []string{
		"--model-control-mode=explicit", "--load-model=preprocess", "--load-model=postprocess",
	}))
	text, err := os.ReadFile(testenv.Data(t, "models/yolov8s-coco.json"))
	check(t, err)
	var reference map[string][][6]float32
	check(t, json.Unmarshal(text, &reference))

	var sure, matched int
	for _, name := range slices.Sorted(maps.Keys(reference))[:yoloPictures] {
		picture := inference.Tensors{"picture": readPicture(t, testenv.Data(t, "coco/images/"+name))}
		drawn := triton("preprocess", picture)
		expectSame(t, name, gantry("preprocess", picture), drawn)
		predicted := gantry("yolov8s", inference.Tensors{"images": drawn["images"]})
		predicted["geometry"] = drawn["geometry"]
		detected := gantry("detect", picture)
		expectSame(t, name, detected, triton("postprocess", predicted))

		var found [][6]float32
		for row := range slices.Chunk(tensor.Values[float32](detected["detections"]), 6) {
			found = append(found, [6]float32(row))
		}
		for _, pair := range [][2][][6]float32{{reference[name], found}, {found, reference[name]}} {
			for _, box := range pair[0] {
				if box[4] < sureScore {
					continue
				}
				if sure++; slices.ContainsFunc(pair[1], func(other [6]float32) bool { return other[5] == box[5] && overlap(box, other) > sameBox }) {
					matched++
				}
			}
		}
	}
	t.Logf("%d pictures; of %d boxes over %v on either side, %d are on the other too", yoloPictures, sure, sureScore, matched)
	if sure < yoloPictures || float64(matched) < agree*float64(sure) {
		t.Error("the boxes are not those of Ultralytics")
	}
}

func caller(t *testing.T, s *server) func(string, inference.Tensors) inference.Tensors {
	client, err := v2client.Dial(s.http, v2client.Options{})
	check(t, err)
	t.Cleanup(client.Close)
	return func(model string, inputs inference.Tensors) inference.Tensors {
		outputs, err := client.Infer(t.Context(), v2client.Model{Name: model}, &inference.Request{Inputs: inputs})
		check(t, err)
		return outputs
	}
}

func readPicture(t *testing.T, path string) *tensor.Tensor {
	data, err := os.ReadFile(path)
	check(t, err)
	decoded, err := jpeg.Decode(bytes.NewReader(data))
	check(t, err)
	picture := image.NewRGBA(decoded.Bounds())
	draw.Draw(picture, picture.Rect, decoded, image.Point{}, draw.Src)
	var rgb []byte
	for pixel := range slices.Chunk(picture.Pix, 4) {
		rgb = append(rgb, pixel[:3]...)
	}
	pixels, err := tensor.View(tensor.Wrap(rgb), tensor.Uint8, int64(picture.Rect.Dy()), int64(picture.Rect.Dx()), 3)
	check(t, err)
	return pixels
}

func expectSame(t *testing.T, picture string, gantry, triton inference.Tensors) {
	same := func(a, b *tensor.Tensor) bool {
		return slices.Equal(a.Shape, b.Shape) && bytes.Equal(a.Bytes(), b.Bytes())
	}
	if len(gantry) == 0 || !maps.EqualFunc(gantry, triton, same) {
		t.Errorf("%s: %v differ from Triton's", picture, slices.Collect(maps.Keys(gantry)))
	}
}

func overlap(a, b [6]float32) float32 {
	shared := max(min(a[2], b[2])-max(a[0], b[0]), 0) * max(min(a[3], b[3])-max(a[1], b[1]), 0)
	return shared / ((a[2]-a[0])*(a[3]-a[1]) + (b[2]-b[0])*(b[3]-b[1]) - shared)
}
