package track

import (
	"fmt"
	"math"
	"testing"
)

func TestWalkersWhoPassKeepTheirIDs(t *testing.T) {
	forScenes(t, []float64{30, 5, 2, 1}, func(t *testing.T, s *scene, fps float64) {
		s.play(12, fps, func(at float64) []thing {
			return []thing{person("east", 400+80*at, 500), person("west", 1400-80*at, 510)}
		})
		s.wantOneTrackEach(t, 2)
	})
}

func TestAFrameEveryFiveSecondsIsEnough(t *testing.T) {
	forScenes(t, []float64{0.2}, func(t *testing.T, s *scene, fps float64) {
		s.play(60, fps, func(at float64) []thing {
			return []thing{person("slow", 200+20*at, 800), person("a", 300, 200), person("b", 360, 200)}
		})
		s.wantOneTrackEach(t, 3)
		s.play(5, fps, still(person("new", 1800, 100)))
		if len(s.ids["new"]) != 1 {
			t.Error("an object was not reported in the only frame that shows it")
		}
	})
}

func TestFastVehiclesAreHeldWithoutOverlap(t *testing.T) {
	for _, lengths := range []float64{1.1, 1.5, 2, 3} { // in each frame
		t.Run(fmt.Sprint(lengths), func(t *testing.T) {
			forScenes(t, []float64{5}, func(t *testing.T, s *scene, fps float64) {
				s.play(6, fps, func(at float64) []thing {
					way := 100 * lengths * fps * at
					return []thing{
						{"first", "car", box{way, 400, 100, 50}, 0.8},
						{"second", "car", box{way - 100*lengths*3.3, 400, 100, 50}, 0.8},
						{"oncoming", "car", box{sceneWidth - way, 480, 100, 50}, 0.8},
						{"parked", "car", box{900, 330, 100, 50}, 0.8},
					}
				})
				s.wantOneTrackEach(t, 4)
			})
		})
	}
}

func TestAVehicleIsHeldAsItComesNear(t *testing.T) {
	forScenes(t, []float64{25, 5}, func(t *testing.T, s *scene, fps float64) {
		s.play(4.5, fps, func(at float64) []thing {
			scale := 1000 / (50 - 10*at) // pixels to the metre, at 10 m/s from 50 m
			return []thing{{"car", "car", box{900 + 3*scale, 200 + 3*scale, 2 * scale, 1.5 * scale}, 0.8}}
		})
		s.wantOneTrackEach(t, 1)
	})
}

func TestSuddenStartsStopsAndTurnsAreFollowed(t *testing.T) {
	for _, speed := range []float64{100, 200, 300} {
		t.Run(fmt.Sprint(speed), func(t *testing.T) {
			forScenes(t, []float64{30, 10, 5}, func(t *testing.T, s *scene, fps float64) {
				x := 300.0
				for _, direction := range []float64{0, 1, 0, 1, -1, 0} {
					s.play(2, fps, func(float64) []thing {
						x += direction * speed / fps
						return []thing{person("runner", x, 500)}
					})
				}
				s.wantOneTrackEach(t, 1)
			})
		})
	}
}

func TestADenseBeltIsNotSeenToRunBackwards(t *testing.T) {
	forScenes(t, []float64{5}, func(t *testing.T, s *scene, fps float64) {
		s.play(12, fps, func(at float64) (things []thing) {
			for i := range 12 { // each moves 0.6 of the way to the next in a frame
				things = append(things, thing{fmt.Sprint(i), "carton", box{450*at - 150*float64(i), 500, 80, 60}, 0.8})
			}
			return things
		})
		s.wantOneTrackEach(t, 12)
	})
}

func TestABeltThatStartsDoesNotCarryOffItsOperator(t *testing.T) {
	forScenes(t, []float64{25, 5}, func(t *testing.T, s *scene, fps float64) {
		way := 0.0
		for _, speed := range []float64{0, 200, 0, 200} {
			s.play(2, fps, func(float64) []thing {
				way += speed / fps
				things := []thing{person("operator", 700, 300)}
				for i := range 6 {
					things = append(things, thing{fmt.Sprint(i), "carton", box{100 + way + 150*float64(i), 500, 80, 60}, 0.8})
				}
				return things
			})
		}
		s.wantOneTrackEach(t, 7)
	})
}

func TestACameraThatSwaysLosesNobody(t *testing.T) {
	forScenes(t, []float64{30, 10}, func(t *testing.T, s *scene, fps float64) {
		s.play(8, fps, func(at float64) (things []thing) {
			sway := min(at/2, 1)
			dx, dy := sway*(100*math.Sin(at)+10*s.random.NormFloat64()), sway*10*s.random.NormFloat64()
			for i := range 8 {
				things = append(things, person(fmt.Sprint(i), 400+70*float64(i)+dx, 500+dy))
			}
			return things
		})
		s.wantOneTrackEach(t, 8)
	})
}

func TestAWalkerIsFoundAgainPastAPillar(t *testing.T) {
	forScenes(t, []float64{30, 5, 2}, func(t *testing.T, s *scene, fps float64) {
		s.play(7, fps, func(at float64) []thing {
			if at > 3 && at < 4.5 {
				return nil
			}
			return []thing{person("walker", 400+80*at, 500)}
		})
		s.wantOneTrackEach(t, 1)
	})
}

func TestWhoeverComesInIsNotWhoLeft(t *testing.T) {
	forScenes(t, []float64{30, 5}, func(t *testing.T, s *scene, fps float64) {
		s.play(4, fps, func(at float64) []thing { return []thing{person("out", 300-100*at, 500)} })
		s.play(3, fps, func(at float64) []thing { return []thing{person("in", 100*at, 500)} })
		s.wantOneTrackEach(t, 2)
	})
}

func TestAFarJumpIsAnotherObject(t *testing.T) {
	forScenes(t, []float64{30, 5, 1}, func(t *testing.T, s *scene, fps float64) {
		s.play(3, fps, still(person("here", 400, 500)))
		s.play(3, fps, still(person("there", 800, 500)))
		s.wantOneTrackEach(t, 2)
	})
}
