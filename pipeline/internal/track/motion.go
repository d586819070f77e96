package track

import "math"

// How a detector's boxes stray, as standard deviations. Those of widths and heights are of their logarithms.
const (
	centreNoise = 0.035 // in sizes
	widthNoise  = 0.12  // arms and legs swing
	heightNoise = 0.07
	cutNoise    = 0.3 // of a side that the picture's edge cuts short
	// edgeShare is how much of a surprise in width or height is taken as an error of the centre.
	// A box that is cut short on one side has its centre off by half of what it lacks.
	edgeShare = 0.4
	// sizeShare is how much of that surprise is taken as an error of the size: the box may be half hidden, or hold two.
	sizeShare = 0.5
)

// How objects move, as standard deviations after a second.
const (
	firstSpeed = 0.6 // of a new object, in sizes a second
	swerve     = 0.2 // of the change in speed, in sizes a second
	fastSwerve = 0.3 // the same, as a share of the speed
	// uprightSwerve scales vertical motion for a box taller than wide: it stands on a floor that is seen at a slant.
	uprightSwerve = 0.5

	widthDrift   = 0.15 // of the logarithm of the width
	heightDrift  = 0.06
	firstGrowth  = 0.1  // of the rate at which a new object grows
	growthSwerve = 0.08 // of the change in that rate
)

// How long a trend is trusted.
const (
	longestStep  = 10.0 // seconds for which a speed says anything
	growthReach  = 0.4  // the most seconds of growth in one step
	growthMemory = 2.0  // seconds in which a rate of growth fades to about a third
	lagWeight    = 0.2  // of the newest surprise in an axis's lag
	lagGain      = 2.0  // how much a lag loosens the speed
)

// axis is a Kalman filter for one coordinate at a steady speed, in pixels and seconds.
type axis struct {
	at, speed                   float64
	variance, cross, speedError float64 // the covariance matrix
	// lag is the mean of recent surprises, in standard deviations. Far from 0, it shows that the speed is changing.
	lag float64
}

// predict takes the variance that the speed gains in a second.
func (a *axis) predict(step, noise float64) {
	noise *= 1 + lagGain*a.lag*a.lag
	a.at += a.speed * step
	a.variance += step * (2*a.cross + step*(a.speedError+step*noise/3))
	a.cross += step * (a.speedError + step*noise/2)
	a.speedError += step * noise
}

// loosen adds variance to the speed as it was some seconds ago.
func (a *axis) loosen(seconds, variance float64) {
	a.variance += seconds * seconds * variance
	a.cross += seconds * variance
	a.speedError += variance
}

func (a *axis) correct(measured, noise float64) {
	gain, speedGain := a.variance/(a.variance+noise), a.cross/(a.variance+noise)
	surprise := measured - a.at
	a.lag += lagWeight * (surprise/math.Sqrt(a.variance+noise) - a.lag)
	a.at += gain * surprise
	a.speed += speedGain * surprise
	a.speedError -= speedGain * a.cross
	a.cross *= 1 - gain
	a.variance *= 1 - gain
}

func (a *axis) scale(by float64) {
	*a = axis{a.at * by, a.speed * by, a.variance * by * by, a.cross * by * by, a.speedError * by * by, a.lag}
}

// motion estimates a box and its speed.
type motion struct {
	x, y axis
	// logW has no speed of its own: a box grows as a whole, and its height shows that best.
	logW, logH axis
	w, h       float64
	cut        cut // of its last sighting
}

// cut says whether the picture's edge cuts a box's width or height short.
type cut struct{ w, h bool }

func newMotion(s *sighting) motion {
	noise, speed := square(centreNoise*s.size()), square(firstSpeed*s.size())
	return motion{
		x:    axis{at: s.x, variance: noise, speedError: speed},
		y:    axis{at: s.y, variance: noise, speedError: speed * verticalShare(s.box)},
		logW: axis{at: s.logW, variance: square(widthNoise)},
		logH: axis{at: s.logH, variance: square(heightNoise), speedError: square(firstGrowth)},
		w:    s.w, h: s.h, cut: s.cut,
	}
}

// verticalShare is the variance of vertical motion, as a share of the horizontal.
func verticalShare(b box) float64 { return square(min(max(b.w/b.h, uprightSwerve), 1)) }

func (m *motion) box() box { return box{m.x.at, m.y.at, m.w, m.h} }

func (m *motion) predict(step float64) {
	step = min(step, longestStep)
	b := m.box()
	speed := square(m.x.speed) + square(m.y.speed)
	noise, fast := square(swerve*b.size()), square(fastSwerve)*speed
	m.x.predict(step, noise+fast)
	m.y.predict(step, (noise+fast)*verticalShare(b))
	// What moves fast may come nearer fast.
	pace := 1 + speed/square(b.size())
	growing := min(step, growthReach)
	growth := m.logH.speed * growing
	m.logH.predict(growing, pace*square(growthSwerve))
	m.logH.speed *= math.Exp(-step / growthMemory)
	m.logH.variance += step * pace * square(heightDrift)
	m.logW.at += growth
	m.logW.variance += step * pace * square(widthDrift)
	factor := math.Exp(growth)
	m.w, m.h = m.w*factor, m.h*factor
}

// noise is the variance of a sighting's centre.
func (m *motion) noise(s *sighting) (x, y float64) {
	base := square(centreNoise * max(m.w, m.h))
	return base + square(edgeShare*(s.w-m.w)), base + square(edgeShare*(s.h-m.h))
}

// slack is the variance that the picture's edge adds to the logarithms of width and height.
func (m *motion) slack(s *sighting) (w, h float64) {
	if m.cut.w || s.cut.w {
		w = square(cutNoise)
	}
	if m.cut.h || s.cut.h {
		h = square(cutNoise)
	}
	return w, h
}

func (m *motion) correct(s *sighting) {
	x, y := m.noise(s)
	m.x.correct(s.x, x*s.blur)
	m.y.correct(s.y, y*s.blur)
	w, h := m.slack(s)
	m.logW.variance += w
	m.logH.variance += h
	m.logW.correct(s.logW, s.blur*square(widthNoise)+square(sizeShare*(s.logW-m.logW.at)))
	m.logH.correct(s.logH, s.blur*square(heightNoise)+square(sizeShare*(s.logH-m.logH.at)))
	m.w, m.h, m.cut = math.Exp(m.logW.at), math.Exp(m.logH.at), s.cut
}

func (m *motion) scale(x, y float64) {
	m.x.scale(x)
	m.y.scale(y)
	m.logW.at += math.Log(x)
	m.logH.at += math.Log(y)
	m.w, m.h = m.w*x, m.h*y
}
