package pipeline

import "time"

// health decides a camera's State from what has happened to it. It is pure: time is passed in.
type health struct {
	pictureTimeout, maxResultAge time.Duration

	ended          Reason // why the camera runs no more, or ReasonOK while it runs
	link           Reason // ReasonOK while decodable packets arrive, otherwise why not
	lastPacket     time.Time
	detectorFailed bool

	// A spell is an unbroken run of decodable packets. Only a picture of the present spell can make the camera good.
	spellStart time.Time
	resultTime time.Time
	sight      *sight // nil until this spell has a result
	lapses     lapses

	state State
	shown *sight // in state
}

func newHealth(config *CameraConfig, now time.Time) *health {
	return &health{
		pictureTimeout: config.PictureTimeout, maxResultAge: config.MaxResultAge, link: ReasonStarting, lastPacket: now,
		lapses: newLapses(config), state: State{Camera: config.Name, Time: now, Quality: Bad, Reason: ReasonStarting},
	}
}

// packet notes an arrival, and reports whether it begins a spell.
func (h *health) packet(received time.Time, keyframe, afterGap bool) (newSpell bool) {
	if received.Sub(h.lastPacket) > h.pictureTimeout {
		h.sight, h.spellStart, newSpell = nil, received, true
	}
	h.lastPacket = received
	switch {
	case !keyframe && (afterGap || h.link != ReasonOK):
		h.link = ReasonWaitingForKeyframe
		return false
	case h.link != ReasonOK:
		h.link, h.sight, h.spellStart = ReasonOK, nil, received
		return true
	}
	return newSpell
}

// disconnected notes the end of a connection, or a failure to make one.
func (h *health) disconnected(loginRefused bool) {
	h.link = ReasonOffline
	if loginRefused {
		h.link = ReasonLoginRefused
	}
}

// current reports whether a picture that arrived at that time belongs to the present spell.
func (h *health) current(received time.Time) bool {
	return h.link == ReasonOK && !received.Before(h.spellStart)
}

// foresee reports whether the camera will be blind even with a sound picture that arrived at that time,
// and whether it is blind until then.
func (h *health) foresee(received, now time.Time) (blind, resumed bool) {
	with := *h
	with.result(received, now, &sight{})
	return !h.current(received) || with.reason(now) != ReasonOK, h.reason(now) != ReasonOK
}

// result notes what was seen in a picture that arrived at that time.
func (h *health) result(received, now time.Time, seen *sight) {
	h.detectorFailed = false
	if h.current(received) {
		h.resultTime, h.sight = received, seen
		h.lapses.result(received, now)
	}
}

// observe returns the state now, and whether it differs from the last one in more than its times.
func (h *health) observe(now time.Time) (state State, changed bool) {
	last := h.state
	h.state.Time, h.state.Reason = now, h.reason(now)
	h.sight.describe(&h.state)
	if last.Quality != Good && last.Reason != ReasonStopped {
		h.state.Blind += now.Sub(last.Time)
	}
	changed, h.shown = h.state.differs(&last, h.sight != h.shown), h.sight
	return h.state, changed
}

func (h *health) reason(now time.Time) Reason {
	switch {
	case h.ended != ReasonOK:
		return h.ended
	case h.link == ReasonLoginRefused:
		return h.link
	case now.Sub(h.lastPacket) > h.pictureTimeout:
		return ReasonOffline
	case h.link != ReasonOK:
		return h.link
	case h.detectorFailed:
		return ReasonDetectorFailed
	case h.sight != nil && now.Sub(h.resultTime) <= h.maxResultAge && !h.lapses.tooMany:
		return h.sight.fault
	case h.sight != nil || now.Sub(h.spellStart) > h.maxResultAge || h.state.Reason == ReasonOK:
		return ReasonTooOld
	}
	// The spell's first result is on its way. Until then the camera stays blind for the reason it had.
	return h.state.Reason
}

// peek is observe without its effect, so that a change is still reported by the next one.
func (h *health) peek(now time.Time) State {
	spare := *h
	state, _ := spare.observe(now)
	return state
}
