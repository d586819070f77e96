package builtin

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// recipe is a step.json that leaves levels from 0 to 1. Later keys override earlier ones.
func recipe(keys string) string {
	return `{"format":2,"width":9,"height":9,"filter":"bilinear","mean":[0,0,0],"std":[1,1,1],"order":"NCHW","outputs":3,"scores":"logits",` + keys + "}"
}

func inRegion(request *infer.Request, region any) *infer.Request {
	return &infer.Request{Inputs: request.Inputs, Parameters: map[string]any{steps.Region: region}}
}

// The references are noise.png after torchvision's Resize and CenterCrop of a Pillow image.
func TestPreprocessAgreesWithTorchvision(t *testing.T) {
	for _, c := range []struct{ reference, keys, region string }{
		{"bilinear", `"shorter_side":12`, "0,0,1,1"},
		{"bicubic", `"shorter_side":14,"filter":"bicubic"`, "0,0,1,1"},
		{"stretched", `"resize_width":50,"resize_height":10,"width":12,"filter":"bicubic"`, "0,0,1,1"},
		{"region", `"shorter_side":10`, "0.6, 0.1, 0.9, 1"},
	} {
		want, err := png.Decode(bytes.NewReader(readFile(t, "testdata/noise-torchvision-"+c.reference+".png")))
		if err != nil {
			t.Fatal(err)
		}
		width, height := want.Bounds().Dx(), want.Bounds().Dy()
		file := infer.Tensors{imageInput: tensor.FromElements(readFile(t, "testdata/noise.png"))}
		request := inRegion(&infer.Request{Inputs: run(t, load(t, recipe(c.keys), "step", "decode"), &infer.Request{Inputs: file})}, c.region)
		mean, std := []float64{0.1, 0.2, 0.3}, []float64{0.5, 0.25, 0.125}
		c.keys += `,"mean":[0.1,0.2,0.3],"std":[0.5,0.25,0.125]`
		planar := run(t, load(t, recipe(c.keys), "step", "preprocess"), request)[imagesOutput]
		packed := run(t, load(t, recipe(c.keys+`,"order":"NHWC"`), "step", "preprocess"), request)[imagesOutput]
		if w, h := int64(width), int64(height); !slices.Equal(planar.Shape, []int64{1, 3, h, w}) || !slices.Equal(packed.Shape, []int64{1, h, w, 3}) {
			t.Fatalf("%s: shapes are %v and %v", c.reference, planar.Shape, packed.Shape)
		}
		for i, got := range tensor.Values[float32](planar) {
			pixel, channel := i%(width*height), i/(width*height)
			r, g, b, _ := want.At(pixel%width, pixel/width).RGBA()
			value := (float64([]uint32{r, g, b}[channel]>>8)/255 - mean[channel]) / std[channel]
			if other := tensor.Values[float32](packed)[3*pixel+channel]; math.Abs(float64(got)-value) > 1e-5 || other != got {
				t.Fatalf("%s: value %d is %g in NCHW and %g in NHWC, want %g", c.reference, i, got, other, value)
			}
		}
	}
}

func TestPartOfAnyLayoutHasTheWholePicturesPixels(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pixels := make([]byte, 3*70*70)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels) // never fails
	// levels reads a rectangle of the upright picture at its own size.
	levels := func(picture *vision.Picture, r image.Rectangle) (rows [3][]int32) {
		same := func(size int) filter { return newFilter(triangle(), stretch{size, size, 0, size}, pillowWeight) }
		resize(picture, r.Min, same(r.Dx()), same(r.Dy()), func(_, channel int, row []int32) { rows[channel] = append(rows[channel], row...) })
		return rows
	}
	for range 150 {
		layout := vision.Layout{Width: 1 + random.IntN(70), Height: 1 + random.IntN(70), Orientation: 1 + random.IntN(8), Color: vision.Color(random.IntN(5))}
		subX, subY := 1+random.IntN(4), 1+random.IntN(2)
		layout.Planes = [3]vision.Plane{
			{Pitch: 70, Step: 1, SubX: 1, SubY: 1},
			{Offset: 4900, Pitch: 140, Step: 2, SubX: subX, SubY: subY}, {Offset: 4901, Pitch: 140, Step: 2, SubX: subX, SubY: subY},
		}
		picture := &vision.Picture{Layout: layout, Pixels: tensorOf(t, tensor.Uint8, pixels)}
		width, height := picture.Upright()
		left, top := random.IntN(width), random.IntN(height)
		r := image.Rect(left, top, left+1+random.IntN(width-left), top+1+random.IntN(height-top))
		whole := levels(picture, image.Rect(0, 0, width, height))
		for channel, part := range levels(picture, r) {
			for i, got := range part {
				if want := whole[channel][(top+i/r.Dx())*width+left+i%r.Dx()]; got != want {
					t.Fatalf("%v of %+v: value %d of channel %d is %d, want %d", r, layout, i, channel, got, want)
				}
			}
		}
	}
}

// Resized whole, these would be billions of pixels.
func TestThinPicturesAndRegionsAreLittleWork(t *testing.T) {
	step := load(t, recipe(`"shorter_side":8192,"filter":"bicubic"`), "step", "preprocess")
	for _, request := range []*infer.Request{
		planar420(t, 65500, 2, nil), planar420(t, 2, 65500, nil),
		inRegion(planar420(t, 640, 480, nil), "0,0.5,1,0.5000001"), inRegion(planar420(t, 640, 480, nil), "0.9999999,0.9999999,1,1"),
	} {
		if v := tensor.Values[float32](run(t, step, request)[imagesOutput]); len(v) != 3*9*9 || slices.Min(v) < 0 || slices.Max(v) > 1 {
			t.Errorf("got %v", v)
		}
	}
}

func TestPreprocessRefusesBadRegions(t *testing.T) {
	step := load(t, recipe(`"shorter_side":9`), "step", "preprocess")
	for _, region := range []any{"", "0,0,1", "0,0,1,1,1", "0,0,640,480", "0.5,0,0.5,1", "0,1,1,0", "-0.1,0,1,1", "0,0,NaN,1", int64(1)} {
		refuses(t, step, inRegion(planar420(t, 8, 8, nil), region), "parameter region")
	}
}

// card is a GPU's memory, which is lost if it has no pixels.
type card struct{ pixels []byte }

func (card) Location() (int, uintptr) { return 0, 0 }
func (card) Release()                 {}

func (c card) Download(to []byte) error {
	if copy(to, c.pixels) == 0 {
		return infer.ErrDeviceLost
	}
	return nil
}

func TestPreprocessFetchesPixelsFromAGPU(t *testing.T) {
	step, request := load(t, recipe(`"shorter_side":9`), "step", "preprocess"), planar420(t, 16, 16, nil)
	want, pixels := run(t, step, request)[imagesOutput].Bytes(), request.Inputs[steps.Pixels].Bytes()
	request.Inputs[steps.Pixels] = tensor.OnDevice(card{pixels}, len(pixels))
	if !bytes.Equal(run(t, step, request)[imagesOutput].Bytes(), want) {
		t.Error("the input differs from that of the same pixels on the CPU")
	}
	request.Inputs[steps.Pixels] = tensor.OnDevice(card{}, len(pixels))
	if err := step.Execute([]*infer.Request{request})[0].Err; !errors.Is(err, infer.ErrDeviceLost) {
		t.Errorf("got %v from a lost card", err)
	}
}

func TestReadClassifier(t *testing.T) {
	got, err := ReadClassifier("testdata/classifier")
	if want := "{2 512 0 0 480 480 bilinear [0.485 0.456 0.406] [0.229 0.224 0.225] NCHW 1000 logits}"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
	for keys, want := range map[string]string{
		`"width":9`:                             "either shorter_side",
		`"shorter_side":9,"resize_width":9`:     "either shorter_side",
		`"shorter_side":8`:                      "smaller than the crop",
		`"resize_width":9,"resize_height":8000`: "over the limit",
		`"shorter_side":9,"mean":[0.5]`:         "mean is [0.5]",
		`"shorter_side":9,"crop":9`:             `unknown field "crop"`,
		`"shorter_side":9,"format":1`:           "a classifier's format 2",
		`"shorter_side":9,"format":3`:           "format is 3",
	} {
		if _, err := ReadClassifier(networkDir(t, recipe(keys))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func BenchmarkPreprocess(b *testing.B) {
	for _, size := range [][2]int{{256, 224}, {512, 480}} {
		b.Run(fmt.Sprintf("1080p/%d", size[1]), func(b *testing.B) {
			keys := fmt.Sprintf(`"shorter_side":%d,"width":%d,"height":%[2]d`, size[0], size[1])
			video := func(layout []int32) []int32 { layout[5] = int32(vision.BT709Limited); return layout }
			benchmarkStep(b, load(b, recipe(keys), "step", "preprocess"), planar420(b, 1920, 1080, video))
		})
	}
}
