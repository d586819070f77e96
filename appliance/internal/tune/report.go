package tune

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"gantry/appliance/internal/plot"
)

// Report is the result of a search. Its JSON is a stored format.
type Report struct {
	Schema  int    `json:"schema"`
	Model   string `json:"model"`
	Network string `json:"network"`
	Engine  string `json:"engine,omitempty"`
	// Memory says what the trials' memory counts.
	Memory string `json:"memory"`
	Limits Limits `json:"limits"`
	// Margin is the fraction by which a pick's p99 is at least under the limit.
	Margin float64 `json:"margin"`
	Full   bool    `json:"full"`
	// Points is how many trials a sweep needs to measure each once.
	Points  int       `json:"points"`
	Seconds float64   `json:"took_s"`
	Pick    *Standing `json:"pick,omitempty"`
	Nearest *Standing `json:"nearest,omitempty"`
	// Config and Page are the files that were written.
	Config string   `json:"config,omitempty"`
	Page   string   `json:"html,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Trials []Trial  `json:"trials"`

	name     string
	measured []Standing // fastest first
}

func newReport(o Options, f facts, s *search, notes []string, took time.Duration) *Report {
	r := &Report{
		Schema: 1, Model: o.Model, Network: f.Network, Engine: f.Engine, Memory: f.Memory, Limits: o.Limits, Margin: s.margin, Full: o.Full,
		Points: len(s.standings), Seconds: took.Seconds(), Pick: s.pick(), Notes: notes, Trials: s.trials, name: o.Name,
		measured: slices.DeleteFunc(slices.Clone(s.standings), func(st Standing) bool { return st.Trials == 0 }),
	}
	slices.SortStableFunc(r.measured, func(a, b Standing) int { return cmp.Compare(b.PerSecond, a.PerSecond) })
	if f.MadeUpPicture {
		r.Notes = append(r.Notes, "The picture was a made-up 720p JPEG. Give stills from your cameras with --images for truer figures.")
	}
	if failures := r.failures(); len(failures) > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%d trials failed. The first was %s: %s", len(failures), failures[0].Point, firstLine(failures[0].Error)))
	}
	if r.Pick == nil {
		r.Nearest = s.nearest()
	} else if r.Pick.Batch < f.MaxBatch {
		r.Notes = append(r.Notes, fmt.Sprintf("With this config %s refuses a request of more than %d items, where it now takes %d.",
			f.Network, r.Pick.Batch, f.MaxBatch))
	}
	return r
}

func (r *Report) failures() []Trial {
	return slices.DeleteFunc(slices.Clone(r.Trials), func(t Trial) bool { return t.Failure == "" })
}

func (l Limits) String() string {
	text := fmt.Sprintf("a p99 of %g ms", l.P99Ms)
	if l.MemoryBytes > 0 {
		text += " and " + megabytes(l.MemoryBytes) + " MB"
	}
	return text
}

func (s *Standing) summary() string {
	return fmt.Sprintf("%s: %s", s.Point, figures(s.PerSecond, s.P99Ms, s.MemoryBytes))
}

// shortfall says why there is no pick.
func (r *Report) shortfall() error {
	if r.Nearest == nil {
		return fmt.Errorf("no trial of %s succeeded, so no config was written; the first was %s: %s", r.Model, r.Trials[0].Point, r.Trials[0].Error)
	}
	how, cure := "", "raise the limit"
	if r.Nearest.excess(r.Limits) <= 1 {
		how, cure = fmt.Sprintf(" in %d trials with %.0f%% to spare", confirmations, 100*r.Margin), "raise the limit, or --duration for less noise"
	}
	return fmt.Errorf("no setting kept %s%s, so no config was written; the nearest was %s; %s", r.Limits, how, r.Nearest.summary(), cure)
}

func (r *Report) verdict(s Standing) string {
	switch {
	case r.Pick != nil && s.Point == r.Pick.Point:
		return "picked"
	case r.Nearest != nil && s.Point == r.Nearest.Point:
		return "nearest"
	case s.ruledOut:
		return "failed later"
	case !r.Limits.fits(s.MemoryBytes):
		return "over memory"
	case s.P99Ms > r.Limits.P99Ms:
		return "over p99"
	case !s.holds(r.Limits, r.Margin) || s.WorstP99Ms > r.Limits.P99Ms:
		return "too near p99"
	}
	return ""
}

func (r *Report) table(title string, standings []Standing) plot.Table {
	t := plot.Table{Title: title, Head: []string{"batch", "delay", "instances", "concurrency", "requests/s", "p99 ms", "memory MB", "mean batch", "trials", ""}}
	for _, s := range standings {
		t.Rows = append(t.Rows, []string{
			strconv.Itoa(s.Batch), s.delay().String(), strconv.Itoa(s.Instances), strconv.Itoa(s.Concurrency), plot.Number(s.PerSecond),
			plot.Number(s.P99Ms), megabytes(s.MemoryBytes), plot.Number(s.MeanBatch), strconv.Itoa(s.Trials), r.verdict(s),
		})
	}
	return t
}

// tradeOff lists the points that no other beats in both throughput and p99, and the pick or the nearest, fastest first.
func (r *Report) tradeOff() (front []Standing) {
	var lowest float64
	for i, s := range r.measured {
		unbeaten := i == 0 || s.P99Ms < lowest
		if unbeaten {
			lowest = s.P99Ms
		}
		if unbeaten || s.Point == cmp.Or(r.Pick, r.Nearest).Point {
			front = append(front, s)
		}
	}
	return front
}

func (r *Report) String() string {
	var text strings.Builder
	if table := r.table("", r.tradeOff()); len(table.Rows) > 0 {
		columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		for _, row := range append([][]string{table.Head}, table.Rows...) {
			fmt.Fprintln(columns, strings.Join(row, "\t"))
		}
		_ = columns.Flush() // a Builder takes everything
	}
	fmt.Fprintf(&text, "\n%d trials of %d points, in %.0f s.\n", len(r.Trials), r.Points, r.Seconds)
	for _, note := range r.Notes {
		fmt.Fprintln(&text, note)
	}
	if r.Pick != nil {
		fmt.Fprintf(&text, "Picked %s.\nThat p99 holds for up to %d requests in flight.\n", r.Pick.summary(), r.Pick.Concurrency)
	}
	if r.Page != "" {
		fmt.Fprintf(&text, "The plots are in %s.\n", r.Page)
	}
	if r.Config != "" {
		fmt.Fprintf(&text, "Wrote %s. To use it:\n  gantry serve:  add --model-config-name=%s\n"+
			"  gantry run:    set models.config_name to %[2]s, and restart\n", r.Config, r.name)
	}
	return text.String()
}
