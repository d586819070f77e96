package pipeline

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMediaClock(t *testing.T) {
	const period = 200 * ms
	even := func(i int) time.Duration { return time.Duration(i) * period }
	from50 := func(shift time.Duration) func(int) time.Duration {
		return func(i int) time.Duration { return even(i) + shift*time.Duration(min(i/50, 1)) }
	}
	for name, c := range map[string]struct {
		stamp, arrival func(i int) time.Duration
		settledBy      int // every step from this picture on is one period
	}{
		"uneven arrival": {even, func(i int) time.Duration { return even(i) + time.Duration(i%3)*90*ms }, 1},
		"held up, then all at once": {even, func(i int) time.Duration {
			if i > 50 && i < 58 {
				return even(58)
			}
			return even(i)
		}, 1},
		"restart":             {from50(-10 * time.Second), even, 1},
		"jump ahead":          {from50(time.Hour), even, 1},
		"wrap":                {from50(-(1 << 33) * time.Second / 90000), even, 1},
		"standing still":      {func(int) time.Duration { return 0 }, even, 1},
		"running back":        {func(i int) time.Duration { return -even(i) }, even, 1},
		"twice as fast":       {func(i int) time.Duration { return 2 * even(i) }, even, 6},
		"90 times as fast":    {func(i int) time.Duration { return 90 * even(i) }, even, 1},
		"90 times as slow":    {func(i int) time.Duration { return even(i) / 90 }, even, 6},
		"a fifth too fast":    {func(i int) time.Duration { return even(i) * 6 / 5 }, even, 52},
		"first group at once": {even, func(i int) time.Duration { return max(even(i-8), 0) }, 1},
	} {
		var clock mediaClock
		var last time.Duration
		began := time.Now()
		for i := range 100 {
			now := clock.advance(c.stamp(i), began.Add(c.arrival(i)), false)
			if i >= c.settledBy && now-last != period {
				t.Errorf("%s: picture %d is %v after the last", name, i, now-last)
				break
			}
			last = now
		}
	}
}

func TestMediaClockCountsABreakByArrival(t *testing.T) {
	var clock mediaClock
	began := time.Now()
	clock.advance(0, began, true)
	if got := clock.advance(40*ms, began.Add(time.Second), true); got != time.Second {
		t.Errorf("got %v", got)
	}
}

func TestMediaClockRisesAndKeepsNearRealTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var clock mediaClock
		began := time.Now()
		var stamp, elapsed time.Duration
		last := clock.advance(0, began, true)
		for i := range time.Duration(50) {
			stamp += time.Duration(rapid.Int64Range(-1e7, 1e7).Draw(t, "stamp")) * ms
			elapsed += time.Duration(rapid.Int64Range(0, 1e4).Draw(t, "arrival")) * ms
			now := clock.advance(stamp, began.Add(elapsed), rapid.Bool().Draw(t, "break"))
			if now <= last || (now-elapsed).Abs() > maxLead+(i+1)*leastStep {
				t.Fatalf("%v follows %v, after %v", now, last, elapsed)
			}
			last = now
		}
	})
}
