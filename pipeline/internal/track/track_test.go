package track

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"gantry/pipeline/vision"
)

var everyRate = []float64{30, 5, 1, 0.2}

func scored(t thing, score float32) thing {
	t.score = score
	return t
}

func TestWeakBoxesHoldATrackAndStartNone(t *testing.T) {
	forScenes(t, everyRate, func(t *testing.T, s *scene, fps float64) {
		s.play(2, fps, still(scored(person("dim", 400, 500), 0.3)))
		s.play(20, fps, still(scored(person("dim", 400, 500), 0.12), scored(person("", 900, 500), 0.2)))
		s.wantOneTrackEach(t, 1)
		if len(s.objects) != 1 || s.objects[0].Unseen != 0 {
			t.Fatalf("the objects are %+v", s.objects)
		}
	})
}

func TestABoxInOneFrameIsNoObject(t *testing.T) {
	forScenes(t, []float64{30, 5, 2}, func(t *testing.T, s *scene, fps float64) {
		s.play(0.01, fps, still(scored(person("", 400, 500), 1)))
		s.play(2, fps, nothing)
		s.wantOneTrackEach(t, 0)
	})
}

func TestTheFirstFrameIsNotAnEmptyRoom(t *testing.T) {
	s := newScene(1)
	s.play(0.01, 5, still(person("a", 400, 500)))
	s.wantOneTrackEach(t, 1)
}

func TestAFlickeringLabelKeepsOneTrack(t *testing.T) {
	for _, speed := range []float64{0, 100, 700} {
		forScenes(t, []float64{25, 5}, func(t *testing.T, s *scene, fps float64) {
			s.play(2.5, fps, func(at float64) []thing {
				car := thing{"van", "car", box{100 + speed*at, 500, 120, 60}, 0.7}
				truck := thing{"van", "truck", box{car.x, 498, 124, 66}, 0.5}
				return [][]thing{{car}, {truck}, {car, truck}, {car}}[int(at*fps+0.5)%4]
			})
			s.wantOneTrackEach(t, 1)
			if s.objects[0].Label != "car" {
				t.Fatalf("the label is %s, want the commoner", s.objects[0].Label)
			}
		})
	}
}

func TestWhatIsWornOrRiddenStaysApart(t *testing.T) {
	forScenes(t, everyRate, func(t *testing.T, s *scene, fps float64) {
		for missing := -1; missing < 3; missing++ {
			for _, length := range []float64{2, 0.5} {
				s.play(length, fps, func(float64) (things []thing) {
					for i, thing := range []thing{
						{"driver", "person", box{500, 480, 70, 120}, 0.8},
						{"helmet", "helmet", box{500, 432, 26, 24}, 0.6},
						{"forklift", "forklift", box{510, 500, 110, 150}, 0.9},
					} {
						if i != missing || length == 2 {
							things = append(things, thing)
						}
					}
					return things
				})
			}
		}
		s.wantOneTrackEach(t, 3)
	})
}

func TestAParkedTruckOutlastsBeingHiddenAndAnOutage(t *testing.T) {
	truck := still(thing{"truck", "truck", box{600, 500, 300, 160}, 0.8})
	forScenes(t, everyRate, func(t *testing.T, s *scene, fps float64) {
		s.play(40, fps, truck)
		s.play(20, fps, nothing)
		if len(s.objects) != 1 || s.objects[0].Visible || s.objects[0].Unseen < 19*time.Second {
			t.Fatalf("after 20 s unseen, the objects are %+v", s.objects)
		}
		s.play(5, fps, truck)
		s.now += 86400
		s.play(5, fps, truck)
		s.wantOneTrackEach(t, 1)
		if s.play(40, fps, nothing); len(s.objects) != 0 {
			t.Fatalf("after 40 s unseen, the objects are %+v", s.objects)
		}
	})
}

func TestAfterAnOutageAStrangerElsewhereIsNew(t *testing.T) {
	forScenes(t, []float64{30, 5}, func(t *testing.T, s *scene, fps float64) {
		s.play(3, fps, func(at float64) []thing { return []thing{person("before", 400+50*at, 500)} })
		s.now += 30
		s.play(3, fps, still(person("after", 900, 500)))
		s.wantOneTrackEach(t, 2)
	})
}

func TestOneMissIsBridgedByThePrediction(t *testing.T) {
	s := newScene(1)
	s.play(3, 5, func(at float64) []thing { return []thing{person("walker", 400+100*at, 500)} })
	s.play(0.01, 5, nothing)
	o := s.objects[0]
	if !o.Visible || o.Unseen.Round(time.Millisecond) != 200*time.Millisecond ||
		math.Abs(fromCorners(o.Box).x-700) > 5 || math.Abs(fromCorners(o.First).x-400) > 5 {
		t.Errorf("got %+v, want it in view at 700, from 400", o)
	}
	if s.play(0.4, 5, nothing); s.objects[0].Visible {
		t.Error("it is still in view after three misses")
	}
}

func TestANewResolutionKeepsTheTracks(t *testing.T) {
	tracker := New()
	for frame, scale := range []float32{1, 1, 1, 3, 3, 1} {
		found := []vision.Detection{{Score: 0.9, Box: [4]float32{100 * scale, 100 * scale, 140 * scale, 200 * scale}}}
		objects := tracker.Update(time.Duration(frame)*time.Second/5, int(640*scale), int(360*scale), found, []bool{true})
		if len(objects) != 1 || found[0].Track != 1 || objects[0].First != found[0].Box {
			t.Fatalf("frame %d: the objects are %+v", frame, objects)
		}
	}
}

func TestAnyInputGivesSoundObjects(t *testing.T) {
	random, tracker, at := rand.New(rand.NewPCG(1, 2)), New(), time.Duration(0)
	odd := []float32{0, -5, 1e-30, 3e38, -3e38, float32(math.Inf(1)), float32(math.NaN())}
	number := func(limit float32) float32 {
		if random.IntN(20) == 0 {
			return odd[random.IntN(len(odd))]
		}
		return limit * random.Float32()
	}
	for range 3000 {
		at += []time.Duration{0, 1, 40 * time.Millisecond, 200 * time.Millisecond, time.Hour, -time.Second}[random.IntN(6)]
		found, confident := make([]vision.Detection, random.IntN(12)), make([]bool, 12)
		for i := range found {
			x, y := number(300), number(300)
			found[i] = vision.Detection{Label: fmt.Sprint(i % 4), Score: number(1), Box: [4]float32{x, y, x + number(90), y + number(90)}}
			confident[i] = i%3 > 0
		}
		matched := map[uint64]int{}
		objects := tracker.Update(at, 320, 320, found, confident)
		for _, d := range found {
			matched[d.Track]++
		}
		seen := map[uint64]bool{0: true}
		for _, o := range objects {
			inside := o.Box[0] >= 0 && o.Box[0] <= o.Box[2] && o.Box[2] <= 320 && o.Box[1] >= 0 && o.Box[1] <= o.Box[3] && o.Box[3] <= 320
			if seen[o.ID] || !inside || matched[o.ID] > 1 || (matched[o.ID] == 1) != (o.Unseen == 0) {
				t.Fatalf("%+v came from %+v", o, found)
			}
			seen[o.ID] = true
		}
	}
}

func TestTheStrongestAreKeptAtTheLimit(t *testing.T) {
	s := newScene(1)
	for round, offset := range []float64{0, 10} {
		s.play(0.01, 1, func(float64) (things []thing) {
			for i := range MaxTracks + 200 {
				b := box{20 + offset + float64(i%60)*30, 20 + float64(i/60)*30, 3 + 3*offset/2, 6}
				things = append(things, thing{fmt.Sprint(round, i), fmt.Sprint(round), b, 0.3 + float32(i)/2000})
			}
			return things
		})
		if len(s.objects) != MaxTracks || s.ids[fmt.Sprint(round, 199)] != nil || s.ids[fmt.Sprint(round, 200)] == nil {
			t.Fatalf("round %d: %d objects", round, len(s.objects))
		}
	}
}

// crowd returns a step of 50 people who walk in circles and cross, one in twenty missed, among 10 weak false boxes.
func crowd(fps float64) (step func() []Object) {
	random, tracker := rand.New(rand.NewPCG(1, 2)), New()
	frames, confident := make([][]vision.Detection, int(20*fps)), make([]bool, 60)
	for frame := range frames {
		for i := range confident {
			angle := 2*math.Pi*float64(frame)/float64(len(frames))*float64(1-i%2*2) + float64(i*i)
			b := box{330 + float64(i%10)*140 + 250*math.Cos(angle), 260 + float64(i/10)*130 + 150*math.Sin(angle), 40, 100}
			d := vision.Detection{Label: "person", Score: 0.8}
			if confident[i] = i >= 10; !confident[i] {
				b.x, b.y, d.Score = sceneWidth*random.Float64(), sceneHeight*random.Float64(), 0.15
			} else if random.IntN(20) == 0 {
				continue
			}
			b.x, b.y = b.x+2*random.NormFloat64(), b.y+2*random.NormFloat64()
			d.Box = b.clipped(sceneWidth, sceneHeight)
			frames[frame] = append(frames[frame], d)
		}
	}
	frame := 0
	step = func() []Object {
		frame++
		return tracker.Update(time.Duration(float64(frame)/fps*1e9), sceneWidth, sceneHeight, frames[frame%len(frames)], confident)
	}
	for range 2 * len(frames) {
		step()
	}
	return step
}

func TestAFrameAllocatesNothing(t *testing.T) {
	step := crowd(5)
	if allocations := testing.AllocsPerRun(100, func() { step() }); allocations > 0 || len(step()) < 50 {
		t.Errorf("%g allocations a frame, for %d objects", allocations, len(step()))
	}
}

func BenchmarkFiftyObjects(b *testing.B) {
	for _, fps := range []float64{30, 5, 1} {
		b.Run(fmt.Sprint(fps, "fps"), func(b *testing.B) {
			step := crowd(fps)
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
