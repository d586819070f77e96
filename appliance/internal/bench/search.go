package bench

import (
	"fmt"
	"log/slog"
)

// searchResolution ends a search when the answer is known to one part in so many, which is as far as runs agree.
const searchResolution = 32

// Search is the outcome of looking for the most cameras that the box carries.
type Search struct {
	Most   int     `json:"most"`
	Trials []Trial `json:"trials"`
}

// Trial is one count that a search tried.
type Trial struct {
	Count   int     `json:"count"`
	Share   float64 `json:"share"`
	P99Ms   float64 `json:"p99_ms"`
	Carried bool    `json:"carried"`
	Failures
}

// search doubles the count until it is too many, and then halves the gap. It returns the report of the most that
// were carried, or that of one camera. Errors in an overloaded trial count against that trial alone.
func search(try func(count int) (*Report, error), log *slog.Logger) (*Report, error) {
	var best *Report
	found := &Search{}
	for count, tooMany := 1, MaxCameras+1; tooMany-found.Most > max(found.Most/searchResolution, 1); {
		r, err := try(count)
		if err != nil {
			return nil, fmt.Errorf("with %s: %w", counted(count, "camera"), err)
		}
		trial := Trial{count, r.Cameras.Share, r.Latency.P99, r.Cameras.Carried, r.Failures}
		log.Info("tried", "cameras", count, "carried", trial.Carried)
		found.Trials = append(found.Trials, trial)
		if trial.Carried || best == nil {
			best = r
		}
		if trial.Carried {
			found.Most = count
		} else {
			tooMany = count
		}
		if count = (found.Most + tooMany) / 2; tooMany > MaxCameras {
			count = min(2*found.Most, MaxCameras)
		}
	}
	if best.Search = found; found.Most == MaxCameras {
		best.Notes = append(best.Notes, fmt.Sprintf("no more than %d cameras are tried", MaxCameras))
	}
	return best, nil
}
