package load

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	mostLevels = 100
	// MostConcurrency bounds the requests in flight, each of which may hold a connection.
	MostConcurrency = 4096
	leastRate       = 0.01
	mostRate        = 1e6
)

// ParseShapes reads --shape flags such as images:3,640,640. A name may hold colons, as TensorFlow's do.
func ParseShapes(flags []string) (map[string][]int64, error) {
	shapes := map[string][]int64{}
	for _, flag := range flags {
		colon := strings.LastIndex(flag, ":")
		var shape []int64
		for text := range strings.SplitSeq(strings.ReplaceAll(flag[colon+1:], "x", ","), ",") {
			size, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			if colon < 1 || err != nil || size < 1 {
				return nil, fmt.Errorf("--shape is %q; give an input and its sizes, such as images:3,640,640", flag)
			}
			shape = append(shape, size)
		}
		shapes[flag[:colon]] = shape
	}
	return shapes, nil
}

// ParseConcurrencies reads a --concurrency flag such as 1,2,4 or 1:16:5.
func ParseConcurrencies(flag string) (levels []Level, err error) {
	values, err := parseSweep("--concurrency", flag, 1, MostConcurrency)
	for _, value := range values {
		if value != math.Trunc(value) {
			return nil, fmt.Errorf("--concurrency has %v; use whole numbers", value)
		}
		levels = append(levels, Level{Concurrency: int(value)})
	}
	return levels, err
}

// ParseRates reads a --rate flag such as 7.5,15 or 100:500:100.
func ParseRates(flag string, poisson bool) (levels []Level, err error) {
	values, err := parseSweep("--rate", flag, leastRate, mostRate)
	for _, value := range values {
		levels = append(levels, Level{Rate: value, Poisson: poisson})
	}
	return levels, err
}

// parseSweep reads a list of numbers and of ranges, which are perf_analyzer's FIRST:LAST:STEP with a default step of 1.
func parseSweep(name, flag string, least, most float64) (values []float64, err error) {
	for part := range strings.SplitSeq(flag, ",") {
		var numbers []float64
		for text := range strings.SplitSeq(part, ":") {
			number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			if err != nil || len(numbers) == 3 {
				return nil, fmt.Errorf("%s is %q; give a number, a list such as 1,2,4, or FIRST:LAST:STEP", name, flag)
			}
			if !(number >= least && number <= most) {
				return nil, fmt.Errorf("%s has %v; use %v to %.0f", name, number, least, most)
			}
			numbers = append(numbers, number)
		}
		first, last, step := numbers[0], numbers[min(1, len(numbers)-1)], 1.0
		if len(numbers) == 3 {
			step = numbers[2]
		}
		if last < first {
			return nil, fmt.Errorf("%s has %s, which ends before it starts", name, part)
		}
		for i := range int((last-first)/step+1e-9) + 1 { // 0.1:0.3:0.1 has three
			if values = append(values, math.Round((first+float64(i)*step)*1e6)/1e6); len(values) > mostLevels {
				return nil, fmt.Errorf("%s has over %d levels; give a larger step, as in FIRST:LAST:STEP", name, mostLevels)
			}
		}
	}
	return values, nil
}
