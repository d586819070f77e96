package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
)

const residentBytes = "process_resident_memory_bytes"

// heldThings are the metrics that must return to where they began.
var heldThings = []string{"go_goroutines", "process_open_fds", "gantry_pool_buffers"}

// gauges is one scrape, by name and labels as they are written.
type gauges map[string]float64

func (a appliance) gauges() gauges {
	all := gauges{}
	for line := range strings.Lines(a.metrics()) {
		if gap := strings.LastIndexByte(line, ' '); gap > 0 && line[0] != '#' {
			all[line[:gap]] = must(strconv.ParseFloat(strings.TrimSpace(line[gap:]), 64))(a.t)
		}
	}
	return all
}

// sum adds up the series whose name and labels hold all the parts.
func (g gauges) sum(parts ...string) (total float64) {
	for series, value := range g {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(series, part) }) {
			total += value
		}
	}
	return total
}

func (g gauges) good(camera string) bool {
	return g[fmt.Sprintf(`gantry_camera_quality{camera=%q,quality="good"}`, camera)] == 1
}

func medianOf(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// holdings is the median of each of heldThings over a second, as work in progress holds a few of each.
func (a appliance) holdings() map[string]float64 {
	samples := map[string][]float64{}
	for range 9 {
		time.Sleep(110 * time.Millisecond)
		now := a.gauges()
		for _, name := range heldThings {
			value, found := now[name]
			if !found {
				a.t.Fatalf("the metrics lack %s", name)
			}
			samples[name] = append(samples[name], value)
		}
	}
	medians := map[string]float64{}
	for name, values := range samples {
		medians[name] = medianOf(values)
	}
	return medians
}

// expectHoldings waits until each of heldThings has been no higher than before, give or take the allowance.
func (a appliance) expectHoldings(when string, before map[string]float64, allowance float64) {
	waiting := slices.Clone(heldThings)
	for deadline := time.Now().Add(testbroker.Patience / 2); ; {
		now := a.holdings()
		waiting = slices.DeleteFunc(waiting, func(name string) bool { return now[name] <= before[name]+allowance })
		if len(waiting) == 0 || time.Now().After(deadline) {
			a.t.Logf("%s: began with %v, ended with %v", when, before, now)
			break
		}
	}
	if len(waiting) > 0 {
		a.t.Errorf("%s, these did not return: %v", when, waiting)
	}
}

// memoryGrowth takes the first quarter of the samples as warm-up, and compares the medians of the next and the last fifth.
func memoryGrowth(samples []float64) (early, late float64) {
	warm, window := len(samples)/4, len(samples)/5
	return medianOf(samples[warm : warm+window]), medianOf(samples[len(samples)-window:])
}

func TestMemoryGrowthSeesALeakButNoWarmUpOrSpike(t *testing.T) {
	var steady, leaking []float64
	for i := range 100 {
		level := float64(min(50+3*i, 100))
		if i%9 == 0 {
			level *= 2
		}
		steady, leaking = append(steady, level), append(leaking, level+float64(i)/8)
	}
	if early, late := memoryGrowth(steady); late != early {
		t.Errorf("steady memory went from %v to %v", early, late)
	}
	if early, late := memoryGrowth(leaking); late < early*mostGrowth {
		t.Errorf("leaking memory went from %v to only %v", early, late)
	}
}
