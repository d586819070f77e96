package motion

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// stage is an NV12 picture of a patchy wall, shown to a Watch that keeps every changed one.
type stage struct {
	testing.TB
	*Watch
	picture *vision.Picture
	wall    []byte
	at      time.Duration
	found   []vision.Detection
}

func newStage(t testing.TB, width, height int) *stage {
	pool, pitch := tensor.NewPool(nil), width+width%2
	pixels, err := tensor.New(pool, tensor.Uint8, int64(pitch*(height+(height+1)/2)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pixels.Release(); pool.Close() })
	chroma := func(i int) vision.Plane {
		return vision.Plane{Offset: pitch*height + i, Pitch: pitch, Step: 2, SubX: 2, SubY: 2}
	}
	s := &stage{TB: t, Watch: NewWatch(6), picture: &vision.Picture{Pixels: pixels, Layout: vision.Layout{
		Width: width, Height: height, SourceWidth: width, SourceHeight: height, Orientation: 1, Color: vision.BT709Limited,
		Planes: [3]vision.Plane{{Pitch: pitch, Step: 1, SubX: 1, SubY: 1}, chroma(0), chroma(1)},
	}}}
	s.wall = make([]byte, pixels.Size())
	for i := range s.wall {
		s.wall[i] = byte(80 + (i%pitch/13*7+i/pitch/9*11)%60)
	}
	copy(pixels.Bytes(), s.wall)
	s.show(0)
	return s
}

// paint shows the bare wall, but for a patch of one plane that is lighter by some levels.
func (s *stage) paint(plane, left, top, width, height int, levels byte) {
	p, pixels := s.picture.Planes[plane], s.picture.Pixels.Bytes()
	copy(pixels, s.wall)
	for y := top; y < top+height; y++ {
		for x := left; x < left+width; x++ {
			pixels[p.Offset+y*p.Pitch+x*p.Step] += levels
		}
	}
}

func (s *stage) show(after time.Duration) bool {
	s.at += after
	changed, err := s.Changed(s.at, s.picture)
	if err != nil {
		s.Fatal(err)
	}
	if changed {
		s.Keep(s.found)
	}
	return changed
}

func TestFaintDistantWalkerIsSeenAnywhere(t *testing.T) {
	for _, scale := range []int{1, 3} {
		s := newStage(t, 640*scale, 360*scale)
		for _, at := range [][2]int{{0, 0}, {302, 170}, {635, 346}} {
			s.paint(0, 0, 0, 0, 0, 0)
			s.show(time.Second)
			if s.paint(0, at[0]*scale, at[1]*scale, 5*scale, 14*scale, 30); !s.show(time.Second) {
				t.Errorf("missed at %v, scale %d", at, scale)
			}
		}
	}
}

func TestNoiseIsNoChangeAndHidesNoWalker(t *testing.T) {
	for _, deviation := range []float64{2, 8} {
		s, sensor := newStage(t, 320, 180), rand.New(rand.NewPCG(1, 2))
		for i := range 8 {
			walker := i == 7
			s.paint(0, 100, 100, 4, 10, map[bool]byte{true: 60}[walker])
			for j := range s.picture.Planes[1].Offset {
				s.picture.Pixels.Bytes()[j] += byte(int(sensor.NormFloat64() * deviation))
			}
			if i == 0 {
				s.kept.shape = shape{}
			}
			if changed := s.show(time.Second); changed != (walker || i == 0) {
				t.Errorf("noise of %v, picture %d: changed is %v", deviation, i, changed)
			}
		}
	}
}

func TestTremorOfHalfAPixelIsNoChange(t *testing.T) {
	s := newStage(t, 640, 360)
	s.paint(0, 200, 100, 82, 80, 100)
	s.show(time.Second)
	luma := s.picture.Pixels.Bytes()[:640*360]
	for halves := 1; halves <= 4; halves++ {
		for i := range luma {
			if i%640 < 639 {
				luma[i] = byte((int(luma[i]) + int(luma[i+1])) / 2)
			}
		}
		if s.show(time.Second) {
			if halves == 1 {
				t.Error("half a pixel is a change")
			}
			return
		}
	}
	t.Error("two pixels are no change")
}

func TestSlowDriftAddsUp(t *testing.T) {
	s := newStage(t, 160, 90)
	for level := range byte(22) {
		if s.paint(0, 0, 0, 160, 90, level); s.show(time.Second) != (level > 0 && level%7 == 0) {
			t.Errorf("wrong at level %d", level)
		}
	}
}

func TestColourAloneIsAChange(t *testing.T) {
	s := newStage(t, 320, 180)
	if s.paint(2, 50, 50, 3, 3, 40); !s.show(time.Second) {
		t.Error("missed")
	}
}

func TestOnlyAClockIsIgnored(t *testing.T) {
	for name, c := range map[string]struct {
		top, width int
		found      []vision.Detection
		ignored    bool
	}{
		"at the top":        {6, 6, nil, true},
		"at the bottom":     {164, 6, nil, true},
		"in the middle":     {90, 6, nil, false},
		"too wide":          {6, 200, nil, false},
		"someone who waves": {6, 6, []vision.Detection{{Box: [4]float32{20, 4, 28, 30}}}, false},
	} {
		s := newStage(t, 320, 180)
		s.found = c.found
		for second := range 12 {
			s.paint(0, 20, c.top, c.width, 8, byte(100*(1-second%2)))
			if changed := s.show(time.Second); changed != (second < ticksToLearn-1 || !c.ignored) {
				t.Errorf("%s: changed is %v at %d s", name, changed, second)
			}
		}
		for x := 60; x < 100; x++ {
			if s.paint(0, x, c.top, 3, 8, 60); !s.show(500 * time.Millisecond) {
				t.Errorf("%s: missed a slow walker beside it, at %d", name, x)
			}
		}
	}
}

func TestAnySizeIsReadAndANewOneIsAChange(t *testing.T) {
	watch := NewWatch(6)
	for _, size := range [][2]int{{1, 1}, {2, 3}, {3, 700}, {701, 1}, {321, 243}} {
		s := newStage(t, size[0], size[1])
		if s.Watch = watch; !s.show(time.Second) || s.show(time.Second) {
			t.Errorf("wrong at %v", size)
		}
	}
}

// card is a GPU's memory that gives only rows.
type card struct {
	host   *tensor.Tensor
	copies int
	err    error
}

func (*card) Location() (int, uintptr) { return 0, 0 }
func (*card) Download([]byte) error    { return errors.New("the whole picture was fetched") }
func (*card) Release()                 {}

func (c *card) DownloadRows(to []byte, offset, pitch, width, rows int) error {
	c.copies++
	return errors.Join(c.err, c.host.ReadRows(to, offset, pitch, width, rows))
}

func TestPictureOnADeviceIsReadByRows(t *testing.T) {
	s := newStage(t, 320, 180)
	memory := &card{host: s.picture.Pixels}
	picture := &vision.Picture{Layout: s.picture.Layout, Pixels: tensor.OnDevice(memory, len(s.wall))}
	defer picture.Release()
	if changed, err := s.Changed(1, picture); changed || err != nil || memory.copies != 3 {
		t.Errorf("changed %v, %v, in %d copies", changed, err, memory.copies)
	}
	memory.err = errors.New("the card is lost")
	if changed, err := s.Changed(2, picture); !changed || !errors.Is(err, memory.err) {
		t.Errorf("changed %v, %v", changed, err)
	}
	if s.Keep(nil); !s.show(time.Second) {
		t.Error("a picture that was never read was kept")
	}
}

// BenchmarkChanged judges one unchanged 1080p picture.
func BenchmarkChanged(b *testing.B) {
	s := newStage(b, 1920, 1080)
	b.ReportAllocs()
	for b.Loop() {
		s.show(time.Second)
	}
}
