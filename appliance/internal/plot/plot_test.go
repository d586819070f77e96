package plot

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestNamesStayText(t *testing.T) {
	const name = `"><img src=x>&lt;`
	var page strings.Builder
	err := Page{
		Title: name, Facts: []Fact{{name, name}}, Notes: []string{name},
		Charts: []Chart{{Title: name, X: name, Y: name, LimitY: 3, LimitName: name, Series: []Series{{Name: name, Points: []Point{{X: 1, Y: 2, Label: name}}}}}},
		Bars:   []Bars{{Title: name, Unit: name, Parts: []string{name}, Rows: []Bar{{name, []float64{1}}}}},
		Tables: []Table{{Title: name, Head: []string{name}, Rows: [][]string{{name}}}},
	}.Write(&page)
	if text := page.String(); err != nil || strings.Contains(text, "<img") || strings.Count(text, "&lt;img src=x&gt;&amp;lt;") < 20 {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestEveryPointLiesInTheChart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	odd := []float64{0, 1, 1, 1000, -3, math.NaN(), math.Inf(1)}
	for range 1000 {
		value := func() float64 {
			if random.IntN(2) == 0 {
				return odd[random.IntN(len(odd))]
			}
			return math.Exp(30*random.Float64() - 12)
		}
		c := Chart{LogX: random.IntN(2) == 0, LogY: random.IntN(2) == 0, Series: []Series{{Points: []Point{{X: 2, Y: 2}}}}}
		for range random.IntN(4) {
			c.Series[0].Points = append(c.Series[0].Points, Point{X: value(), Y: value()})
		}
		l := layOutChart(c)
		for _, dot := range l.Lines[0].Dots {
			if !(dot.X >= left && dot.X <= right && dot.Y >= top && dot.Y <= bottom) {
				t.Fatalf("%+v has a dot at %+v", c, dot)
			}
		}
		if len(l.Lines[0].Dots) == 0 || len(l.Up.Ticks) < 2 || len(l.Up.Ticks) > 18 {
			t.Fatalf("%+v is laid out as %+v", c, l)
		}
	}
}

func TestAPointLiesOnItsTick(t *testing.T) {
	l := layOutChart(Chart{LogY: true, Series: []Series{{Points: []Point{{X: 0.3, Y: 20}, {X: 0.55, Y: 3}, {X: 0.1, Y: 70}}}}})
	dot := l.Lines[0].Dots[0]
	if l.Across.Ticks[3] != (tick{dot.X, "0.3"}) || l.Up.Ticks[3] != (tick{dot.Y, "20"}) {
		t.Errorf("%+v among %v and %v", dot, l.Across.Ticks, l.Up.Ticks)
	}
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 0.01234: "0.0123", 1.5: "1.50", 45.67: "45.7", 1234567.8: "1234568"} {
		if got := Number(value); got != want {
			t.Errorf("%v is %q", value, got)
		}
	}
}
