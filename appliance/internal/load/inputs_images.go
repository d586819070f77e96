package load

import (
	"bytes"
	"fmt"
	"image"
	_ "image/jpeg" // formats for image.Decode
	_ "image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp" // a format
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // a format

	"gantry/appliance/internal/rawtensor"
	"gantry/internal/textfile"
	"gantry/pipeline/infer"
	"gantry/pipeline/tensor"
)

const (
	mostImageBytes  = 64 << 20
	mostImagePixels = 128 << 20
	// mostImages of a folder are variety enough, and quick to decode.
	mostImages = 256
)

var imageExtensions = []string{".jpg", ".jpeg", ".png", ".bmp", ".webp"}

// imageForm makes an input's item of a picture's file.
type imageForm func(file []byte) (item, error)

func imageSource(path string, inputs []infer.TensorInfo) (source, error) {
	files, err := imageFiles(path)
	if err != nil {
		return source{}, fmt.Errorf("--images: %w", err)
	}
	// An optional input gets the pictures only if no required one can.
	for _, optional := range []bool{false, true} {
		for _, input := range inputs {
			if input.Optional != optional {
				continue
			}
			form, alike, err := formOf(input)
			if err != nil {
				return source{}, err
			}
			if form != nil {
				return source{steps: len(files), alike: alike, step: func(index int) (map[string]item, error) {
					it, err := readImage(files[index], form)
					return map[string]item{input.Name: it}, err
				}}, nil
			}
		}
	}
	return source{}, fmt.Errorf("--images: no input takes a picture, which needs one BYTES element, a row of UINT8, "+
		"or UINT8 or floats with 1 or 3 channels; the model has %s", describe(inputs))
}

func readImage(path string, form imageForm) (item, error) {
	file, err := textfile.Bytes(path, mostImageBytes)
	if err != nil {
		return item{}, fmt.Errorf("--images: %w", err)
	}
	header, _, err := image.DecodeConfig(bytes.NewReader(file))
	if err != nil {
		return item{}, fmt.Errorf("--images: %s is not a JPEG, PNG, BMP or WebP picture: %w", path, err)
	}
	if header.Width*header.Height > mostImagePixels {
		return item{}, fmt.Errorf("--images: %s is %dx%d, over %d megapixels", path, header.Width, header.Height, mostImagePixels>>20)
	}
	it, err := form(file)
	if err != nil {
		return item{}, fmt.Errorf("--images: %s: %w", path, err)
	}
	return it, nil
}

func imageFiles(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		// macOS leaves a ._ file beside each picture.
		if !entry.IsDir() && name[0] != '.' && slices.Contains(imageExtensions, strings.ToLower(filepath.Ext(name))) {
			files = append(files, filepath.Join(path, name))
		}
	}
	if files == nil {
		return nil, fmt.Errorf("%s has no %s files", path, strings.Join(imageExtensions, ", "))
	}
	return files[:min(len(files), mostImages)], nil
}

// formOf returns nil for an input that takes no picture. It also says whether each picture has a shape of its own.
func formOf(input infer.TensorInfo) (form imageForm, varies bool, err error) {
	shape := input.Shape
	switch {
	case input.Type == tensor.Bytes && fits(ones(len(shape)), shape):
		return func(file []byte) (item, error) {
			return item{ones(len(shape)), rawtensor.AppendElement(nil, file)}, nil
		}, false, nil
	case input.Type == tensor.Uint8 && (len(shape) == 1 || len(shape) == 2) && shape[len(shape)-1] < 0 && fits(ones(len(shape)), shape):
		return func(file []byte) (item, error) { return item{append(ones(len(shape)-1), int64(len(file))), file}, nil }, true, nil
	case input.Type != tensor.Uint8 && !isFloat(input.Type) || len(shape) < 3 || len(shape) > 4:
		return nil, false, nil
	}
	// A fourth axis is a batch that the server does not know of. It gets copies.
	lead, last := slices.Clone(shape[:len(shape)-3]), shape[len(shape)-3:]
	if isFree(lead) {
		lead[0] = 1
	}
	layout := pixelLayout{dataType: input.Type, lead: lead}
	switch {
	case last[0] == 3 || last[0] == 1 && last[2] != 3:
		layout.planar, layout.channels, layout.height, layout.width = true, last[0], last[1], last[2]
	case last[2] == 3 || last[2] == 1:
		layout.height, layout.width, layout.channels = last[0], last[1], last[2]
	default:
		return nil, false, nil
	}
	// Free bytes are a picture for the server to resize. Free floats go to a network, which takes only some sizes.
	if varies = isFree(last); varies && input.Type != tensor.Uint8 {
		return nil, false, errFreeShape(input)
	}
	return layout.item, varies, nil
}

func ones(count int) []int64 { return slices.Repeat([]int64{1}, count) }

// pixelLayout is an image tensor. A height or width of -1 is the picture's own.
type pixelLayout struct {
	dataType                tensor.DataType
	lead                    []int64
	planar                  bool
	channels, height, width int64
}

// item stretches the picture to the tensor, as RGB or grey. Floats run from 0 to 1.
func (l pixelLayout) item(file []byte) (item, error) {
	picture, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return item{}, err
	}
	if l.height < 0 {
		l.height = int64(picture.Bounds().Dy())
	}
	if l.width < 0 {
		l.width = int64(picture.Bounds().Dx())
	}
	shape := slices.Concat(l.lead, []int64{l.height, l.width, l.channels})
	if l.planar {
		shape = slices.Concat(l.lead, []int64{l.channels, l.height, l.width})
	}
	count, size, err := sizeOf(infer.TensorInfo{Name: "image", Type: l.dataType, Shape: shape})
	if err != nil {
		return item{}, err
	}
	canvas := image.NewRGBA(image.Rect(0, 0, int(l.width), int(l.height)))
	draw.ApproxBiLinear.Scale(canvas, canvas.Rect, picture, picture.Bounds(), draw.Src, nil)
	pixels, channels := int(l.width*l.height), int(l.channels)
	data := make([]byte, 0, size)
	for i := range count {
		pixel, channel := i/channels%pixels, i%channels
		if l.planar {
			pixel, channel = i%pixels, i/pixels%channels
		}
		rgb := canvas.Pix[4*pixel:]
		value := rgb[channel]
		if channels == 1 {
			value = uint8((299*int(rgb[0]) + 587*int(rgb[1]) + 114*int(rgb[2])) / 1000) // BT.601
		}
		if l.dataType == tensor.Uint8 {
			data = append(data, value)
		} else {
			data = appendFloat(data, l.dataType, float64(value)/255)
		}
	}
	return item{shape, data}, nil
}
