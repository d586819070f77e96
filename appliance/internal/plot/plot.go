// Package plot writes a report as one HTML page, with SVG charts and tables. The page has no script and loads nothing.
// Every string is shown as text.
package plot

import (
	_ "embed"
	"html/template"
	"io"
	"math"
	"strconv"
)

// Page is shown in the order of its fields.
type Page struct {
	Title string
	Facts []Fact
	// Notes are warnings that the reader should see before the figures.
	Notes  []string
	Charts []Chart
	Bars   []Bars
	Tables []Table
}

// Fact is one line about what was measured.
type Fact struct{ Name, Value string }

// Chart plots series against two axes. A linear axis starts at 0.
type Chart struct {
	Title, X, Y string
	// A logarithmic axis leaves out points that are not above 0.
	LogX, LogY bool
	Series     []Series
	// LimitX and LimitY, unless 0, draw a dashed line there, named LimitName.
	LimitX, LimitY float64
	LimitName      string
}

// Series is points of one colour, joined in their order unless Scatter is set.
type Series struct {
	Name    string
	Points  []Point
	Scatter bool
}

// Point shows its Label and values under the pointer. A Marked one is ringed.
type Point struct {
	X, Y   float64
	Label  string
	Marked bool
}

// Bars is a chart of horizontal bars, each stacked from the same Parts.
type Bars struct {
	Title, Unit string
	Parts       []string
	Rows        []Bar
}

// Bar has a value for each part.
type Bar struct {
	Name   string
	Values []float64
}

// Table has a cell in each row for each heading.
type Table struct {
	Title string
	Head  []string
	Rows  [][]string
}

//go:embed page.html
var pageSource string

// Write writes the page.
func (p Page) Write(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{"chart": layOutChart, "bars": layOutBars}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, p)
}

// Number gives a measured value three significant digits, or all of its whole ones, and never an exponent.
func Number(value float64) string {
	if value == 0 || !isFinite(value) {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(value))))
	return strconv.FormatFloat(value, 'f', min(max(decimals, 0), 4), 64)
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }
