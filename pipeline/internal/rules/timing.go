package rules

import "time"

// streak measures how long something has been so without a break, from the first frame that showed it.
type streak struct {
	frames int
	length time.Duration
}

func (s *streak) note(so bool, step time.Duration) {
	switch {
	case !so:
		*s = streak{}
	case s.frames > 0:
		s.length += step
		fallthrough
	default:
		s.frames++
	}
}

// lasted wants a time, and also that many frames, so that at a low rate one odd frame proves nothing.
func (s streak) lasted(length time.Duration, frames int) bool {
	return s.frames >= frames && s.length >= length
}

// latch is a boolean with an off delay.
type latch struct {
	on     bool
	absent streak
}

// update turns the latch on if raise. It goes off once its cause is not even presumed, and has not been seen for offDelay.
func (l *latch) update(raise, seen, presumed bool, step, offDelay time.Duration) (changed bool) {
	was := l.on
	l.absent.note(!seen, step)
	l.on = raise || l.on && (presumed || !l.absent.lasted(offDelay, 1))
	return l.on != was
}
