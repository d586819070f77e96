package track

import "math"

// The motion model. Each figure is a standard deviation.
const (
	centreNoise = 0.035 // of a detector's centre, in sizes
	widthNoise  = 0.15  // of the logarithm of its width, which swings with arms and legs
	heightNoise = 0.07  // of the logarithm of its height
	widthDrift  = 0.15  // of the logarithm of the true width, after a second
	heightDrift = 0.1
	firstSpeed  = 0.6 // of a new object, in sizes a second
	fastSpeed   = 6.0 // of a new object that proves to be fast
	swerve      = 0.2 // of the change in speed after a second, in sizes a second
	fastSwerve  = 0.3 // the same, as a share of the speed
	// uprightSwerve scales vertical motion for a box taller than wide: it stands on a floor that is seen at a slant.
	uprightSwerve = 0.5
	// edgeShare is how much of a surprise in width or height is taken as an error of the centre.
	// A box that is cut short on one side has its centre off by half of what it lacks.
	edgeShare = 0.4
	// longestStep, in seconds, is as far as a speed says anything.
	longestStep = 10.0
)

// axis is a Kalman filter for one coordinate at a steady speed, in pixels and seconds.
type axis struct {
	at, speed                   float64
	variance, cross, speedError float64 // the covariance matrix
}

// predict takes the variance that the speed gains in a second.
func (a *axis) predict(step, noise float64) {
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
	a.at += gain * surprise
	a.speed += speedGain * surprise
	a.speedError -= speedGain * a.cross
	a.cross *= 1 - gain
	a.variance *= 1 - gain
}

func (a *axis) scale(by float64) {
	*a = axis{a.at * by, a.speed * by, a.variance * by * by, a.cross * by * by, a.speedError * by * by}
}

// extent is a Kalman filter for the logarithm of a width or a height.
type extent struct{ log, variance, pixels float64 }

func (e *extent) correct(measured, noise float64) {
	gain := e.variance / (e.variance + noise)
	e.log += gain * (measured - e.log)
	e.variance *= 1 - gain
	e.pixels = math.Exp(e.log)
}

func (e *extent) scale(by float64) { e.log, e.pixels = e.log+math.Log(by), e.pixels*by }

// motion estimates a box and its speed.
type motion struct {
	x, y axis
	w, h extent
}

func newMotion(s *sighting) motion {
	noise, speed := square(centreNoise*s.size()), square(firstSpeed*s.size())
	return motion{
		x: axis{at: s.x, variance: noise, speedError: speed},
		y: axis{at: s.y, variance: noise, speedError: speed * verticalShare(s.box)},
		w: extent{s.logW, square(widthNoise), s.w},
		h: extent{s.logH, square(heightNoise), s.h},
	}
}

// verticalShare is the variance of vertical motion, as a share of the horizontal.
func verticalShare(b box) float64 { return square(min(max(b.w/b.h, uprightSwerve), 1)) }

func (m *motion) box() box { return box{m.x.at, m.y.at, m.w.pixels, m.h.pixels} }

func (m *motion) predict(step float64) {
	step = min(step, longestStep)
	b := m.box()
	speed := square(m.x.speed) + square(m.y.speed)
	noise, fast := square(swerve*b.size()), square(fastSwerve)*speed
	m.x.predict(step, noise+fast)
	m.y.predict(step, (noise+fast)*verticalShare(b))
	// What moves fast may come nearer fast.
	growth := step * (1 + speed/square(b.size()))
	m.w.variance += growth * square(widthDrift)
	m.h.variance += growth * square(heightDrift)
}

// noise is the variance of a sighting's centre.
func (m *motion) noise(s *sighting) (x, y float64) {
	base := square(centreNoise * m.box().size())
	return base + square(edgeShare*(s.w-m.w.pixels)), base + square(edgeShare*(s.h-m.h.pixels))
}

func (m *motion) correct(s *sighting) {
	x, y := m.noise(s)
	m.x.correct(s.x, x)
	m.y.correct(s.y, y)
	m.w.correct(s.logW, square(widthNoise))
	m.h.correct(s.logH, square(heightNoise))
}
