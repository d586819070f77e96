package plot

import (
	"fmt"
	"strings"
)

// The plotting area within a chart's 520 by 300 units, as page.html draws it.
const left, right, top, bottom = 64, 500, 14, 254

// colours is how many page.html defines.
const colours = 8

type chartLayout struct {
	Chart
	Across, Up axis
	Lines      []line
	// AtX and AtY are where the limits lie, or 0.
	AtX, AtY float64
}

type line struct {
	Name, Path string
	Colour     int
	Dots       []Point
}

func layOutChart(c Chart) chartLayout {
	shown := func(p Point) bool { return shows(c.LogX, p.X) && shows(c.LogY, p.Y) }
	hasLimitX, hasLimitY := shows(true, c.LimitX), shows(true, c.LimitY)
	var xs, ys []float64
	for _, series := range c.Series {
		for _, p := range series.Points {
			if shown(p) {
				xs, ys = append(xs, p.X), append(ys, p.Y)
			}
		}
	}
	if hasLimitX {
		xs = append(xs, c.LimitX)
	}
	if hasLimitY {
		ys = append(ys, c.LimitY)
	}
	l := chartLayout{Chart: c, Across: newAxis(xs, c.LogX, left, right), Up: newAxis(ys, c.LogY, bottom, top)}
	if hasLimitX {
		l.AtX = l.Across.place(c.LimitX)
	}
	if hasLimitY {
		l.AtY = l.Up.place(c.LimitY)
	}
	for i, series := range c.Series {
		drawn := line{Name: series.Name, Colour: i % colours}
		var path strings.Builder
		for _, p := range series.Points {
			if !shown(p) {
				continue
			}
			label := strings.TrimSpace(fmt.Sprintf("%s %s\n%s: %s\n%s: %s", series.Name, p.Label, c.X, Number(p.X), c.Y, Number(p.Y)))
			dot := Point{X: l.Across.place(p.X), Y: l.Up.place(p.Y), Label: label, Marked: p.Marked}
			drawn.Dots = append(drawn.Dots, dot)
			fmt.Fprintf(&path, "%g,%g ", dot.X, dot.Y)
		}
		if !series.Scatter {
			drawn.Path = path.String()
		}
		l.Lines = append(l.Lines, drawn)
	}
	return l
}

type barsLayout struct {
	Title string
	Parts []line
	Rows  []barLayout
}

type barLayout struct {
	Name, Total string
	Pieces      []piece
}

// piece is placed in hundredths of the longest bar.
type piece struct {
	Label       string
	Colour      int
	From, Width float64
}

func layOutBars(b Bars) barsLayout {
	l, longest := barsLayout{Title: b.Title}, 0.0
	for i, part := range b.Parts {
		l.Parts = append(l.Parts, line{Name: part, Colour: i % colours})
	}
	for _, bar := range b.Rows {
		row, total := barLayout{Name: bar.Name}, 0.0
		for i, value := range bar.Values[:min(len(bar.Values), len(b.Parts))] {
			if shows(true, value) {
				row.Pieces = append(row.Pieces, piece{fmt.Sprintf("%s: %s %s", b.Parts[i], Number(value), b.Unit), i % colours, total, value})
				total += value
			}
		}
		row.Total, longest = Number(total)+" "+b.Unit, max(longest, total)
		l.Rows = append(l.Rows, row)
	}
	for _, row := range l.Rows {
		for i := range row.Pieces {
			row.Pieces[i].From *= 100 / longest
			row.Pieces[i].Width *= 100 / longest
		}
	}
	return l
}
