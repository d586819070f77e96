package view

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"gantry/pipeline/vision"
)

var update = flag.Bool("update", false, "rewrite the saved sample")

// world gives the luma at a place, in fractions of the picture.
type world func(x, y float64) float64

// patchwork is an endless scene of crisp patches.
func patchwork(seed uint64) world {
	return func(x, y float64) float64 {
		h := (uint64(x*23+100)*1000 + uint64(y*13+x*2+100) + seed<<32) * 0x9e3779b97f4a7c15
		h = (h ^ h>>29) * 0xbf58476d1ce4e5b9
		return 60 + float64(h>>57)
	}
}

func (w world) lit(gain float64) world { return func(x, y float64) float64 { return gain * w(x, y) } }

func (w world) panned(by float64) world { return func(x, y float64) float64 { return w(x+by, y) } }

// behind hides the left of the world.
func (w world) behind(front world, width float64) world {
	return func(x, y float64) float64 {
		if x < width {
			return front(x, y)
		}
		return w(x, y)
	}
}

func (w world) defocused() world {
	return func(x, y float64) (mean float64) {
		for i := range 12 {
			mean += w(x+float64(i-6)/320, y) / 12
		}
		return mean
	}
}

func grey(_, _ float64) float64 { return 128 }

var sensor = rand.New(rand.NewPCG(1, 2))

// film returns samples of a still world, which differ by a sensor's noise.
func film(t testing.TB, w world, count int) []*Sample { return filmAt(t, w, count, 320, 108) }

func filmAt(t testing.TB, w world, count, width, height int) (samples []*Sample) {
	picture := greyPicture(t, width, height)
	pixels := picture.Pixels.Bytes()
	for i := range pixels {
		pixels[i] = byte(w((float64(i%width)+0.5)/float64(width), (float64(i/width)+0.5)/float64(height)))
	}
	still := sampleOf(t, picture)
	for range min(count, 31) {
		noisy := *still
		for i := range noisy.luma {
			noisy.luma[i] += 1.5 * sensor.Float32()
		}
		samples = append(samples, &noisy)
	}
	return slices.Repeat(samples, count/len(samples)+1)[:count]
}

var yard = patchwork(1)

func settled(t testing.TB, step time.Duration) *player {
	p := newPlayer(step)
	if o := p.play(film(t, yard, int(40*time.Second/step))...); o.ever != 0 {
		t.Fatalf("a sound camera is %v", o.ever)
	}
	return p
}

func (p *player) restart(t *testing.T) {
	t.Helper()
	p.mustSave = true
	data, err := p.Changes(true).MarshalBinary()
	check(t, err)
	p.Watch, err = Restore(data)
	check(t, err)
	p.at = 0
}

var spoiltYards = map[Faults]world{
	Covered: yard.behind(grey, 0.8), Dark: yard.lit(0.2), Blurred: yard.defocused(), Moved: yard.panned(0.1),
}

func TestAFaultOutlastsTimeAndRestarts(t *testing.T) {
	for fault, spoilt := range spoiltYards {
		p, footage := settled(t, 5*time.Second), film(t, spoilt, 30)
		if o := p.play(footage...); o.ever != fault || o.last != fault || o.settled > limit {
			t.Errorf("%v for 150 s: %+v", fault, o)
		}
		p.restart(t)
		if o := p.play(footage[:5]...); o.ever != fault || o.last != fault || o.settled != p.step {
			t.Errorf("%v after a restart, where the first picture must raise it: %+v", fault, o)
		}
		if o := p.play(film(t, yard, 3)...); o.last != 0 {
			t.Errorf("%v is not cleared: %v", fault, o.last)
		}
	}
}

func TestEveryFrameRate(t *testing.T) {
	for _, step := range []time.Duration{time.Second / 30, 700 * time.Millisecond, 3 * time.Second, 5 * time.Second} {
		count := int(20 * time.Second / step)
		p := settled(t, step)
		expectRound(t, "moved every "+step.String(), Moved, p, film(t, yard.panned(0.2), count), film(t, yard, count))
		expectRound(t, "frozen every "+step.String(), Frozen, p, slices.Repeat(film(t, yard, 1), count), film(t, yard, count))
	}
}

func TestTimeMayJump(t *testing.T) {
	p := settled(t, time.Second)
	p.play(film(t, grey, 1)...)
	p.at += time.Hour
	if o := p.play(slices.Concat(film(t, grey, 1), film(t, yard.lit(0.25), 20))...); o.ever != 0 {
		t.Errorf("a gap, after which it is evening: %v", o.ever)
	}
	p.at = 0
	expectRound(t, "after a step back", Covered, p, film(t, grey, 12), film(t, yard.lit(0.25), 6))
}

func TestAccept(t *testing.T) {
	p, moved := settled(t, time.Second), film(t, yard.panned(0.2), 12)
	p.play(moved...)
	for want, blind := range map[Faults]world{Covered: grey, Dark: yard.lit(0.05)} {
		if got := p.Accept(film(t, blind, 1)[0]); got != want {
			t.Errorf("accepting a %v view gives %v", want, got)
		}
	}
	if o := p.play(moved[0]); o.last != Moved {
		t.Errorf("a refusal left %v", o.last)
	}
	if refused, o := p.Accept(moved[0]), p.play(moved...); refused != 0 || o.ever != 0 {
		t.Errorf("refused as %v, and then %v", refused, o.ever)
	}
	p.restart(t)
	expectRound(t, "the old view", Moved, p, film(t, yard, 12), moved)
}

func TestSlowChange(t *testing.T) {
	for name, c := range map[string]struct {
		at   func(progress float64) world
		want Faults
	}{
		"dusk":        {func(p float64) world { return yard.lit(math.Pow(0.2, p)) }, 0},
		"night":       {func(p float64) world { return yard.lit(math.Pow(0.08, p)) }, Dark},
		"a new scene": {func(p float64) world { return yard.behind(patchwork(2), p) }, 0},
		"a slow sag":  {func(p float64) world { return yard.panned(0.08 * p) }, Moved},
	} {
		p := settled(t, 5*time.Second)
		var footage []*Sample
		for step := range 8 {
			footage = append(footage, film(t, c.at(float64(step+1)/8), 16)...)
		}
		if o := p.play(footage...); o.ever != c.want || o.last != c.want {
			t.Errorf("%s: %+v", name, o)
		}
		if o := p.play(film(t, yard, 4)...); o.last != 0 {
			t.Errorf("back from %s: %v", name, o.last)
		}
	}
}

func TestADetectedTruckIsNoCover(t *testing.T) {
	for right, want := range map[float32]Faults{0: Covered, 75: 0, 100: Covered} {
		footage := film(t, yard.behind(grey, 0.75), 12)
		for _, sample := range footage {
			sample.Mark([]vision.Detection{{Box: [4]float32{-5, -5, right, 105}}}, 100, 100)
		}
		if o := settled(t, time.Second).play(footage...); o.ever != want {
			t.Errorf("with a box over %v%%: %v, want %v", right, o.ever, want)
		}
	}
}

func TestAChangeOfResolutionIsNoFault(t *testing.T) {
	p := settled(t, time.Second)
	for _, size := range [][2]int{{704, 480}, {160, 90}, {1024, 250}} {
		if o := p.play(filmAt(t, yard, 12, size[0], size[1])...); o.ever != 0 {
			t.Errorf("%v: %v", size, o.ever)
		}
	}
}

func TestSparseKeyframesAreLearnt(t *testing.T) {
	p := newPlayer(time.Second)
	var o outcome
	var keyframe *Sample
	for range 5 {
		keyframe = film(t, yard.lit(0.7), 1)[0]
		o = p.play(slices.Repeat([]*Sample{keyframe}, 20)...)
	}
	if o.ever != 0 {
		t.Errorf("a still scene with a keyframe every 20 s stays %v", o.ever)
	}
	if o = p.play(slices.Repeat([]*Sample{keyframe}, 13)...); o.last != Frozen {
		t.Errorf("a missing keyframe gives %v", o.last)
	}
}

func TestSavesAreRare(t *testing.T) {
	p, saves := newPlayer(5*time.Second), 0
	for _, sample := range slices.Concat(film(t, yard, 20), film(t, yard.behind(patchwork(2), 0.3), 40)) {
		if p.play(sample); p.Changes(false) != nil {
			saves++
		}
	}
	if saves != 2 || p.Changes(true) == nil || p.Changes(true) != nil {
		t.Errorf("%d saves: want one when the view settles, one when it is learnt, and the change at closing", saves)
	}
}

func TestSavedSample(t *testing.T) {
	const path = "testdata/version1.view"
	if *update {
		data, err := settled(t, time.Second).Changes(true).MarshalBinary()
		check(t, err)
		check(t, os.WriteFile(path, data, 0o644))
	}
	data, err := os.ReadFile(path)
	check(t, err)
	watch, err := Restore(data)
	check(t, err)
	expectRound(t, "the saved view", Moved, &player{Watch: watch, step: time.Second}, film(t, yard.panned(0.1), 3), film(t, yard, 6))

	for _, place := range []int{0, len(magic), len(data) / 2, len(data) - 1} {
		flipped := slices.Clone(data)
		flipped[place] ^= 2
		for _, damaged := range [][]byte{flipped, data[:place]} {
			if _, err := Restore(damaged); err == nil {
				t.Errorf("damage at byte %d of %d went unnoticed", place, len(damaged))
			}
		}
	}
}
