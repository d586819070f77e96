package pipeline

import (
	"slices"
	"time"

	"gantry/pipeline/count"
)

// Quality says whether a camera's counts can be believed.
type Quality string

// The qualities. Only Good comes with counts.
const (
	Good  Quality = "good"
	Stale Quality = "stale" // connected, but the newest result is too old, or results are too far apart to count lines
	Bad   Quality = "bad"
)

// Reason is the cause of a camera's Quality.
type Reason int

// The reasons. Their codes are published, so a new one goes at the end.
const (
	ReasonOK Reason = iota
	ReasonStarting
	ReasonStopped
	ReasonOffline
	ReasonLoginRefused
	ReasonWaitingForKeyframe
	ReasonTooOld
	ReasonDetectorFailed
	ReasonFrozen
	ReasonCovered
	ReasonDark
	ReasonBlurred
	ReasonMoved
)

var reasonNames = [...]string{
	"ok", "starting", "stopped", "offline", "login_refused", "waiting_for_keyframe", "too_old", "detector_failed",
	"frozen", "covered", "dark", "blurred", "moved",
}

// String is the published name, such as "login_refused".
func (r Reason) String() string {
	if r < 0 || int(r) >= len(reasonNames) {
		return "unknown"
	}
	return reasonNames[r]
}

// Code is the published number.
func (r Reason) Code() int { return int(r) }

func (r Reason) quality() Quality {
	switch r {
	case ReasonOK:
		return Good
	case ReasonTooOld:
		return Stale
	default:
		return Bad
	}
}

// State is what a camera sees, and whether that can be believed.
type State struct {
	Camera string
	// Time is when the state was taken.
	Time    time.Time
	Quality Quality
	Reason  Reason
	// Counts is nil unless Quality is Good, and then holds every configured label. It is shared: do not change it.
	Counts map[string]int
	// Zones and Rules are nil unless Quality is Good, and then hold every configured one by name. They are shared too.
	Zones map[string]count.ZoneState
	Rules map[string]bool
	// Classes is nil unless Quality is Good, and then holds the answer of each Reading by its name. It is shared too.
	Classes map[string]Class
	// Warnings are the faults of the picture whose checks are set to Warn, in order of code. They are shared too.
	Warnings []Reason
	// Blind is the total time, up to Time, that the camera has run with another quality than Good.
	Blind time.Duration
}

// differs ignores the times. newSight says whether the two were made from different sights.
func (s *State) differs(last *State, newSight bool) bool {
	return s.Reason != last.Reason || newSight && s.Quality == Good || !slices.Equal(s.Warnings, last.Warnings)
}
