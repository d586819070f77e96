package rules

import (
	"math"
	"time"

	"gantry/pipeline/count"
)

const (
	// An object that stays more than restMargins past a line or a border for restTime has passed it, though narrowly.
	restMargins          = 0.25
	restTime, restFrames = 2 * time.Second, 4
	// dithering is how often an object may change sides within its margin before that is doubled.
	dithering = 3
)

type line struct {
	index  int
	config count.Line
	filter

	from, along, right point // along and right are unit vectors
	length             float64
}

func (l *line) layOut(c canvas) {
	l.from = c.place(l.config.From)
	span := c.place(l.config.To).minus(l.from)
	l.length = span.length()
	l.along = span.times(1 / l.length)
	l.right = point{-l.along.y, l.along.x} // y runs down the picture
}

// path is how a subject has moved about one line. Sides are -1 for the left and 1 for the right.
type path struct {
	side int // on which it is counted to be; 0 before it has been on either
	// firm says that it has been a whole margin out on that side, and counted that a crossing put it there.
	firm, counted bool

	last     point // its last anchor that was not exactly on the line
	lastSide int
	// Since it was last surely on a side: how often it changed sides, and the sum of the changes between the line's ends.
	changes, through int
	fits             bool // its size passed the filter at one of those

	beyond, resting streak
}

// follow takes the subject to its next box.
func (l *line) follow(e *Engine, s *subject, b box) {
	p := &s.paths[l.index]
	at := e.canvas.anchor(b, l.anchor)
	offset := at.minus(l.from).dot(l.right)
	if offset == 0 {
		p.beyond, p.resting = streak{}, streak{}
		return
	}
	side := int(math.Copysign(1, offset))
	if p.side == 0 {
		p.side, p.lastSide = side, side
	}
	if side != p.lastSide {
		p.changes, p.beyond = p.changes+1, streak{}
		if l.between(p.last, at) {
			p.through += side
			p.fits = p.fits || l.fit(e.canvas.share(b), 1)
		}
	}
	p.last, p.lastSide = at, side

	margins := math.Abs(offset) / b.margin(l.right)
	p.resting.note(side != p.side && margins > restMargins, e.step)
	if p.changes >= dithering {
		margins /= 2
	}
	p.beyond.note(margins > 1, e.step)
	switch {
	case margins > 2 || p.beyond.frames > 1:
		l.settle(e, s, true)
	case margins > 1 && side == p.side:
		p.firm = true
	case p.firm && p.resting.lasted(restTime, restFrames):
		l.settle(e, s, false)
	}
}

// between reports whether a step from one side to the other passes between the line's ends.
func (l *line) between(a, b point) bool {
	a, b = a.minus(l.from), b.minus(l.from)
	part := a.dot(l.right) / (a.dot(l.right) - b.dot(l.right))
	where := a.dot(l.along) + part*b.minus(a).dot(l.along)
	return where >= 0 && where <= l.length
}

// end counts a subject that was last seen just past the line, unless it had been loitering on it.
func (l *line) end(e *Engine, s *subject) {
	p := &s.paths[l.index]
	if p.lastSide == p.side {
		return
	}
	if p.changes == 1 && (p.firm || p.beyond.frames > 0) || p.firm && p.resting.lasted(0, restFrames) {
		l.settle(e, s, false)
	}
}

// settle takes the subject to be on the side where it was last seen, and counts it if it came there through the line.
// A narrow crossing is not firm, and only a whole margin can undo it: that is what keeps a loiterer from being counted again.
func (l *line) settle(e *Engine, s *subject, firm bool) {
	p := &s.paths[l.index]
	// One that appeared on the line and dithered there came from neither side.
	cameFromSide := p.firm || p.counted || p.changes == 1
	crossed := p.lastSide != p.side && p.through*p.lastSide > 0 && cameFromSide
	if crossed && p.fits && s.best > l.bars[s.class] {
		direction := count.In
		if p.lastSide < 0 {
			direction = count.Out
		}
		e.emit(count.Event{Kind: count.LineCrossed, Line: l.config.Name, Direction: direction}, s)
	}
	*p = path{side: p.lastSide, firm: firm, counted: crossed, last: p.last, lastSide: p.lastSide}
}
