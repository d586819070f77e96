package sparkplug

import (
	"slices"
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
	device = make([]metric, 0, len(tags))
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
	ofLine, isLine := strings.CutPrefix(path, "lines/")
	_, inLine, _ := strings.Cut(ofLine, "/")
	return isLine && !strings.HasPrefix(inLine, "by_label/")
}

// control is a metric that hosts may write.
type control struct {
	name, description string
	command           feed.Command
}

func controls(camera *feed.Camera) []control {
	command := func(name, line string) feed.Command {
		return feed.Command{Name: name, Camera: camera.Name, Line: line, By: "sparkplug"}
	}
	all := []control{
		{acceptViewMetric, "Write true to accept the present view as the right one", command(feed.AcceptView, "")},
		{resetTotalsMetric, "Write true to clear since_reset of every line", command(feed.ResetTotals, "")},
	}
	for _, line := range camera.Lines {
		all = append(all, control{
			resetLineFolder + escape(line.Name), "Write true to clear since_reset of " + line.Name, command(feed.ResetTotals, line.Name),
		})
	}
	return all
}

// eventMetrics gives every event metric, so that none keeps a value from the event before.
// The seq comes last: a script that it triggers finds the rest in place.
func eventMetrics(e feed.Event, payload []byte) []metric {
	return []metric{
		text("event/id", e.ID, "The last event's id, which a repeat keeps"),
		text("event/camera", e.Camera, "The last event's camera"),
		text("event/kind", e.Kind, "The last event's kind, such as line_crossed"),
		text("event/line", e.Line, "The last event's line, or empty"),
		text("event/direction", e.Direction, "The last event's direction: in, out or empty"),
		text("event/zone", e.Zone, "The last event's zone, or empty"),
		text("event/rule", e.Rule, "The last event's rule, or empty"),
		text("event/label", e.Label, "The label of the last event's object, or empty"),
		text("event/json", string(payload), "The whole of the last event, as JSON"),
		integer("event/seq", int64(e.Seq), "The last event's number for its camera and epoch"),
	}
}

func noEventMetrics() []metric { return eventMetrics(feed.Event{}, nil) }

// nodeBirth and deviceBirth give all that a birth lists.
func nodeBirth(bdSeq uint8, box feed.BoxView, ofCameras []metric) []metric {
	return slices.Concat([]metric{
		integer(bdSeqMetric, int64(bdSeq), "Pairs a birth with its death"),
		flag(rebirthMetric, "Write true to have the births sent again"),
		flag(nextServerMetric, "Write true to move the box to its next broker"),
	}, boxMetrics(box), noEventMetrics(), ofCameras)
}

func deviceBirth(config Config, camera *feed.Camera, tags []metric) []metric {
	metrics := slices.Concat(tags, noEventMetrics())
	if config.Commands {
		for _, c := range controls(camera) {
			metrics = append(metrics, flag(c.name, c.description))
		}
	}
	return metrics
}
