package records

import (
	"context"
	"net/http"
	"slices"
	"time"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/feed"
	"gantry/pipeline"
)

var filterKeys = []string{"camera", "rule", "kind", "from", "to", "blind_spells"}

func (x *Records) readFilter(q *query) feed.Filter {
	filter := feed.Filter{
		Cameras: q.list("camera"), Rules: q.list("rule"), Kinds: q.choices("kind", feed.Kinds()...), From: q.time("from"), To: q.time("to"),
	}
	if !filter.From.IsZero() && !filter.To.IsZero() && !filter.From.Before(filter.To) {
		q.fail("from is %s, which is not before to, %s", filter.From.Format(time.RFC3339), filter.To.Format(time.RFC3339))
	}
	for _, name := range filter.Cameras {
		// A misspelt name must not read as a camera that saw nothing.
		if !x.source.Feed.Knows(name) {
			q.fail("camera: neither the config nor the store has one named %q", name)
		}
	}
	if q.flag("blind_spells") {
		filter.BlindSpells = concerned(filter, x.source.Config())
	}
	return filter
}

// concerned names the cameras whose blindness could have cost events that pass the filter.
func concerned(filter feed.Filter, c *config.Config) []string {
	if len(filter.Cameras) > 0 {
		return filter.Cameras
	}
	var all, withRule []string
	for _, camera := range c.Cameras {
		all = append(all, camera.Name)
		if slices.ContainsFunc(rulesOf(camera), func(name string) bool { return slices.Contains(filter.Rules, name) }) {
			withRule = append(withRule, camera.Name)
		}
	}
	if len(withRule) > 0 {
		return withRule
	}
	return all
}

func rulesOf(camera config.Camera) []string {
	names := []string{}
	for _, part := range slices.Concat(camera.Feed.Lines, camera.Feed.Zones, camera.Feed.Rules) {
		names = append(names, part.Name)
	}
	return names
}

// blindAtStart finds the events that began the blind spells under way at the filter's From. Without them, a camera that
// was blind for all of the time would seem to have seen nothing.
func (x *Records) blindAtStart(ctx context.Context, filter feed.Filter) ([]feed.Event, error) {
	if filter.From.IsZero() || len(filter.BlindSpells) == 0 {
		return nil, nil
	}
	var blind []feed.Event
	open := slices.Clone(filter.BlindSpells)
	earlier := feed.Filter{Cameras: filter.BlindSpells, Kinds: []string{feed.QualityChanged}, To: filter.From}
	for event, err := range x.source.Feed.History(ctx, earlier, 0, 0) {
		if err != nil {
			return nil, err
		}
		if event.Quality != pipeline.Good && slices.Contains(open, event.Camera) {
			blind = append(blind, event)
		}
		if open = slices.DeleteFunc(open, func(name string) bool { return name == event.Camera }); len(open) == 0 {
			break
		}
	}
	return blind, nil
}

// cameraChoice is what the page needs to offer a camera's filters, and to explain an event with no snapshot.
type cameraChoice struct {
	Name          string   `json:"name"`
	Title         string   `json:"title"`
	Rules         []string `json:"rules"`
	SnapshotKinds []string `json:"snapshot_kinds"`
}

func (x *Records) listChoices(w http.ResponseWriter, _ *http.Request) {
	cameras := []cameraChoice{}
	for _, camera := range x.source.Config().Cameras {
		cameras = append(cameras, cameraChoice{camera.Name, camera.Title, rulesOf(camera), camera.Evidence.SnapshotKinds()})
	}
	reply.JSON(w, http.StatusOK, map[string]any{"cameras": cameras, "kinds": feed.Kinds(), "time": time.Now().UTC().Format(timeLayout)})
}
