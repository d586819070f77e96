package sweep

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"gantry/appliance/internal/plot"
)

// String is the report as tables for a terminal.
func (r *Report) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = printable(cells[i])
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	for _, fact := range r.facts() {
		row(fact.Name, fact.Value)
	}
	for _, table := range r.tables() {
		row()
		row(table.Head...)
		for _, cells := range table.Rows {
			row(cells...)
		}
	}
	for i, note := range r.notes() {
		if i == 0 {
			row()
		}
		row(note)
	}
	_ = columns.Flush() // a Builder takes everything
	return text.String()
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func withVersion(model, version string) string {
	if version == "" {
		return model
	}
	return model + ", version " + version
}

func (r *Report) facts() []plot.Fact {
	server, data := r.URL, r.Data
	if r.Server != "" {
		server += " (" + r.Server + ")"
	}
	if r.DistinctRequests > 1 {
		data += fmt.Sprintf(", as %d different requests", r.DistinctRequests)
	}
	facts := []plot.Fact{{Name: "server", Value: server}, {Name: "model", Value: withVersion(r.Model, r.Version)}, {Name: "data", Value: data}}
	for _, input := range r.Inputs {
		facts = append(facts, plot.Fact{Name: "input", Value: fmt.Sprintf("%s %s %v", input.Name, input.Type, input.Shape)})
	}
	return facts
}

// loadName says what the levels' amounts are.
func (r *Report) loadName() string {
	switch first := r.Levels[0]; {
	case first.Poisson:
		return "Poisson rate"
	case first.Rate > 0:
		return "constant rate"
	}
	return "concurrency"
}

func (l *Level) amount() float64 { return l.Rate + float64(l.Concurrency) }

func (l *Level) amountText() string { return strconv.FormatFloat(l.amount(), 'f', -1, 64) }

func (l *Level) verdict() string {
	verdict := "not stable"
	if l.Stable {
		verdict = "stable"
	} else if l.Arrivals != nil && !l.Arrivals.Sustained {
		verdict = "not sustained"
	}
	if l.ClientLimited {
		verdict += ", client-limited"
	}
	return verdict
}

func (r *Report) tables() []plot.Table {
	levels := plot.Table{Title: "At the client", Head: []string{
		r.loadName(), "requests/s", "inferences/s", "mean ms", "p50 ms", "p95 ms", "p99 ms", "max ms", "errors", "seconds", "result",
	}}
	steps := plot.Table{Title: "In the server", Head: []string{r.loadName(), "model", "calls", "total ms", "queue ms", "compute ms", "mean batch"}}
	optional := func(value *float64) string {
		if value == nil {
			return "-"
		}
		return plot.Number(*value)
	}
	for _, l := range r.Levels {
		cells := []string{l.amountText(), plot.Number(l.PerSecond), plot.Number(l.InferencesPerSecond)}
		for _, value := range []float64{l.Latency.Mean, l.Latency.P50, l.Latency.P95, l.Latency.P99, l.Latency.Max} {
			cell := "-" // with no answer there is no latency, and 0 would read as the best
			if value > 0 {
				cell = plot.Number(value)
			}
			cells = append(cells, cell)
		}
		levels.Rows = append(levels.Rows, append(cells, fmt.Sprint(l.Errors), fmt.Sprintf("%.1f", l.Seconds), l.verdict()))
		for _, s := range l.Steps {
			steps.Rows = append(steps.Rows, []string{
				l.amountText(), strings.Repeat("  ", s.Depth) + withVersion(s.Model, s.Version), fmt.Sprint(s.Calls),
				plot.Number(s.Total), optional(s.Queue), optional(s.Compute), optional(s.MeanBatch),
			})
		}
	}
	if steps.Rows == nil {
		return []plot.Table{levels}
	}
	return []plot.Table{levels, steps}
}

// notes gives each once, with the levels that it is about.
func (r *Report) notes() []string {
	var texts []string
	levels := map[string][]string{}
	for _, l := range r.Levels {
		for _, note := range l.Notes {
			if levels[note] = append(levels[note], l.amountText()); len(levels[note]) == 1 {
				texts = append(texts, note)
			}
		}
	}
	for i, note := range texts {
		texts[i] = fmt.Sprintf("%s %s: %s", r.loadName(), strings.Join(levels[note], ", "), note)
	}
	return slices.Concat(r.Notes, texts)
}
