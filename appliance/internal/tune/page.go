package tune

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"

	"gantry/appliance/internal/plot"
)

func (r *Report) writePage(path string) error {
	page := plot.Page{Title: "Tuning " + r.Model, Notes: r.Notes, Facts: []plot.Fact{
		{Name: "Tuned", Value: r.Network}, {Name: "Engine", Value: cmp.Or(r.Engine, "none")},
		{Name: "Limits", Value: fmt.Sprintf("%s, with a margin of %.0f%% on the p99", r.Limits, 100*r.Margin)},
		{Name: "Trials", Value: fmt.Sprintf("%d, of %d points", len(r.Trials), r.Points)},
	}}
	if r.Pick != nil {
		page.Facts = append(page.Facts, plot.Fact{Name: "Picked", Value: r.Pick.summary()})
	} else {
		page.Notes = append([]string{r.shortfall().Error()}, page.Notes...)
	}
	if len(r.measured) > 0 {
		latency := r.chart("Throughput against p99", "p99, ms", r.Limits.P99Ms, func(s Standing) float64 { return s.P99Ms })
		latency.LogX = true
		memory := r.chart("Throughput against memory", "memory, MB", float64(r.Limits.MemoryBytes)/1e6,
			func(s Standing) float64 { return float64(s.MemoryBytes) / 1e6 })
		page.Charts = []plot.Chart{latency, memory}
		page.Tables = []plot.Table{r.table("The trade-off", r.tradeOff()), r.table("Every point measured", r.measured)}
	}
	if failures := r.failures(); len(failures) > 0 {
		table := plot.Table{Title: "Trials that failed", Head: []string{"point", "cause"}}
		for _, t := range failures {
			table.Rows = append(table.Rows, []string{fmt.Sprint(t.Point), t.Error})
		}
		page.Tables = append(page.Tables, table)
	}
	var text bytes.Buffer
	if err := page.Write(&text); err != nil {
		return err
	}
	err := os.WriteFile(path, text.Bytes(), 0o666)
	if err == nil {
		r.Page = path
	}
	return err
}

// chart has a series for each batch size, and rings the pick or the nearest.
func (r *Report) chart(title, axis string, limit float64, x func(Standing) float64) plot.Chart {
	chart := plot.Chart{Title: title, X: axis, Y: "requests a second", LimitX: limit, LimitName: "limit"}
	byBatch := slices.Clone(r.measured)
	slices.SortStableFunc(byBatch, func(a, b Standing) int { return a.Batch - b.Batch })
	for i, s := range byBatch {
		if i == 0 || s.Batch != byBatch[i-1].Batch {
			chart.Series = append(chart.Series, plot.Series{Name: fmt.Sprint("batch ", s.Batch), Scatter: true})
		}
		series := &chart.Series[len(chart.Series)-1]
		series.Points = append(series.Points, plot.Point{
			X: x(s), Y: s.PerSecond, Label: fmt.Sprint(s.Point), Marked: s.Point == cmp.Or(r.Pick, r.Nearest).Point,
		})
	}
	return chart
}
