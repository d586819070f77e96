package decode

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"os/exec"
	"slices"
	"testing"

	"gantry/internal/testenv"
)

const pngHeaderEnd = 33

func pngChunk(kind string, body []byte) []byte {
	chunk := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(body))), []byte(kind), body)
	return binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))
}

func TestPNGDropsAlphaAndLowBytes(t *testing.T) {
	bounds := image.Rect(0, 0, 3, 2)
	clear8, clear16 := color.NRGBA{200, 100, 50, 0}, color.NRGBA64{0xc8ff, 0x6401, 0x3280, 0x100}
	orange, grey := color.RGBA{200, 100, 50, 255}, color.RGBA{77, 77, 77, 255}
	opaque := func(m draw.Image) draw.Image {
		draw.Draw(m, bounds, image.Black, image.Point{}, draw.Src)
		return m
	}
	for name, c := range map[string]struct {
		image draw.Image
		pixel color.Color
		want  color.RGBA
	}{
		"grey":    {image.NewGray(bounds), color.Gray{77}, grey},
		"grey 16": {image.NewGray16(bounds), color.Gray16{77<<8 | 0xff}, grey},
		"RGB":     {opaque(image.NewRGBA(bounds)), orange, orange},
		"RGB 16":  {opaque(image.NewRGBA64(bounds)), color.RGBA64{0xc8ff, 0x6401, 0x3280, 0xffff}, orange},
		"RGBA":    {image.NewNRGBA(bounds), clear8, orange},
		"RGBA 16": {image.NewNRGBA64(bounds), clear16, orange},
		"palette": {image.NewPaletted(bounds, color.Palette{color.Black, clear8}), clear8, orange},
	} {
		c.image.Set(2, 1, c.pixel)
		got := decodedImage(t, asPNG(t, c.image), Fit{}).RGBA()
		if got.RGBAAt(2, 1) != c.want || got.RGBAAt(1, 1) != (color.RGBA{A: 255}) {
			t.Errorf("%s: pixels are %v, want black and then %v", name, got.Pix[16:], c.want)
		}
	}
}

func TestPNGKindsThatOnlyFFmpegWrites(t *testing.T) {
	source := image.NewGray(image.Rect(0, 0, 19, 11))
	for i := range source.Pix {
		source.Pix[i] = uint8(255 * (i % 3 % 2))
	}
	for _, options := range [][]string{{"-pix_fmt", "ya8"}, {"-pix_fmt", "ya16be"}, {"-pix_fmt", "monob"}, {"-pix_fmt", "rgb24", "-flags", "+ildct"}} {
		command := exec.CommandContext(t.Context(), testenv.Program(t, "ffmpeg"),
			slices.Concat([]string{"-v", "error", "-f", "png_pipe", "-i", "-"}, options, []string{"-c:v", "png", "-f", "image2pipe", "-"})...)
		command.Stdin = bytes.NewReader(asPNG(t, source))
		data, err := command.Output()
		if err != nil {
			t.Fatal(err)
		}
		if e := meanError(t, decodedImage(t, data, Fit{}), source); e > 1 {
			t.Errorf("%v: mean error %.2f", options, e)
		}
	}
}

func TestPNGOrientation(t *testing.T) {
	source := ramps(6, 4)
	data := asPNG(t, source)
	data = slices.Concat(data[:pngHeaderEnd], pngChunk("eXIf", exifBlock(6)[len(exifPrefix):]), data[pngHeaderEnd:])
	if got := decodedImage(t, data, Fit{}).RGBA(); got.Rect.Dx() != 4 || got.RGBAAt(3, 0) != source.RGBAAt(0, 0) {
		t.Errorf("not turned clockwise: size %v, top right %v", got.Rect.Size(), got.RGBAAt(3, 0))
	}
}

func TestBadPNGs(t *testing.T) {
	data := asPNG(t, grainy(12, 8))
	for length := 4; length < len(data); length++ {
		refusesImage(t, data[:length], "cut off")
	}
	damaged := slices.Clone(data)
	damaged[len(data)/2] ^= 0x55
	refusesImage(t, damaged, "damaged")

	huge := pngChunk("IHDR", []byte{0, 0, 0x75, 0x30, 0, 0, 0x75, 0x30, 8, 2, 0, 0, 0})
	refusesImage(t, slices.Concat([]byte(pngSignature), huge, data[pngHeaderEnd:]), "30000x30000 is over the limit")
}
