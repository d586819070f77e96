package feed

import (
	"math/rand/v2"
	"testing"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

func TestTagsSinceMissesNoChange(t *testing.T) {
	camera, random := testCamera("dock"), rand.New(rand.NewPCG(3, 4))
	counts := func() map[string]int { return map[string]int{"person": random.IntN(2), "truck": random.IntN(2)} }
	told, old, books := map[string]any{}, View{}, newLedger(0)
	for range 500 {
		view := camera.Blank()
		view.State.Quality = []pipeline.Quality{pipeline.Good, pipeline.Good, pipeline.Stale, pipeline.Bad}[random.IntN(4)]
		view.State.Counts = counts()
		if random.IntN(4) > 0 {
			view.State.Zones = map[string]count.ZoneState{"bay": {ByLabel: counts()}}
		}
		if random.IntN(2) == 0 {
			seen := crossing
			seen.Label = camera.Labels[random.IntN(2)]
			books.count(view.State.Time, seen)
		}
		view.Lines = camera.configured(books.Lines)
		for _, tag := range view.TagsSince(old) {
			told[tag.Path] = tag.Value
		}
		for _, tag := range view.Tags() {
			equal(t, tag.Path, told[tag.Path], tag.Value)
		}
		old = view
	}
	const ofLabels = 2 + 2 + 2*(2+1) // of the camera, the zone and the two lines
	equal(t, "tags left out with no change", len(old.Tags())-len(old.TagsSince(old)), ofLabels)
}
