package replay

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

// summary adds up a run.
type summary struct {
	frames    int
	lastTrack uint64
	blind     bool
	blindFor  time.Duration
	events    map[tally]int
	fullest   map[string]int            // the highest count of each zone
	classes   map[string]pipeline.Class // the last that were known
}

// tally names one figure: a kind of event at one line, zone or rule.
type tally struct {
	kind            count.Kind
	name, direction string
}

// advance counts a frame that comes some time after the last.
func (s *summary) advance(step time.Duration) {
	if s.frames++; s.frames == 1 {
		s.events, s.fullest = map[tally]int{}, map[string]int{}
	}
	if s.blind {
		s.blindFor += step
	}
}

func (s *summary) count(event count.Event) {
	name := event.Zone
	switch event.Kind {
	case count.LineCrossed:
		name = event.Line
	case count.RuleRaised, count.RuleCleared:
		name = event.Rule
	}
	s.events[tally{event.Kind, name, event.Direction}]++
}

func (s *summary) state(state pipeline.State) {
	s.blind = state.Quality != pipeline.Good
	if state.Classes != nil {
		s.classes = state.Classes
	}
	for name, zone := range state.Zones {
		s.fullest[name] = max(s.fullest[name], zone.Count)
	}
}

func (s *summary) write(out io.Writer, config count.Config, length time.Duration) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "%d frames, %.1f s, %d tracks", s.frames, length.Seconds(), s.lastTrack)
	if s.blind || s.blindFor > 0 {
		fmt.Fprintf(table, "; nothing was counted for %.1f s of bad quality", s.blindFor.Seconds())
	}
	fmt.Fprintln(table)
	of := func(kind count.Kind, name string) int { return s.events[tally{kind: kind, name: name}] }
	for _, line := range config.Lines {
		fmt.Fprintf(table, "line %s\tin %d, out %d\n", line.Name,
			s.events[tally{count.LineCrossed, line.Name, count.In}], s.events[tally{count.LineCrossed, line.Name, count.Out}])
	}
	for _, zone := range config.Zones {
		entered, left := of(count.ZoneEntered, zone.Name), of(count.ZoneLeft, zone.Name)
		fmt.Fprintf(table, "zone %s\tentered %d, left %d, dwell %d, most at once %d", zone.Name,
			entered, left, of(count.ZoneDwell, zone.Name), s.fullest[zone.Name])
		if entered > left {
			fmt.Fprintf(table, "; %d still inside at the end", entered-left)
		}
		fmt.Fprintln(table)
	}
	for _, rule := range config.Rules {
		raised, cleared := of(count.RuleRaised, rule.Name), of(count.RuleCleared, rule.Name)
		fmt.Fprintf(table, "rule %s\traised %d, cleared %d", rule.Name, raised, cleared)
		if raised > cleared {
			fmt.Fprint(table, "; still raised at the end")
		}
		fmt.Fprintln(table)
	}
	for _, name := range slices.Sorted(maps.Keys(s.classes)) {
		fmt.Fprintf(table, "classifier %s\tlast %s, confidence %.2f\n", name, cmp.Or(s.classes[name].Label, "unsure"), s.classes[name].Confidence)
	}
	if len(config.Lines)+len(config.Zones)+len(config.Rules)+len(s.classes) == 0 {
		fmt.Fprintln(table, "the camera has no lines, zones or rules")
	}
}
