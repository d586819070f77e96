package view

import (
	"errors"
	"testing"
	"time"

	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

func nv12(width, height int, color vision.Color) (vision.Layout, int) {
	pitch := width + 32
	chroma := vision.Plane{Offset: pitch * height, Pitch: pitch, Step: 2, SubX: 2, SubY: 2}
	layout := vision.Layout{Width: width, Height: height, Color: color, Planes: [3]vision.Plane{{Pitch: pitch, Step: 1, SubX: 1, SubY: 1}, chroma, chroma}}
	layout.Planes[2].Offset++
	return layout, pitch * (height + (height+1)/2)
}

func packedRGB(width, height int) (vision.Layout, int) {
	layout := vision.Layout{Width: width, Height: height}
	for i := range layout.Planes {
		layout.Planes[i] = vision.Plane{Offset: i, Pitch: 3 * width, Step: 3, SubX: 1, SubY: 1}
	}
	return layout, 3 * width * height
}

// paint draws a grey world as it is stored.
func paint(t testing.TB, w world, layout vision.Layout, size int) *vision.Picture {
	picture := newPicture(t, size, layout)
	pixels := picture.Pixels.Bytes()
	for i := range pixels {
		pixels[i] = 128
	}
	for y := range layout.Height {
		for x := range layout.Width {
			level := w((float64(x)+0.5)/float64(layout.Width), (float64(y)+0.5)/float64(layout.Height))
			if layout.Color == vision.BT709Limited {
				level = 16 + level*219/255
			}
			for i, plane := range layout.Planes {
				if i == 0 || layout.Color == vision.RGB {
					pixels[plane.Offset+y*plane.Pitch+x*plane.Step] = byte(level + 0.5)
				}
			}
		}
	}
	return picture
}

// The Sampler, which is what detectors see, is the reference.
func TestEveryLayoutReadsUpright(t *testing.T) {
	ramp := func(x, y float64) float64 { return 10 + 150*x + 80*y }
	for orientation := 1; orientation <= 8; orientation++ {
		for _, build := range []func() (vision.Layout, int){
			func() (vision.Layout, int) { return nv12(333, 217, vision.BT709Limited) },
			func() (vision.Layout, int) { return nv12(700, 90, vision.BT601Full) },
			func() (vision.Layout, int) { return packedRGB(101, 75) },
		} {
			layout, size := build()
			layout.Orientation = orientation
			picture := paint(t, ramp, layout, size)
			sample, sampler := sampleOf(t, picture), picture.Sampler(columns, rows)
			var red, green, blue [columns]float32
			for y := range rows {
				sampler.Row(y, red[:], green[:], blue[:])
				for x, want := range green {
					if got := sample.luma[y*columns+x]; abs(got-255*want) > 2.5 {
						t.Fatalf("%+v: cell %d, %d is %v, want %v", layout, x, y, got, 255*want)
					}
				}
			}
		}
	}
}

func TestTinyPictures(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {2, 500}, {3000, 1}} {
		for _, orientation := range []int{1, 6} {
			layout, bytes := packedRGB(size[0], size[1])
			layout.Orientation = orientation
			if got := lightOf(&sampleOf(t, paint(t, grey, layout, bytes)).luma).Bright; got < 127 || got > 128 {
				t.Errorf("%v reads as %v", size, got)
			}
		}
	}
}

// card is a GPU's memory that gives only rows.
type card struct {
	host          *tensor.Tensor
	copies, bytes int
	err           error
}

func (*card) Location() (int, uintptr) { return 0, 0 }
func (*card) Download([]byte) error    { return errors.New("the whole picture was fetched") }
func (*card) Release()                 {}

func (c *card) DownloadRows(to []byte, offset, pitch, width, rows int) error {
	c.copies, c.bytes = c.copies+1, c.bytes+width*rows
	return errors.Join(c.err, c.host.ReadRows(to, offset, pitch, width, rows))
}

func TestOnlyRowsComeFromAGPU(t *testing.T) {
	layout, size := nv12(256, 1080, vision.BT709Limited)
	host := paint(t, yard, layout, size)
	memory := &card{host: host.Pixels}
	picture := &vision.Picture{Layout: layout, Pixels: tensor.OnDevice(memory, size)}
	defer picture.Release()
	if same := *sampleOf(t, picture) == *sampleOf(t, host); !same || memory.copies != 1 || memory.bytes != 256*108 {
		t.Errorf("the same sample: %v, from %d bytes in %d copies", same, memory.bytes, memory.copies)
	}
	memory.err = errors.New("the card is lost")
	if err := new(Sample).Read(picture); !errors.Is(err, memory.err) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkSample reads and judges one 1080p picture.
func BenchmarkSample(b *testing.B) {
	for _, c := range []struct {
		name  string
		world world
		want  Faults
	}{{"sound", yard, 0}, {"shifted", yard.panned(0.2), Moved}, {"elsewhere", patchwork(2), Moved}} {
		b.Run(c.name, func(b *testing.B) {
			layout, size := nv12(1920, 1080, vision.BT709Limited)
			pictures := []*vision.Picture{paint(b, c.world, layout, size), paint(b, c.world.lit(1.02), layout, size)}
			p := settled(b, time.Second)
			var sample Sample
			var last Faults
			b.ReportAllocs()
			for b.Loop() {
				check(b, sample.Read(pictures[p.samples%2]))
				last = p.play(&sample).last
			}
			if b.N > 10 && last != c.want {
				b.Errorf("%v, want %v", last, c.want)
			}
		})
	}
}
