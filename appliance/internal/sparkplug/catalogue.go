package sparkplug

import (
	"encoding/json"
	"strings"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
)

// The metrics that are not tags of the feed.
const (
	bdSeqMetric       = "bdSeq"
	rebirthMetric     = "Node Control/Rebirth"
	nextServerMetric  = "Node Control/Next Server"
	resetTotalsMetric = "Device Control/Reset Totals"
	acceptViewMetric  = "Device Control/Accept View"
	resetLineFolder   = "Device Control/Reset Line/"
)

// eventFields are the text fields of an event's JSON that get a metric of their own.
var eventFields = []string{"id", "camera", "kind", "line", "direction", "zone", "rule", "label"}

// isLost says whether a camera's device is dead. One that is connected but cannot be believed lives on, with null values.
func isLost(reason pipeline.Reason) bool {
	return reason == pipeline.ReasonOffline || reason == pipeline.ReasonLoginRefused || reason == pipeline.ReasonStopped
}

func boxMetrics(box feed.BoxView) []metric {
	var metrics []metric
	for _, tag := range box.Tags() {
		m := fromTag(MetricName(tag.Path), tag, qualityBad)
		m.drifts = (tag.Type == feed.Int || tag.Type == feed.Float) && tag.Path != "bad_commands"
		metrics = append(metrics, m)
	}
	return metrics
}

// cameraNames turns one camera's tags into metrics. It remembers the names, which are needed for every change.
type cameraNames struct {
	// folder holds, among the node's metrics, those that stay readable while the device is dead.
	folder string
	byPath map[string]string
}

func newCameraNames(camera string) cameraNames {
	return cameraNames{folder: "cameras/" + escape(camera) + "/", byPath: map[string]string{}}
}

func (c cameraNames) metrics(tags []feed.Tag, quality pipeline.Quality) (device, node []metric) {
	ifUnknown := qualityBad
	if quality == pipeline.Stale {
		ifUnknown = qualityStale
	}
	for _, tag := range tags {
		name, known := c.byPath[tag.Path]
		if !known {
			name = MetricName(tag.Path)
			c.byPath[tag.Path] = name
		}
		m := fromTag(name, tag, ifUnknown)
		m.drifts = tag.Path == "blind_seconds"
		device = append(device, m)
		if outlivesDevice(tag.Path) {
			m.name = c.folder + name
			node = append(node, m)
		}
	}
	return device, node
}

func outlivesDevice(path string) bool {
	switch path {
	case "quality", "reason", "reason_code", "blind_seconds", "epoch":
		return true
	}
	// Totals by label would add two metrics for each label of each line to a single NBIRTH.
	levels := strings.SplitN(path, "/", 4)
	return len(levels) > 2 && levels[0] == "lines" && levels[2] != "by_label"
}

// control is a metric that hosts may write.
type control struct {
	name    string
	command feed.Command
}

func controls(camera *feed.Camera) []control {
	command := func(name, line string) feed.Command {
		return feed.Command{Name: name, Camera: camera.Name, Line: line, By: "sparkplug"}
	}
	all := []control{{acceptViewMetric, command("accept_view", "")}, {resetTotalsMetric, command("reset_totals", "")}}
	for _, line := range camera.Lines {
		all = append(all, control{resetLineFolder + escape(line.Name), command("reset_totals", line.Name)})
	}
	return all
}

// eventMetrics gives every event metric, so that none keeps a value from the event before.
func eventMetrics(event feed.Event) ([]metric, error) {
	payload, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	if err := json.Unmarshal(payload, &fields); err != nil {
		return nil, err
	}
	return eventMetricsOf(fields, string(payload), event.Seq), nil
}

func noEventMetrics() []metric { return eventMetricsOf(nil, "", 0) }

func eventMetricsOf(fields map[string]any, payload string, seq uint64) []metric {
	metrics := make([]metric, 0, len(eventFields)+2)
	for _, field := range eventFields {
		value, _ := fields[field].(string)
		metrics = append(metrics, text("event/"+field, value))
	}
	// seq comes last: a script that it triggers finds the rest in place.
	return append(metrics, text("event/json", payload), integer("event/seq", int64(seq)))
}
