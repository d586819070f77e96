package feed

import (
	"slices"
	"strings"

	"gantry/appliance/internal/box"
	"gantry/pipeline"
)

// View is one camera at one moment. Its maps are shared: do not change them.
type View struct {
	Camera *Camera
	// State has no counts, zones, rules or classes unless it is good. Its Blind covers the whole life of the store.
	State pipeline.State
	// Lines holds every configured line, each with every one of its labels.
	Lines map[string]LineTotals
	Epoch string
}

// Stopped is the view for an output that ends to leave behind. It is the same, and changed is false, if the camera has ended.
func (v View) Stopped() (stopped View, changed bool) {
	if ended(v.State.Reason) {
		return v, false
	}
	v.State = pipeline.State{
		Camera: v.Camera.Name, Time: v.State.Time, Blind: v.State.Blind, Quality: pipeline.Bad, Reason: pipeline.ReasonStopped,
	}
	return v, true
}

// Totals counts crossings.
type Totals struct {
	In  uint64 `json:"in"`
	Out uint64 `json:"out"`
}

// LineTotals is all that one line has counted. Its JSON is both published and stored.
type LineTotals struct {
	Totals
	ByLabel    map[string]Totals `json:"by_label"`
	SinceReset Totals            `json:"since_reset"`
}

// Blank is the view of a camera that has yet to see anything.
func (c *Camera) Blank() View {
	return View{
		Camera: c,
		State:  pipeline.State{Camera: c.Name, Quality: pipeline.Bad, Reason: pipeline.ReasonStarting},
		Lines:  c.configured(nil),
	}
}

// configured copies the totals of the lines and labels that the camera has now, with zeros for new ones.
func (c *Camera) configured(stored map[string]LineTotals) map[string]LineTotals {
	lines := make(map[string]LineTotals, len(c.Lines))
	for _, line := range c.Lines {
		totals := stored[line.Name]
		byLabel := make(map[string]Totals, len(line.Labels))
		for _, label := range line.Labels {
			byLabel[label] = totals.ByLabel[label]
		}
		totals.ByLabel = byLabel
		lines[line.Name] = totals
	}
	return lines
}

// Status describes a box that is online.
type Status struct {
	Version, Engine, Precision string
	PassedOver                 []PassedOver
}

// PassedOver says why a model does not run on an engine.
type PassedOver struct {
	Model  string `json:"model"`
	Engine string `json:"engine"`
	Reason string `json:"reason"`
}

// CPUFallback reports whether the CPU runs a model because a GPU engine was passed over. That includes a box with no
// GPU, since a card that has vanished looks the same. A box that is meant to use its CPU names that engine.
func (s *Status) CPUFallback() bool {
	return s != nil && strings.Contains(s.Engine, "cpu") &&
		slices.ContainsFunc(s.PassedOver, func(passed PassedOver) bool { return passed.Engine != "cpu" })
}

// The values of BoxView.StoreAlarm, other than "" for none.
const (
	AlarmDiskFull    = "disk_full"
	AlarmDamaged     = "damaged"
	AlarmWriteFailed = "write_failed"
)

// BoxView is the box itself at one moment.
type BoxView struct {
	// Status is nil while the box is offline.
	Status *Status
	box.Report
	// Backlog is the most events that any reader has not acknowledged.
	Backlog     int
	StoreBytes  int64
	StoreAlarm  string
	BadCommands uint64
}
