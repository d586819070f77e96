package overview

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"gantry/appliance/internal/remote"
)

const (
	unknown = "?"
	// longestText bounds words that a camera may have chosen.
	longestText = 300
)

// Printable spells out whatever a terminal would act on or hide: escapes, line ends, and marks that turn text around.
func Printable(text string) string {
	var safe strings.Builder
	for _, c := range text {
		if unicode.IsPrint(c) {
			safe.WriteRune(c)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return safe.String()
}

// page is the only way for text to reach the terminal. A blank row starts a new set of columns.
type page struct{ columns *tabwriter.Writer }

func (p page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = Printable(cell)
	}
	fmt.Fprintln(p.columns, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p page) table(rows [][]string, heading ...string) {
	if len(rows) == 0 {
		return
	}
	p.row()
	p.row(heading...)
	for _, row := range rows {
		p.row(row...)
	}
}

// Table lays the report out for a terminal.
func (r Report) Table() string {
	var text strings.Builder
	p := page{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	r.writeBox(p)
	var cameras, parts, troubles [][]string
	for _, c := range r.Cameras {
		cameras = append(cameras, []string{
			c.Name, c.Quality, c.Reason, known(c.ReceivedFPS, rate), known(c.AnalysedFPS, rate), known(c.ResultAgeS, span), c.counts(),
		})
		parts = append(parts, c.parts()...)
		for _, trouble := range c.troubles() {
			troubles = append(troubles, []string{c.Name, trouble})
		}
	}
	p.table(cameras, "CAMERA", "QUALITY", "REASON", "FPS IN", "ANALYSED", "AGE", "COUNTS")
	p.table(parts, "CAMERA", "PART", "VALUE")
	p.table(troubles, "CAMERA", "TROUBLE")
	_ = p.columns.Flush() // a Builder takes everything
	return text.String()
}

func (r Report) writeBox(p page) {
	state := "running"
	if !r.Ready {
		state = "NOT READY: starting or stopping"
	}
	p.row(cmp.Or(r.Node, "gantry"), fmt.Sprintf("%s, up %s, version %s", state, span(r.UptimeS), r.Version))
	r.writeEngine(p)
	for _, output := range []struct {
		name string
		*Broker
	}{{"MQTT", r.MQTT}, {"Sparkplug", r.Sparkplug}} {
		if output.Broker != nil {
			p.row(output.name, either(output.Connected, "connected", "NOT CONNECTED"))
		}
	}
	p.row("Store", fmt.Sprintf("%d events unsent, %s, %s of disk free", r.Store.Backlog, Size(r.Store.Bytes), known(r.DiskFreeBytes, Size)))
	if r.Store.Alarm != "" {
		p.row("", "ALARM: "+r.Store.Alarm)
	}
	if r.ClockSynchronised != nil && !*r.ClockSynchronised {
		p.row("Clock", "NOT SYNCHRONISED")
	}
	if r.LastReload != nil {
		r.writeReload(p)
	}
	for _, status := range r.Canaries {
		p.row("Canary", status.Summary())
	}
	if len(r.Cameras) == 0 {
		p.row("Cameras", "none")
	}
}

func (r Report) writeReload(p page) {
	last := r.LastReload
	taken := either(len(last.RefusedModels) == 0, "done", "config taken, but NOT EVERY MODEL:")
	p.row("Reload", span(r.Time.Sub(last.Time).Seconds())+" ago, "+either(last.Error == "", taken, "FAILED:"))
	write := func(text string) {
		for line := range strings.Lines(text) {
			p.row("", strings.TrimSpace(line))
		}
	}
	write(last.Error)
	for _, refusal := range last.RefusedModels {
		if !strings.Contains(last.Error, refusal) { // a config that needed the version has said so
			write(refusal)
		}
	}
}

func (r Report) writeEngine(p page) {
	engine := unknown
	if r.Engine != nil && r.Precision != nil {
		engine = *r.Engine + ", " + *r.Precision
	}
	p.row("Engine", engine+either(r.CPUFallback, ", FALLEN BACK to the CPU", ""))
	for _, passed := range r.PassedOver {
		if passed.Engine == remote.Name {
			p.row("", fmt.Sprintf("%s is NOT ON ITS SERVERS: %s", passed.Model, shortened(passed.Reason)))
		} else if r.CPUFallback {
			p.row("", fmt.Sprintf("%s is not on %s: %s", passed.Model, passed.Engine, shortened(passed.Reason)))
		}
	}
	for i, card := range r.GPUs {
		p.row(fmt.Sprint("GPU ", i), fmt.Sprintf("load %s, memory %s of %s",
			known(card.LoadPercent, func(load int64) string { return fmt.Sprint(load, "%") }),
			known(card.MemoryUsedBytes, Size), known(card.MemoryTotalBytes, Size)))
	}
	if r.GPUTemperatureC != nil {
		p.row("GPU heat", fmt.Sprintf("%.0f C", *r.GPUTemperatureC))
	}
}

// counts leaves out the zeros, of which a model has 80.
func (c Camera) counts() string {
	if c.Counts == nil {
		return unknown
	}
	var seen []string
	for _, label := range slices.Sorted(maps.Keys(c.Counts)) {
		if count := c.Counts[label]; count > 0 {
			seen = append(seen, fmt.Sprint(label, " ", count))
		}
	}
	return cmp.Or(strings.Join(seen, ", "), "nothing")
}

func (c Camera) parts() (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(c.Zones)) {
		value := unknown
		if zone := c.Zones[name]; zone.Count != nil && zone.Occupied != nil {
			value = fmt.Sprint(*zone.Count, ", ", either(*zone.Occupied, "occupied", "clear"))
		}
		rows = append(rows, []string{c.Name, "zone " + name, value})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Lines)) {
		line := c.Lines[name]
		rows = append(rows, []string{c.Name, "line " + name,
			fmt.Sprintf("in %d, out %d (since reset: in %d, out %d)", line.In, line.Out, line.SinceReset.In, line.SinceReset.Out)})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Rules)) {
		rows = append(rows, []string{c.Name, "rule " + name, known(c.Rules[name], func(raised bool) string { return either(raised, "RAISED", "clear") })})
	}
	return rows
}

func (c Camera) troubles() (troubles []string) {
	if c.ConnectionError != "" {
		troubles = append(troubles, shortened(c.ConnectionError))
	}
	if c.Shedding {
		troubles = append(troubles, "shedding frames: the box cannot keep up with this camera's fps")
	}
	for _, warning := range c.Warnings {
		troubles = append(troubles, "picture check: "+warning)
	}
	return troubles
}

func known[T any](value *T, show func(T) string) string {
	if value == nil {
		return unknown
	}
	return show(*value)
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func shortened(text string) string {
	if letters := []rune(text); len(letters) > longestText {
		return string(letters[:longestText]) + "..."
	}
	return text
}

func rate(perSecond float64) string { return fmt.Sprintf("%.1f", perSecond) }

func span(seconds float64) string {
	switch d := time.Duration(max(seconds, 0) * float64(time.Second)); {
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", int(d.Minutes()), int(d.Seconds())%60)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh%02dm", int(d.Hours()), int(d.Minutes())%60)
	default:
		return fmt.Sprintf("%dd%02dh", int(d.Hours())/24, int(d.Hours())%24)
	}
}

// Size is a number of bytes for people.
func Size(bytes int64) string {
	switch n := float64(bytes); {
	case n >= 1e9:
		return fmt.Sprintf("%.1f GB", n/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1f MB", n/1e6)
	default:
		return fmt.Sprintf("%.1f kB", n/1e3)
	}
}
