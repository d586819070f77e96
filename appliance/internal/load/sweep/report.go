package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/load"
	"gantry/appliance/internal/plot"
)

const reportSchema = 1

// Report is the outcome of a sweep. Its JSON is described in docs/load.md.
type Report struct {
	Schema    int       `json:"schema"`
	Benchmark string    `json:"benchmark"`
	Started   time.Time `json:"started"`
	URL       string    `json:"url"`
	Server    string    `json:"server,omitempty"`
	Model     string    `json:"model"`
	Version   string    `json:"version,omitempty"`
	Batch     int       `json:"batch"`
	// Data is the file or folder that the inputs came from, or "random". Inputs are those of the first request.
	Data             string   `json:"data"`
	Inputs           []Input  `json:"inputs"`
	DistinctRequests int      `json:"distinct_requests"`
	Levels           []Level  `json:"levels"`
	Interrupted      bool     `json:"interrupted,omitempty"`
	Notes            []string `json:"notes,omitempty"`
}

// Input is a tensor as it was sent.
type Input struct {
	Name  string  `json:"name"`
	Type  string  `json:"datatype"`
	Shape []int64 `json:"shape"`
}

// Level is what one amount of load gave.
type Level struct {
	load.Result
	InferencesPerSecond float64 `json:"inferences_per_second"`
	// ClientLimited means that the figures say more of this client than of the server.
	ClientLimited bool     `json:"client_limited"`
	Steps         []Step   `json:"steps,omitempty"`
	Notes         []string `json:"notes,omitempty"`
}

// judge notes what the figures alone do not show.
func (l *Level) judge(maxInFlight int, sameMachine, interrupted bool) {
	const busy, sharing, lateShare, lateMilliseconds = 0.8, 0.3, 0.25, 1.0
	note := func(format string, values ...any) { l.Notes = append(l.Notes, fmt.Sprintf(format, values...)) }
	if l.Errors > 0 {
		var kinds []string
		for _, kind := range slices.Sorted(maps.Keys(l.ErrorsByKind)) {
			kinds = append(kinds, fmt.Sprintf("%d %s", l.ErrorsByKind[kind], kind))
		}
		note("errors: %s; the first: %s", strings.Join(kinds, ", "), l.FirstError)
	}
	a := l.Arrivals
	switch {
	case a != nil && !a.Sustained && l.Errors > 0:
		note("the rate was not sustained: %d requests were due and %d succeeded", a.Due, l.Requests)
	case a != nil && !a.Sustained:
		note("the rate was not sustained: %d requests were due and %d succeeded, so the latency depends on the length of the run", a.Due, l.Requests)
	case len(l.Windows) < load.StableWindows:
		note("too short to tell whether it was stable")
	case !l.Stable:
		var rates, medians []string
		for _, w := range l.Windows[len(l.Windows)-load.StableWindows:] {
			rates, medians = append(rates, plot.Number(w.PerSecond)), append(medians, plot.Number(w.Latency.P50))
		}
		note("not stable after %.1f s: the last windows had %s requests/s and a p50 of %s ms; raise --warm-up or --duration",
			l.Seconds, strings.Join(rates, ", "), strings.Join(medians, ", "))
	}
	if a != nil && a.Held > 0 {
		note("requests waited in the client, as %d were in flight; if the server takes more at once, raise --max-in-flight", maxInFlight)
	}
	if l.Unfinished > 0 && !interrupted {
		note("requests still unanswered at the end: %d", l.Unfinished)
	}
	if l.Requests > 0 && l.Requests < 100 {
		note("under 100 requests, so p99 is little more than the slowest; raise --duration")
	}
	switch {
	case l.ClientLoad > busy:
		l.ClientLimited = true
		note("the client was the limit: it used %.0f%% of its processors", 100*l.ClientLoad)
	case a != nil && a.Lag.P95 > max(lateMilliseconds, lateShare*l.Latency.P95):
		l.ClientLimited = true
		note("the client was the limit: it sent one request in 20 over %s ms late, which counts in the latency", plot.Number(a.Lag.P95))
	case sameMachine && l.ClientLoad > sharing:
		note("the client took %.0f%% of the processors that it shares with the server; run it on another machine", 100*l.ClientLoad)
	}
}

// Err is not nil if any request failed.
func (r *Report) Err() error {
	var count uint64
	first := ""
	for _, l := range slices.Backward(r.Levels) {
		if l.Errors > 0 {
			count, first = count+l.Errors, l.FirstError
		}
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("the run had errors (%d); the first: %s", count, first)
}
