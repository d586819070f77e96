package builtin

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
)

const detrNetwork = `{"width":1333,"height":800,"stride":0,"fit":"resize","suppress":false}`

// The expected values are what Ultralytics' LetterBox and the transformers library's DETR processor give.
func TestPlaceAgreesWithPython(t *testing.T) {
	yolo := Network{Width: 640, Height: 640, Stride: 32, Fit: FitLetterbox}
	detr := Network{Width: 1333, Height: 800, Fit: FitResize}
	for _, c := range []struct {
		source, detr [2]int
		yolo         [6]int // input size, corner, size
	}{
		{[2]int{1920, 1080}, [2]int{1333, 750}, [6]int{640, 384, 0, 12, 640, 360}},
		{[2]int{480, 640}, [2]int{800, 1066}, [6]int{480, 640, 0, 0, 480, 640}},
		{[2]int{640, 427}, [2]int{1199, 800}, [6]int{640, 448, 0, 10, 640, 427}},
		{[2]int{333, 500}, [2]int{800, 1201}, [6]int{448, 640, 11, 0, 426, 640}},
		{[2]int{1334, 750}, [2]int{1333, 749}, [6]int{640, 384, 0, 12, 640, 360}},
		{[2]int{640, 239}, [2]int{1333, 498}, [6]int{640, 256, 0, 8, 640, 239}},
		{[2]int{1280, 5}, [2]int{1280, 5}, [6]int{640, 32, 0, 15, 640, 2}},
		{[2]int{1280, 7}, [2]int{1280, 7}, [6]int{640, 32, 0, 14, 640, 4}},
		{[2]int{1280, 725}, [2]int{1333, 755}, [6]int{640, 384, 0, 11, 640, 362}},
		{[2]int{1, 1}, [2]int{800, 800}, [6]int{640, 640, 0, 0, 640, 640}},
		{[2]int{5000, 1}, [2]int{1333, 1}, [6]int{640, 32, 0, 15, 640, 1}}, // transformers gives a height of 0
	} {
		g := yolo.place(c.source[0], c.source[1])
		if got := [6]int{g.InputWidth, g.InputHeight, g.Left, g.Top, g.Width, g.Height}; got != c.yolo {
			t.Errorf("letterbox %v: got %v, want %v", c.source, got, c.yolo)
		}
		if g = detr.place(c.source[0], c.source[1]); [2]int{g.InputWidth, g.InputHeight} != c.detr {
			t.Errorf("resize %v: got %+v, want %v", c.source, g, c.detr)
		}
	}
	yolo.Stride = 0
	if g := yolo.place(1920, 1080); g.InputHeight != 640 || g.Top != 140 {
		t.Errorf("fixed size: got %+v", g)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The references are noise.png resized by OpenCV's INTER_LINEAR and by Pillow's BILINEAR.
func TestPixelsAgreeWithOpenCVAndPillow(t *testing.T) {
	for _, c := range []struct {
		reference, network string
		height, top        int
	}{
		{"opencv-16x10", `{"width":16,"height":16,"stride":0}`, 16, 3},
		{"opencv-48x30", `{"width":48,"height":48,"stride":16}`, 32, 1},
		{"pillow-16x10", `{"width":99,"height":10,"fit":"resize"}`, 10, 0},
		{"pillow-48x30", `{"width":99,"height":30,"fit":"resize"}`, 30, 0},
	} {
		want, err := png.Decode(bytes.NewReader(readFile(t, "testdata/noise-"+c.reference+".png")))
		if err != nil {
			t.Fatal(err)
		}
		file := infer.Tensors{imageInput: tensor.FromElements(readFile(t, "testdata/noise.png"))}
		picture := run(t, load(t, c.network, "step", "decode"), &infer.Request{Inputs: file})
		images := run(t, load(t, c.network, "step", "letterbox"), &infer.Request{Inputs: picture})[imagesOutput]
		width := want.Bounds().Dx()
		if !slices.Equal(images.Shape, []int64{1, 3, int64(c.height), int64(width)}) {
			t.Fatalf("%s: shape is %v", c.reference, images.Shape)
		}
		for i, got := range tensor.Values[float32](images) {
			at, level := image.Pt(i%width, i/width%c.height-c.top), uint32(steps.PadValue)
			if at.In(want.Bounds()) {
				r, g, b, _ := want.At(at.X, at.Y).RGBA()
				level = []uint32{r, g, b}[i/width/c.height] >> 8
			}
			if math.Abs(float64(got)*255-float64(level)) > 1.01 {
				t.Fatalf("%s: value %d, at %v, is %.2f, want %d", c.reference, i, at, got*255, level)
			}
		}
	}
}

// planar420 is the inputs for a noisy 4:2:0 picture of even size. edit may change the layout first.
func planar420(t testing.TB, width, height int32, edit func(layout []int32) []int32) *infer.Request {
	t.Helper()
	luma := width * height
	pixels := make([]byte, luma*3/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels) // never fails
	layout := []int32{width, height, width, height, 1, 1, 0, width, 1, 1, 1, luma, width / 2, 1, 2, 2, luma * 5 / 4, width / 2, 1, 2, 2}
	if edit != nil {
		layout = edit(layout)
	}
	return &infer.Request{Inputs: infer.Tensors{
		steps.Pixels: tensorOf(t, tensor.Uint8, pixels), steps.Layout: tensorOf(t, tensor.Int32, layout),
	}}
}

func TestLetterboxPadsBesideATurnedPicture(t *testing.T) {
	turn := func(l []int32) []int32 { l[2], l[3], l[4] = 36, 64, 6; return l }
	outputs := run(t, load(t, `{"width":32,"height":32}`, "step", "letterbox"), planar420(t, 64, 36, turn))
	if got := tensor.Values[int32](outputs[steps.GeometryName]); !slices.Equal(got, []int32{36, 64, 32, 32, 7, 0, 18, 32}) {
		t.Errorf("geometry is %v", got)
	}
	for i, value := range tensor.Values[float32](outputs[imagesOutput]) {
		if x := i % 32; (value == steps.PadValue/255.0) != (x < 7 || x >= 25) {
			t.Fatalf("value %d, in column %d, is %v", i, x, value)
		}
	}
}

func TestLetterboxRefusesBadLayouts(t *testing.T) {
	step := load(t, "{}", "step", "letterbox")
	refuses(t, step, planar420(t, 8, 8, func(l []int32) []int32 { return l[:20] }), "has 20 values, needs 21")
	for want, c := range map[string][2]int32{
		"0x8 pixels is empty": {0, 0}, "over the limit": {1, 70000}, "source size": {2, -4}, "orientation is 9": {4, 9},
		"larger than their source": {3, 7}, "colour model is 5": {5, 5}, "plane 0: offset": {6, -1}, "plane 1: subsampling": {14, 0},
		"plane 2: its last sample is byte 96, but pixels holds 96": {16, 81},
	} {
		refuses(t, step, planar420(t, 8, 8, func(l []int32) []int32 { l[c[0]] = c[1]; return l }), want)
	}
}

func TestAnyLayoutIsRefusedOrDrawnInRange(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	values := []int32{math.MinInt32, -1, 0, 1, 2, 3, 4, 5, 7, 8, 9, 64, 95, 65500, math.MaxInt32}
	for _, network := range []string{`{"width":16,"height":16,"stride":8}`, `{"width":20,"height":6,"fit":"resize"}`} {
		step, drawn := load(t, network, "step", "letterbox"), 0
		for range 1500 {
			request := planar420(t, 8, 8, func(l []int32) []int32 {
				for range 1 + random.IntN(2) {
					l[random.IntN(len(l))] = values[random.IntN(len(values))]
				}
				return l
			})
			result := step.Execute([]*infer.Request{request})[0]
			if result.Err != nil {
				refuses(t, step, request, "input layout")
				continue
			}
			drawn++
			if v := tensor.Values[float32](result.Outputs[imagesOutput]); !(slices.Min(v) >= 0 && slices.Max(v) <= 1) {
				t.Fatalf("layout %v gave values outside 0 to 1", tensor.Values[int32](request.Inputs[steps.Layout]))
			}
			result.Outputs.Release()
		}
		if drawn < 100 {
			t.Errorf("only %d layouts were accepted", drawn)
		}
	}
}

func BenchmarkLetterbox(b *testing.B) {
	for _, size := range [][2]int32{{768, 432}, {1280, 720}, {1920, 1080}} {
		b.Run(fmt.Sprintf("letterbox/%dp", size[1]), func(b *testing.B) {
			benchmarkStep(b, load(b, "{}", "step", "letterbox"), planar420(b, size[0], size[1], nil))
		})
	}
	b.Run("resize/1080p", func(b *testing.B) {
		benchmarkStep(b, load(b, detrNetwork, "step", "letterbox"), planar420(b, 1920, 1080, nil))
	})
}
