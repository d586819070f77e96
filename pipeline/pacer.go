package pipeline

import "time"

// maxCredit bounds how far a slow schedule may catch up at once.
const maxCredit = time.Second

// pacer admits pictures at a capped rate. It is pure: time is passed in.
//
// It keeps a schedule, not a least gap, and a late picture leaves up to one period of credit for the next.
// A least gap would halve the rate of a camera that runs at the cap, whenever a picture came a little early.
type pacer struct {
	period time.Duration // 0 admits all
	next   time.Time     // zero before the first picture
	owed   bool          // a picture was admitted while the one before still waited
}

func (p *pacer) admit(now time.Time) bool {
	switch {
	case p.next.IsZero():
		p.next = now.Add(p.period)
	case now.Before(p.next):
		return false
	default:
		late := now.Sub(p.next)
		p.next = now.Add(p.period - min(late, p.period, maxCredit))
	}
	return true
}

// postpone keeps an admission that cannot be used now, so that one long wait for a turn costs no picture.
// It has room for one.
func (p *pacer) postpone() (ok bool) {
	ok = p.period > 0 && !p.owed
	p.owed = p.period > 0
	return ok
}

// makeUp uses the admission that was postponed, if there is one.
func (p *pacer) makeUp() (ok bool) {
	ok, p.owed = p.owed, false
	return ok
}

// reset admits the next picture at once.
func (p *pacer) reset() { p.next, p.owed = time.Time{}, false }
