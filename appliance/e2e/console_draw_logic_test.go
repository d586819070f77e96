package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"gantry/appliance/internal/testbrowser"
	"gantry/pipeline/count"
)

// These call the drawing view's modules in a page that another test has open, which saves starting a box.

// expectTheBoxsPolygonFaults uses a coarse grid, on which points often coincide or lie in line.
func expectTheBoxsPolygonFaults(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	random := rand.New(rand.NewPCG(8, 8))
	polygons, sound := make([][]spot, 1000), make([]bool, 1000)
	for i := range polygons {
		var polygon count.Polygon
		for range 3 + random.IntN(4) {
			x, y := float64(random.IntN(4))*0.3, float64(random.IntN(4))*0.3
			polygon, polygons[i] = append(polygon, count.Point{X: x, Y: y}), append(polygons[i], spot{x, y})
		}
		sound[i] = polygon.Check() == nil
	}
	faults := testbrowser.Eval[[]string](page, fmt.Sprintf(
		`import("/console/views/draw/geometry.js").then((m) => %s.map(m.polygonFault))`, must(json.Marshal(polygons))(t)))
	for i := range polygons {
		if sound[i] != (faults[i] == "") {
			t.Fatalf("%v: the page finds %q, and the box takes it: %t", polygons[i], faults[i], sound[i])
		}
	}
}

func expectMerges(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	// A shape's outline is one number here. The base is zone a at 1, and masks at 2 and 3.
	const script = `Promise.all(["shapes", "merge"].map((name) => import("/console/views/draw/" + name + ".js"))).then(([{readShapes, newShape}, {merge}]) => {
		const z = (name, at) => ({name, polygon: [at]}), m = (at) => ({polygon: [at]}), zones = [z("a", 1)], masks = [m(2), m(3)];
		const base = readShapes({zones, masks}), [a, m2, m3] = base;
		const {shapes, notes} = merge(base, %s, readShapes({zones, masks, ...%s}));
		return shapes.map((s) => s.name + s.points + s.classes + "<" + (s.saved?.was ?? "new")).join(" ") + "; " + notes.length;
	})`
	for _, c := range []struct{ what, mine, theirs, want string }{
		{"both moved it", "[{...a, points: [5]}, m2, m3]", `{zones: [z("a", 6)]}`, "a5<a 2<0 3<1; 1"},
		{"they deleted what I moved", "[{...a, points: [5]}, m2, m3]", "{zones: []}", "2<0 3<1 a5<new; 1"},
		{"they deleted what I left", "base", "{zones: []}", "2<0 3<1; 1"},
		{"I deleted what they moved", "[m2, m3]", `{zones: [z("a", 6)]}`, "2<0 3<1; 1"},
		{"a mask's index changed", `[a, m2, {...m3, classes: ["car"]}]`, "{masks: [m(3)]}", "a1<a 3car<0; 1"},
		{"my save arrived unanswered", `[{...a, name: "b"}, m2, m3, newShape("mask", [4], [])]`,
			`{zones: [z("b", 1)], masks: [...masks, m(4)]}`, "b1<b 2<0 3<1 4<2; 0"},
	} {
		if got := testbrowser.Eval[string](page, fmt.Sprintf(script, c.mine, c.theirs)); got != c.want {
			t.Errorf("%s: the merge gave %q, want %q", c.what, got, c.want)
		}
	}
}
