package sweep

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gantry/appliance/internal/plot"
)

// Page is the report with plots.
func (r *Report) Page() plot.Page {
	page := plot.Page{
		Title: "Load test of " + r.Model, Notes: r.notes(), Tables: r.tables(), Charts: r.charts(),
		Facts: append(r.facts(), plot.Fact{Name: "started", Value: r.Started.Format(time.DateTime + " MST")}),
	}
	for _, l := range r.Levels {
		bars := plot.Bars{Title: "Queue against compute, " + r.loadName() + " " + l.amountText(), Unit: "ms", Parts: []string{"compute", "queue"}}
		for _, s := range l.Steps {
			if s.Queue != nil {
				bars.Rows = append(bars.Rows, plot.Bar{Name: withVersion(s.Model, s.Version), Values: []float64{*s.Compute, *s.Queue}})
			}
		}
		if bars.Rows != nil {
			page.Bars = append(page.Bars, bars)
		}
	}
	return page
}

// timed keeps out of the plots a stretch with no answers, whose latency of 0 would look like the best.
func timed(milliseconds float64) float64 { return cmp.Or(milliseconds, math.NaN()) }

func (r *Report) charts() []plot.Chart {
	levels := slices.SortedStableFunc(slices.Values(r.Levels), func(a, b Level) int { return cmp.Compare(a.amount(), b.amount()) })
	series := func(name string, at func(*Level) (x, y float64)) plot.Series {
		s := plot.Series{Name: name}
		for _, l := range levels {
			x, y := at(&l)
			s.Points = append(s.Points, plot.Point{X: x, Y: y, Label: "at " + l.String() + ", " + l.verdict(), Marked: !l.Stable})
		}
		return s
	}
	latencies := func(x func(*Level) float64) []plot.Series {
		return []plot.Series{
			series("p50", func(l *Level) (float64, float64) { return x(l), timed(l.Latency.P50) }),
			series("p95", func(l *Level) (float64, float64) { return x(l), timed(l.Latency.P95) }),
			series("p99", func(l *Level) (float64, float64) { return x(l), timed(l.Latency.P99) }),
		}
	}
	var windows []plot.Series
	least, most := levels[0].Latency.P50, 0.0
	for _, l := range levels {
		s, seconds := plot.Series{Name: l.String()}, 0.0
		for _, w := range l.Windows {
			seconds += w.Seconds
			s.Points = append(s.Points, plot.Point{X: seconds, Y: timed(w.Latency.P50)})
		}
		windows, least, most = append(windows, s), min(least, l.Latency.P50), max(most, l.Latency.P99)
	}
	// Past saturation latency grows a hundredfold, and would flatten the rest.
	wide := most > 30*least
	return []plot.Chart{
		{Title: "Throughput (a ring marks a level that was not stable)", X: r.loadName(), Y: "inferences/s", Series: []plot.Series{
			series("", func(l *Level) (float64, float64) { return l.amount(), l.InferencesPerSecond }),
		}},
		{Title: "Latency", X: r.loadName(), Y: "ms", LogY: wide, Series: latencies((*Level).amount)},
		{Title: "Latency against throughput", X: "inferences/s", Y: "ms", LogY: wide, Series: latencies(func(l *Level) float64 { return l.InferencesPerSecond })},
		{Title: "p50 of each window", X: "seconds", Y: "ms", LogY: wide, Series: windows},
	}
}
