package pipeline

import "time"

// Quality says whether a camera's counts can be believed.
type Quality string

// The qualities. Only Good comes with counts.
const (
	Good  Quality = "good"
	Stale Quality = "stale" // connected, but the newest result is too old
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
	// Blind is the total time, up to Time, that the camera has run with another quality than Good.
	Blind time.Duration
}
