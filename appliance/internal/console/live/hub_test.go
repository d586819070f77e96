package live

import (
	"errors"
	"fmt"
	"image"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/tensor"
)

func TestAnUnwatchedCameraCostsNothing(t *testing.T) {
	r := newRig(t, 0)
	c := r.start("dock")
	for _, when := range []string{"before", "after"} {
		result := c.take()
		if allocations := testing.AllocsPerRun(100, func() { c.Detections(result); c.become(pipeline.Good, pipeline.ReasonOK) }); allocations != 0 {
			t.Errorf("%v allocations %s a viewer", allocations, when)
		}
		result.Picture.Release()
		r.expectNothingHeld()
		v := r.admit()
		v.watch(map[string]size{"dock": full, "unknown": tile})
		v.leave()
	}
	r.expectCount(r.metrics.encoded, "full", 0)
	if c.become(pipeline.Bad, pipeline.ReasonStopped); len(r.channels) != 0 || r.watched != [2]int{} {
		t.Errorf("left behind: %v, %v", r.channels, r.watched)
	}
}

func TestAPictureIsEncodedOnceForEachSize(t *testing.T) {
	bubble(t, 0, func(t *testing.T, r rig) {
		c := r.start("dock")
		c.resize(1920, 120)
		var pages []*page
		for i := range 10 {
			pages = append(pages, r.view(map[string]size{"dock": size(i % 2)}))
		}
		c.analyse()
		for i, p := range pages {
			if got, want := p.expect(1), []image.Point{{400, 25}, {1280, 80}}[i%2]; got.picture.Bounds().Max != want || got.Width != 1920 {
				t.Errorf("%v of a source %d wide, want %v", got.picture.Bounds(), got.Width, want)
			}
		}
		r.expectCount(r.metrics.encoded, "tile", 1)
		r.expectCount(r.metrics.encoded, "full", 1)
		r.expectNothingHeld()
	})
}

func TestRates(t *testing.T) {
	const seconds = 6
	for _, c := range []struct{ fps, tiles, fulls int }{{1, 1, 1}, {5, 2, 5}, {15, 2, 15}, {16, 2, 15}, {60, 2, 15}} {
		bubble(t, 0, func(t *testing.T, r rig) {
			dock := r.start("dock")
			pages := []*page{r.view(map[string]size{"dock": tile}), r.view(map[string]size{"dock": full})}
			var got [2]int
			for i := range seconds * c.fps {
				dock.analyse()
				got[0], got[1] = got[0]+len(pages[0].drain()), got[1]+len(pages[1].drain())
				time.Sleep(time.Second/time.Duration(c.fps) + time.Duration(i%2*10-5)*time.Millisecond)
			}
			for i, rate := range []int{c.tiles, c.fulls} {
				if want := seconds * rate; got[i] > want || got[i] < want*9/10 {
					t.Errorf("at %d fps, %d of size %s, want %d", c.fps, got[i], sizes[i].name, want)
				}
			}
		})
	}
}

func TestAnOverloadKeepsToItsShareAndStarvesNoCamera(t *testing.T) {
	const cost, seconds = 20 * time.Millisecond, 30
	bubble(t, cost, func(t *testing.T, r rig) {
		r.room.Host.Limit = 5 * 32 * 16
		var cameras []*camera
		wanted := map[string]size{}
		for i := range 32 {
			cameras = append(cameras, r.start(fmt.Sprint(i)))
			wanted[fmt.Sprint(i)] = tile
		}
		p, got, total := r.view(wanted), map[string]int{}, 0
		for range 5 * seconds {
			for _, c := range cameras {
				c.analyse()
			}
			time.Sleep(time.Second / 5)
			for _, s := range p.drain() {
				got[s.Camera]++
				total++
			}
		}
		allowed := int(r.share * float64(seconds*time.Second+burst) / float64(cost))
		if total > allowed+1 || total < allowed*3/4 {
			t.Errorf("%d pictures, where the share pays for %d", total, allowed)
		}
		for _, c := range cameras {
			if got[c.name] < total/len(cameras)/2 {
				t.Errorf("camera %s had %d of %d pictures", c.name, got[c.name], total)
			}
		}
	})
}

// card is a picture on a GPU.
type card struct {
	grey     byte
	ready    chan struct{}
	err      error
	released atomic.Bool
}

func (*card) Location() (int, uintptr) { return 0, 0 }
func (c *card) Release()               { c.released.Store(true) }

func (c *card) Download(to []byte) error {
	<-c.ready
	for i := range to {
		to[i] = c.grey
	}
	return c.err
}

func (c *camera) analyseOnGPU(ready chan struct{}, err error) *card {
	memory := &card{grey: grey(c.frame + 1), ready: ready, err: err}
	c.give(c.result(tensor.OnDevice(memory, c.layout.Width*c.layout.Height)))
	synctest.Wait()
	return memory
}

func TestABusyEncoderHoldsUpNoCameraAndTakesTheNewestPicture(t *testing.T) {
	bubble(t, 0, func(t *testing.T, r rig) {
		c, p, ready := r.start("dock"), r.view(map[string]size{"dock": full}), make(chan struct{})
		c.layout.Orientation, c.layout.SourceWidth, c.layout.SourceHeight = 6, 16, 32
		var cards []*card
		for range 5 {
			cards = append(cards, c.analyseOnGPU(ready, nil))
			time.Sleep(time.Second)
		}
		for i, memory := range cards {
			if held := !memory.released.Load(); held != (i == 0 || i == 4) {
				t.Errorf("picture %d: held is %v", i, held)
			}
		}
		close(ready)
		if got := p.expect(5).picture.Bounds().Max; got != image.Pt(16, 32) {
			t.Errorf("a picture on its side came as %v", got)
		}
		r.expectCount(r.metrics.dropped, "replaced", 3)

		time.Sleep(time.Second)
		c.analyseOnGPU(ready, errors.New("the GPU is lost"))
		p.expect(0)
		r.expectCount(r.metrics.dropped, "unreadable", 1)
	})
}

func TestAWaitingPictureIsFreedWhenNobodyWillSeeIt(t *testing.T) {
	for name, end := range map[string]func(*camera, *page){
		"the viewer leaves": func(_ *camera, p *page) { p.watch(nil) },
		"the camera stops":  func(c *camera, _ *page) { c.become(pipeline.Bad, pipeline.ReasonStopped) },
	} {
		bubble(t, 0, func(t *testing.T, r rig) {
			c, p, ready := r.start("dock"), r.view(map[string]size{"dock": full}), make(chan struct{})
			c.analyseOnGPU(ready, nil)
			time.Sleep(time.Second)
			waiting := c.analyseOnGPU(ready, nil)
			if end(c, p); !waiting.released.Load() {
				t.Errorf("still held after %s", name)
			}
			close(ready)
			p.expect(0)
		})
	}
}

func TestAViewerThatComesBackGetsTheNewestPictureAndNoQueue(t *testing.T) {
	bubble(t, 0, func(t *testing.T, r rig) {
		c := r.start("dock")
		slow, quick := r.view(map[string]size{"dock": full}), r.view(map[string]size{"dock": full})
		sent := 0
		for range 10 {
			c.analyse()
			quick.expect(c.frame)
			sent += len(slow.receive())
			r.expectNothingHeld()
			time.Sleep(time.Second)
		}
		if sent != 1 {
			t.Errorf("%d pictures were sent without an ack", sent)
		}
		slow.expect(10)
	})
}

func TestANewViewerIsToldTheTruth(t *testing.T) {
	bubble(t, 0, func(t *testing.T, r rig) {
		c := r.start("dock")
		join := func() *page { return r.view(map[string]size{"dock": tile}) }
		first := join()
		c.analyse()
		first.expect(1)
		time.Sleep(9 * time.Second)
		if got := join().expect(1); got.AgeMs != 9000 {
			t.Errorf("a slow camera's last picture has the age %d ms", got.AgeMs)
		}

		late := c.take()
		time.Sleep(time.Second)
		c.become(pipeline.Bad, pipeline.ReasonOffline)
		join().expect(0)
		c.give(late)
		join().expect(0)

		time.Sleep(time.Second)
		covered := c.take()
		time.Sleep(time.Second)
		c.become(pipeline.Bad, pipeline.ReasonCovered)
		c.give(covered)
		first.expect(3)

		c.become(pipeline.Bad, pipeline.ReasonStopped)
		join().expect(0)
		time.Sleep(time.Second)
		r.start("dock").analyse()
		first.expect(1)
	})
}

func TestCPUTimeCountsWorkButNoWaiting(t *testing.T) {
	const wait = 100 * time.Millisecond
	if cost := cpuTime(func() { time.Sleep(wait) }); cost > wait/2 {
		t.Errorf("a wait cost %v", cost)
	}
	for giveUp := time.Now().Add(10 * time.Second); cpuTime(func() { _ = fmt.Sprint(make([]int, 10000)) }) == 0; {
		if time.Now().After(giveUp) {
			t.Fatal("work costs nothing")
		}
	}
}
