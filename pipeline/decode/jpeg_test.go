package decode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"math/rand/v2"
	"slices"
	"testing"
)

func withAPP1(file, body []byte) []byte {
	return slices.Concat(file[:2], binary.BigEndian.AppendUint16([]byte{0xff, 0xe1}, uint16(len(body)+2)), body, file[2:])
}

// exifBlock is big-endian, with another tag before the orientation.
func exifBlock(orientation byte) []byte {
	return []byte(exifPrefix + "MM\x00*\x00\x00\x00\x08\x00\x02" + "\x01\x00\x00\x03\x00\x00\x00\x01\x00\x07\x00\x00" +
		"\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(orientation) + "\x00\x00")
}

// grainy is ramps with noise, which gives a JPEG about as many bytes for each pixel as a camera's.
func grainy(width, height int) *image.RGBA {
	m, random := ramps(width, height), rand.New(rand.NewPCG(1, 2))
	for i := 0; i < len(m.Pix); i += 4 {
		noise := uint8(random.IntN(14))
		m.Pix[i], m.Pix[i+1], m.Pix[i+2] = m.Pix[i]+noise, m.Pix[i+1]+noise, m.Pix[i+2]+noise
	}
	return m
}

func TestJPEGIsReducedOnlyWithPixelsToSpare(t *testing.T) {
	source := ramps(483, 270)
	data := asJPEG(t, source)
	for fit, want := range map[Fit][2]int{
		{}: {483, 270}, {161, 161}: {483, 270}, {81, 81}: {483, 270}, {80, 80}: {242, 135},
		{40, 40}: {121, 68}, {20, 20}: {61, 34}, {1, 1}: {61, 34}, {1000, 45}: {242, 135},
	} {
		picture := decodedImage(t, data, fit)
		if got := [2]int{picture.Width, picture.Height}; got != want {
			t.Errorf("fit %v: stored at %v, want %v", fit, got, want)
		}
		if e := meanError(t, picture, source); e > 1.5 {
			t.Errorf("fit %v: mean error %.2f", fit, e)
		}
	}
	if turned := decodedImage(t, withAPP1(data, exifBlock(6)), Fit{Width: 1000, Height: 80}); turned.Width != 242 {
		t.Errorf("the fit was not applied to the upright picture: stored width %d", turned.Width)
	}
}

func TestJPEGCutAnywhereIsRefused(t *testing.T) {
	data := asJPEG(t, grainy(40, 24))
	scan := bytes.Index(data, []byte{0xff, 0xda}) + 14
	for length := 2; length < len(data)-3; length++ {
		refusesImage(t, data[:length], "cut off")
		if length > scan {
			refusesImage(t, slices.Concat(data[:length], []byte{0xff, 0xd9}), "cut off")
		}
	}
	middle := (scan + len(data)) / 2
	refusesImage(t, slices.Concat(data[:middle], data), "cut off")
	refusesImage(t, slices.Concat(data[:middle], make([]byte, 4096)), "cut off")
}

func TestJPEGQuirksThatLoseNothing(t *testing.T) {
	data := asJPEG(t, grainy(40, 24))
	want := decodedImage(t, data, Fit{}).RGBA()
	tables, scan := bytes.Index(data, []byte{0xff, 0xc4}), bytes.Index(data, []byte{0xff, 0xda})
	for name, quirky := range map[string][]byte{
		"J1 no Huffman tables":  slices.Concat(data[:tables], data[scan:]),
		"no end marker":         data[:len(data)-2],
		"junk after the end":    slices.Concat(data, []byte("junk\xff\xd8\xff")),
		"junk before the end":   slices.Concat(data[:len(data)-2], make([]byte, 100), data[len(data)-2:]),
		"junk between segments": slices.Concat(data[:tables], []byte("junk"), data[tables:]),
		"blank line first":      slices.Concat([]byte("\r\n"), data),
		"thumbnail":             withAPP1(data, slices.Concat(exifBlock(1), withAPP1(asJPEG(t, ramps(8, 8)), exifBlock(6)))),
	} {
		t.Run(name, func(t *testing.T) {
			if got := decodedImage(t, quirky, Fit{}).RGBA(); !bytes.Equal(got.Pix, want.Pix) {
				t.Error("pixels differ from the clean file's")
			}
		})
	}
}

func TestJPEGIsJudgedByItsHeader(t *testing.T) {
	data := asJPEG(t, ramps(16, 16))
	frame := bytes.Index(data, []byte{0xff, 0xc0})
	edited := func(at int, with ...byte) []byte {
		changed := slices.Clone(data)
		copy(changed[frame+at:], with)
		return changed
	}
	refusesImage(t, edited(5, 0x20, 0x01, 0x20, 0x00), "8192x8193 is over the limit of 67108864 pixels")
	refusesImage(t, edited(5, 0x00, 0x00), "damaged")
	refusesImage(t, edited(4, 12), "8-bit")
}

func TestEXIFOrientation(t *testing.T) {
	data := asJPEG(t, ramps(16, 8))
	xmp := []byte("http://ns.adobe.com/xap/1.0/\x00")
	tagged := withAPP1(data, exifBlock(8))
	for name, c := range map[string]struct {
		file []byte
		want int
	}{
		"after XMP":           {withAPP1(tagged, xmp), 8},
		"after stray bytes":   {slices.Concat(tagged[:2], []byte("\x00x\xff\xff"), tagged[2:]), 8},
		"little-endian LONG":  {withAPP1(data, []byte(exifPrefix+"II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x04\x00\x01\x00\x00\x00\x03\x00\x00\x00")), 3},
		"zero":                {withAPP1(data, exifBlock(0)), 1},
		"nine":                {withAPP1(data, exifBlock(9)), 1},
		"directory elsewhere": {withAPP1(data, []byte(exifPrefix+"MM\x00*\xff\xff\xff\xff")), 1},
	} {
		if got := decodedImage(t, c.file, Fit{}).Orientation; got != c.want {
			t.Errorf("%s: orientation %d, want %d", name, got, c.want)
		}
	}
	for block, length := exifBlock(6), 0; length < len(block); length++ {
		if got := decodedImage(t, withAPP1(data, block[:length]), Fit{}).Orientation; got != 1 {
			t.Errorf("EXIF cut to %d bytes: orientation %d", length, got)
		}
	}
}

func TestJPEGPaddingShowsNoEarlierPicture(t *testing.T) {
	pool := imagePool(t)
	for _, c := range []struct{ width, level int }{{32, 200}, {8, 0}} {
		m := image.NewGray(image.Rect(0, 0, c.width, 8))
		for i := range m.Pix {
			m.SetGray(i%c.width, i/c.width, color.Gray{uint8(c.level)})
		}
		picture, err := Image(asJPEG(t, m), pool, Fit{})
		if err != nil {
			t.Fatal(err)
		}
		if brightest := int(slices.Max(picture.Pixels.Bytes())); brightest != c.level {
			t.Errorf("a picture of level %d holds a byte of %d", c.level, brightest)
		}
		picture.Release()
	}
}

func BenchmarkImage(b *testing.B) {
	for _, c := range []struct {
		width, height int
		fit           Fit
	}{{1280, 720, Fit{640, 640}}, {1920, 1080, Fit{640, 640}}, {3840, 2160, Fit{}}, {3840, 2160, Fit{640, 640}}} {
		data := asJPEG(b, grainy(c.width, c.height))
		b.Run(fmt.Sprintf("jpeg/%dp/fit%d", c.height, c.fit.Width), func(b *testing.B) { benchmarkImage(b, data, c.fit) })
	}
	b.Run("png/1080p", func(b *testing.B) { benchmarkImage(b, asPNG(b, grainy(1920, 1080)), Fit{}) })
}

func benchmarkImage(b *testing.B, data []byte, fit Fit) {
	pool := imagePool(b)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		picture, err := Image(data, pool, fit)
		if err != nil {
			b.Fatal(err)
		}
		picture.Release()
	}
}
