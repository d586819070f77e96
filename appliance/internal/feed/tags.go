package feed

import (
	"math"
	"slices"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

// TagType is the type of a Tag's value.
type TagType int

// The types, whose values are bool, int64, float64 and string.
const (
	Bool TagType = iota
	Int
	Float
	Text
)

// Tag is one value under its path in the state.
type Tag struct {
	Path string
	Type TagType
	// Value is nil if unknown.
	Value       any
	Description string
}

var warnable = []pipeline.Reason{
	pipeline.ReasonFrozen, pipeline.ReasonCovered, pipeline.ReasonDark, pipeline.ReasonBlurred, pipeline.ReasonMoved,
}

func knownIf(known bool, value any) any {
	if !known {
		return nil
	}
	return value
}

func valueAt[T any](value *T) any {
	if value == nil {
		return nil
	}
	return *value
}

// Thousandths rounds a confidence as every output gives it.
func Thousandths(confidence float32) float64 { return math.Round(float64(confidence)*1000) / 1000 }

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

// Tags lists the camera's values. The paths and their order depend on its config alone.
func (v View) Tags() []Tag { return v.TagsSince(View{}) }

// TagsSince is Tags, less those of single labels that an earlier view had just the same. With a model's 80 labels
// those are nearly all, and a camera can change in every frame.
func (v View) TagsSince(old View) []Tag {
	state, good := v.State, v.State.Quality == pipeline.Good
	alike := old.Camera == v.Camera && old.State.Quality == state.Quality
	tags := append(qualityTags(state.Quality, state.Reason.String(), state.Reason.Code()),
		Tag{"blind_seconds", Float, seconds(state.Blind), "Total seconds in which nothing was counted"},
		Tag{"epoch", Text, v.Epoch, "Names the store that holds the totals"})
	for _, fault := range warnable {
		tags = append(tags, Tag{"warnings/" + fault.String(), Bool, slices.Contains(state.Warnings, fault),
			"The picture is " + fault.String() + ", and that check is set to warn"})
	}
	for _, label := range v.Camera.Labels {
		if n := state.Counts[label]; !alike || n != old.State.Counts[label] {
			tags = append(tags, Tag{"counts/" + label, Int, knownIf(good, int64(n)), "Number of " + label + " in view"})
		}
	}
	for _, zone := range v.Camera.Zones {
		now, known := state.Zones[zone.Name]
		was, wasKnown := old.State.Zones[zone.Name]
		path := "zones/" + zone.Name + "/"
		tags = append(tags, Tag{path + "count", Int, knownIf(good && known, int64(now.Count)), "Number of objects in " + zone.Name},
			Tag{path + "occupied", Bool, knownIf(good && known, now.Occupied), "Zone " + zone.Name + " is occupied"})
		for _, label := range zone.Labels {
			if n := now.ByLabel[label]; !alike || known != wasKnown || n != was.ByLabel[label] {
				tags = append(tags, Tag{path + "by_label/" + label, Int, knownIf(good && known, int64(n)), "Number of " + label + " in " + zone.Name})
			}
		}
	}
	for _, line := range v.Camera.Lines {
		tags = appendLineTags(tags, line, v.Lines[line.Name], old.Lines[line.Name], alike)
	}
	for _, rule := range v.Camera.Rules {
		raised, known := state.Rules[rule.Name]
		tags = append(tags, ruleTag(rule.Name, knownIf(good && known, raised)))
	}
	for _, classifier := range v.Camera.Classifiers {
		class, known := state.Classes[classifier.Name]
		path, sure := "classifiers/"+classifier.Name+"/", good && known && class.ID >= 0
		tags = append(tags, Tag{path + "label", Text, knownIf(sure, class.Label), "What classifier " + classifier.Name + " sees"},
			Tag{path + "class_id", Int, knownIf(sure, int64(class.ID)), "That label's line in the labels file, from 0"},
			Tag{path + "confidence", Float, knownIf(good && known, Thousandths(class.Confidence)), "The best label's probability"})
	}
	return tags
}

func appendLineTags(tags []Tag, line Part, now, was LineTotals, alike bool) []Tag {
	tags = append(tags, totalTag(line.Name, in, now.In), totalTag(line.Name, out, now.Out))
	for _, label := range line.Labels {
		if alike && (now.Totals == was.Totals || now.ByLabel[label] == was.ByLabel[label]) {
			continue
		}
		path, what := "lines/"+line.Name+"/by_label/"+label+"/", "Total of "+label+" across "+line.Name+", "
		tags = append(tags, Tag{path + in, Int, int64(now.ByLabel[label].In), what + in},
			Tag{path + out, Int, int64(now.ByLabel[label].Out), what + out})
	}
	return append(tags, sinceResetTags(line.Name, now.SinceReset)...)
}

func qualityTags(quality pipeline.Quality, reason string, code int) []Tag {
	return []Tag{
		{"quality", Text, string(quality), "Whether the camera can be believed: good, stale or bad"},
		{"reason", Text, reason, "The cause of the quality"},
		{"reason_code", Int, int64(code), "The reason as a number, 0 for ok"},
	}
}

func totalTag(line, direction string, total uint64) Tag {
	return Tag{"lines/" + line + "/" + direction, Int, int64(total), "Total across " + line + ", " + direction}
}

func sinceResetTags(line string, totals Totals) []Tag {
	path, what := "lines/"+line+"/since_reset/", "Crossings of "+line+" since the last reset, "
	return []Tag{{path + in, Int, int64(totals.In), what + in}, {path + out, Int, int64(totals.Out), what + out}}
}

func ruleTag(rule string, raised any) Tag {
	return Tag{"rules/" + rule, Bool, raised, "Rule " + rule + " is raised"}
}

// Tags lists the box's values. The paths and their order never change.
func (b BoxView) Tags() []Tag {
	status, online := Status{}, b.Status != nil
	if online {
		status = *b.Status
	}
	return []Tag{
		{"engine", Text, knownIf(online, status.Engine), "The engine that runs the models"},
		{"precision", Text, knownIf(online, status.Precision), "The engine's precision"},
		{"version", Text, knownIf(online, status.Version), "Gantry's version"},
		{"cpu_fallback", Bool, knownIf(online, status.CPUFallback()), "Engine auto runs a model on the CPU, as no GPU works or there is none"},
		{"disk_free_bytes", Int, valueAt(b.DiskFreeBytes), "Free space on the disk of state_dir"},
		{"disk_used_percent", Float, valueAt(b.DiskUsedPercent), "How full the disk of state_dir is"},
		{"backlog", Int, int64(b.Backlog), "Events that wait to be acknowledged"},
		{"store_bytes", Int, b.StoreBytes, "Size of the store's file"},
		{"store_alarm", Text, b.StoreAlarm, "Empty, or disk_full, damaged or write_failed"},
		{"gpu_temperature_c", Float, valueAt(b.GPUTemperatureC), "The GPU's temperature in degrees Celsius"},
		{"clock_synchronised", Bool, valueAt(b.ClockSynchronised), "The clock follows a time server"},
		{"bad_commands", Int, int64(b.BadCommands), "Malformed or unauthorised commands since the start"},
	}
}

// Tags lists the values that the event implies at its own time. Zone and gap events imply none.
func (e Event) Tags() []Tag {
	switch e.Kind {
	case string(count.LineCrossed):
		return []Tag{totalTag(e.Line, e.Direction, e.Total)}
	case string(count.RuleRaised), string(count.RuleCleared):
		return []Tag{ruleTag(e.Rule, e.Kind == string(count.RuleRaised))}
	case QualityChanged:
		return qualityTags(e.Quality, e.Reason, e.ReasonCode)
	case TotalsReset:
		return sinceResetTags(e.Line, Totals{})
	}
	return nil
}
