package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// table is lines of a label and its value.
type table struct{ strings.Builder }

func (t *table) row(label, format string, values ...any) {
	fmt.Fprintf(t, "%-19s%s\n", label, fmt.Sprintf(format, values...))
}

// String is the report as a short table.
func (r *Report) String() string {
	t := &table{}
	if r.Card != "" {
		t.row("card", "%s", r.Card)
	}
	t.row("processor", "%s, %s", r.Processor, counted(r.Cores, "core"))
	t.row("engine", "%s, %s", r.Engine, r.Precision)
	t.row("work", "%s", r.work())
	t.row("measured", "%.1f s, after %.1f s of warm-up", r.Seconds, r.WarmUpSeconds)
	t.row("pictures/s", "%s", figure(r.PerSecond))
	if r.Benchmark == "network" {
		t.row("ms a batch", "%s", figure(r.Latency.Mean))
	} else {
		r.writeStages(t)
	}
	if r.DeviceBytes != nil {
		t.row("device memory", "%d MiB beyond the bare context", *r.DeviceBytes>>20)
	}
	if r.Beside != nil {
		r.Beside.write(t)
	}
	t.row("errors", "%d", r.Errors)
	if r.Cameras != nil {
		r.Cameras.write(t)
	}
	if r.Search != nil {
		r.Search.write(t)
	}
	for _, note := range r.Notes {
		t.row("note", "%s", note)
	}
	return t.String()
}

func (r *Report) work() string {
	size := fmt.Sprintf("%dx%d", r.Width, r.Height)
	switch r.Benchmark {
	case "network":
		return fmt.Sprintf("the network alone, %s, batch %g", size, r.MeanBatch)
	case "jpeg":
		return fmt.Sprintf("%s JPEG to boxes, %d at a time", size, r.Concurrency)
	case "grpc":
		return size + " JPEG to boxes over gRPC, one client"
	case "video":
		return fmt.Sprintf("%s video to boxes, %s", size, counted(r.Streams, "stream"))
	}
	c, end := r.Cameras, "boxes"
	if c.MQTT {
		end = "MQTT"
	}
	return fmt.Sprintf("%s to %s, %s at %.4g fps, analysed at %.4g",
		counted(c.Count, strings.ToUpper(c.Protocol)+" camera"), end, size, c.FPS, c.AnalyseFPS)
}

func (r *Report) writeStages(t *table) {
	t.row("latency, ms", "%s", r.Latency)
	for _, stage := range r.Stages {
		remark := ""
		if r.Fused && stage.Name == "network" {
			remark = "  with letterbox and NMS"
		}
		t.row("  "+strings.ReplaceAll(stage.Name, "_", " "), "%9.3f%s", stage.Milliseconds, remark)
	}
	if r.OutsideNetwork != nil {
		t.row("outside network", "%.1f%% of a picture's time", *r.OutsideNetwork*100)
	}
	t.row("mean batch", "%.1f", r.MeanBatch)
	t.row("mean boxes", "%.1f", *r.MeanBoxes)
	for _, name := range slices.Sorted(maps.Keys(r.Decoders)) {
		t.row("decoded by", "%s: %d", name, r.Decoders[name])
	}
}

func (l Latency) String() string {
	return fmt.Sprintf("mean %s, p50 %s, p95 %s, p99 %s, max %s", figure(l.Mean), figure(l.P50), figure(l.P95), figure(l.P99), figure(l.Max))
}

func (p *Peer) write(t *table) {
	if p.Latency != nil {
		t.row("beside", "%s: p50 %s ms", p.Name, figure(p.Latency.P50))
	} else {
		t.row("beside", "%s: %s pictures/s", p.Name, figure(p.PerSecond))
	}
	t.row("ratio", "%.3g times as fast", p.Ratio)
}

func (c *Cameras) write(t *table) {
	t.row("arrival late, ms", "%s", c.Arrival)
	t.row("analysed", "%s of %d frames due; %d arrived", percent(c.Share), c.Due, c.Received)
	t.row("carried", "%s (needs %g%% analysed, p99 under %g ms and no error)", yesOrNo(c.Carried), carriedShare*100, c.LimitMs)
}

func (s *Search) write(t *table) {
	for _, trial := range s.Trials {
		t.row("tried", "%4d: %-3s %7s analysed, p99 %s ms, %s",
			trial.Count, yesOrNo(trial.Carried), percent(trial.Share), figure(trial.P99Ms), counted(int(trial.Errors), "error"))
	}
	t.row("this box carries", "%s", counted(s.Most, "camera"))
}

// figure has at least three digits that matter, and no exponent.
func figure(value float64) string {
	decimals := 0
	for limit := 100.0; value < limit && decimals < 3; limit /= 10 {
		decimals++
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

// percent rounds down, so that a share which falls short never reads as enough.
func percent(share float64) string { return fmt.Sprintf("%.2f%%", float64(int(share*1e4+1e-9))/100) }

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
