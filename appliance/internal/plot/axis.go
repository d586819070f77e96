package plot

import (
	"math"
	"slices"
	"strconv"
)

// axis maps values to the coordinates from and to.
type axis struct {
	log       bool
	low, high float64
	from, to  float64
	Ticks     []tick
}

type tick struct {
	At   float64
	Text string
}

func shows(log bool, value float64) bool { return isFinite(value) && (!log || value > 0) }

// newAxis spans the values, which it must be able to show, and ends on round numbers.
func newAxis(values []float64, log bool, from, to float64) axis {
	if len(values) == 0 {
		values = []float64{1}
	}
	marks := linearMarks(min(slices.Min(values), 0), max(slices.Max(values), 0))
	if log {
		marks = logMarks(slices.Min(values), slices.Max(values))
	}
	a := axis{log: log, low: marks[0], high: marks[len(marks)-1], from: from, to: to}
	for _, mark := range marks {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(mark, 'g', 6, 64), 64) // 3 * 0.1 is not 0.3
		a.Ticks = append(a.Ticks, tick{a.place(mark), strconv.FormatFloat(rounded, 'f', -1, 64)})
	}
	return a
}

func linearMarks(low, high float64) (marks []float64) {
	const mostSteps = 6
	if high-low < 1e-12 {
		high = low + 1
	}
	decade := math.Pow(10, math.Floor(math.Log10((high-low)/mostSteps)))
	step := decade
	for _, factor := range []float64{2, 5, 10} {
		if (high-low)/step > mostSteps {
			step = factor * decade
		}
	}
	for i := int(math.Floor(low / step)); i <= int(math.Ceil(high/step)); i++ {
		marks = append(marks, float64(i)*step)
	}
	return marks
}

func logMarks(low, high float64) (marks []float64) {
	factors := []float64{1, 2, 5}
	if high/low > 500 {
		factors = factors[:1]
	}
	for power := int(math.Floor(math.Log10(low))) - 1; ; power++ {
		for _, factor := range factors {
			mark := factor * math.Pow10(power)
			if mark <= low {
				marks = marks[:0]
			}
			if marks = append(marks, mark); mark >= high && len(marks) > 1 {
				return marks
			}
		}
	}
}

func (a axis) place(value float64) float64 {
	share := (value - a.low) / (a.high - a.low)
	if a.log {
		share = math.Log(value/a.low) / math.Log(a.high/a.low)
	}
	return math.Round(10*(a.from+share*(a.to-a.from))) / 10
}
