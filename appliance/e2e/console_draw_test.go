package e2e

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
)

const drawnOn = ".draw-area"

type spot = testbrowser.Point

func (s *site) configText() string { return string(must(os.ReadFile(s.config))(s.t)) }

// expectInConfig ignores blanks, whose places are the writer's choice.
func (s *site) expectInConfig(parts ...string) {
	s.t.Helper()
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	text := s.configText()
	for _, part := range parts {
		if !strings.Contains(squeeze(text), squeeze(part)) {
			s.t.Errorf("the config lacks %q:\n%s", part, text)
		}
	}
}

// blindCamera is an entry whose camera never answers. The keys start with a comma.
func blindCamera(t *testing.T, keys string) string {
	t.Helper()
	return fmt.Sprintf("{name: dock, url: 'rtsp://%s/dock', classes: [person, bicycle]%s}", testbroker.FreeAddress(t), keys)
}

func saveDrawing(page *testbrowser.Page) {
	page.Click(`button.primary[aria-disabled="false"]`, "Save")
	page.AwaitText(".draw-outcome", "Saved and in force")
}

// shownArrow reads the canvas round the middle of a line, and returns the unit vector to what is painted beside it.
func shownArrow(page *testbrowser.Page, from, to spot) spot {
	return testbrowser.Eval[spot](page, fmt.Sprintf(`((x1, y1, x2, y2) => {
		const sheet = document.querySelector(".draw-sheet"), {width: w, height: h} = sheet, r = 28;
		const dx = (x2 - x1) * w, dy = (y2 - y1) * h;
		const {data} = sheet.getContext("2d").getImageData(Math.round((x1 + x2) / 2 * w) - r, Math.round((y1 + y2) / 2 * h) - r, 2 * r, 2 * r);
		let sumX = 0, sumY = 0;
		for (let i = 0; i < data.length; i += 4) {
			const x = i / 4 %% (2 * r) - r + 0.5, y = Math.floor(i / 8 / r) - r + 0.5;
			const violet = data[i + 2] > data[i + 1] + 40 && data[i] > data[i + 1];
			if (violet && Math.hypot(x, y) < r && Math.abs(x * dy - y * dx) / Math.hypot(dx, dy) > 6) sumX += x, sumY += y;
		}
		const length = Math.hypot(sumX, sumY) || 1;
		return [sumX / length, sumY / length];
	})(%g, %g, %g, %g)`, from[0], from[1], to[0], to[1]))
}

func TestDrawnLineCountsTheWayThatItsArrowShows(t *testing.T) {
	t.Parallel()
	const width, height = 320, 192
	_, entry := walkerCamera(t, "dock", 2, "")
	c := startConsole(t, "# Ask maintenance before moving this camera.", entry+" # over the door")
	page := c.box.visit("#/draw/dock")
	page.AwaitText(`.picture[data-state="live"]`, "")

	from, to := spot{0.2, 0}, spot{0.56, 1}
	page.Click("button", "Line")
	page.Drag(drawnOn, spot{0.2, 0.005}, spot{0.56, 0.995}) // both ends snap to the edge
	page.Type("input[name=name]", "door")
	drawn := shownArrow(page, from, to)
	page.Click("button", "Flip direction")
	arrow := shownArrow(page, from, to)
	along := spot{(to[0] - from[0]) * width, (to[1] - from[1]) * height}
	if slant := (arrow[0]*along[0] + arrow[1]*along[1]) / math.Hypot(along[0], along[1]); math.Abs(slant) > 0.1 || drawn[0]*arrow[0]+drawn[1]*arrow[1] > -0.9 {
		t.Fatalf("the arrow was %v, and is %v after a flip; want them opposite, and square to the line", drawn, arrow)
	}
	page.Click("button", "Freeze")
	page.AwaitText(".draw-still-label", "Frozen")
	page.Screenshot("draw-line")
	page.Click("button", "Freeze")
	saveDrawing(page)
	c.expectInConfig("# Ask maintenance before moving this camera.", "# over the door",
		"{name: bay, classes: [person], polygon: [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]}",
		"{name: gate, from: [0.5, 1], to: [0.5, 0]}", "from: [0.56, 1]", "to: [0.2, 0]")

	for _, direction := range []string{"in", "out"} {
		event := c.client.Await(eventsTopic("dock"), func(m testbroker.Message) bool {
			return m.Fields["line"] == "door" && m.Fields["direction"] == direction
		})
		box := event.Fields["box"].([]any)
		x, y := (box[0].(float64)+box[2].(float64))/2-from[0]*width, box[3].(float64)-from[1]*height
		if pointedAt := (x*along[1]-y*along[0])*(arrow[0]*along[1]-arrow[1]*along[0]) > 0; pointedAt != (direction == "in") {
			t.Errorf("the arrow showed %v, and the object ended on the wrong side of it: %s", arrow, event.Payload)
		}
	}
	page.AwaitText(`.picture[data-state="live"]`, "")
}

func TestDrawingByTouchAndByKeyboard(t *testing.T) {
	t.Parallel()
	c := startConsole(t, "", blindCamera(t, ""))
	page := c.box.visit("#/draw/dock")
	page.AwaitText(".notice", "This camera is blind (offline)")
	page.Screenshot("draw-blind")
	expectTheBoxsPolygonFaults(t, page)
	expectMerges(t, page)

	page.TabTo("button", "Zone")
	page.Press(testbrowser.Enter + testbrowser.Up + testbrowser.Tab + testbrowser.Left + testbrowser.Left)
	page.Press(testbrowser.Down, kb.ModifierShift)
	page.Press(testbrowser.Tab + "+" + testbrowser.Right + testbrowser.Tab + testbrowser.Delete + testbrowser.Up)
	page.Press("z", kb.ModifierCtrl)
	page.TabTo("input[name=name]", "")
	page.Press("keys")
	page.TabTo("summary", "All classes")
	page.Press(testbrowser.Enter)
	page.TabTo("input[value=bicycle]", "")
	page.Press(" ")
	page.TabTo("select", "")
	page.Press(testbrowser.Down)
	page.TabTo("button", "Save")
	page.Press(testbrowser.Enter)
	page.AwaitText(".draw-outcome", "Saved and in force")
	c.expectInConfig("name: keys", "[[0.28, 0.391], [0.7, 0.39], [0.71, 0.59], [0.3, 0.79]]", "classes: [bicycle]", "anchor: center")

	// The window is short, so the page would scroll, and cancel the drag, if it were allowed to.
	page.Resize(testbrowser.Screen{Width: 1076, Height: 500, Touch: true})
	page.Touch(`[aria-label="Add zone"]`, spot{0.5, 0.5})
	page.AwaitText("#draw-hint", "Place the corners")
	for _, corner := range []spot{{0.01, 0.01}, {0.99, 0.99}, {0.99, 0.01}, {0.01, 0.99}, {0.01, 0.01}} {
		page.Touch(drawnOn, corner)
	}
	page.AwaitText(".draw-fault", "crosses itself")
	page.AwaitText(`button[aria-disabled="true"]`, "Save")
	page.Touch(drawnOn, spot{0.99, 0.99}, spot{0.5, 0.01})
	page.Touch(drawnOn, spot{0.99, 0.01}, spot{0.99, 0.6}, spot{1.02, 1.02})
	for name, fault := range map[string]string{"KEYS": "Another zone has this name", "a/b": "cannot hold /", "": "needs a name"} {
		page.Type("input[name=name]", name)
		page.AwaitText(".draw-fault", fault)
	}
	page.Screenshot("draw-fault")
	page.Type("input[name=name]", "<b>touch")
	saveDrawing(page)
	page.AwaitText(".draw-list", "<b>touch")
	c.expectInConfig("name: keys", "<b>touch", "[[0, 0], [0.5", ", 0], [1, 1], [0, 1]]")
}

func TestDrawingMeetsRefusalsAndIsKept(t *testing.T) {
	t.Parallel()
	settings, viewer, administrator := withTokens(t)
	const bay = "{name: bay, dwell: 30m, polygon: [[0.12345, 0.5], [0.4, 0.5], [0.4, 1]]}"
	c := startConsole(t, settings, blindCamera(t, ", zones: ["+bay+"], lines: [{name: gate, from: [0.5, 1], to: [0.5, 0]}]"+
		", rules: [{name: pair, together: [person, person], zone: bay}]"))
	original := c.configText()
	page := c.box.visit("#/draw/dock")
	for _, status := range []int{401, 403, 409, 422} {
		page.ExpectStatus(status)
	}

	logIn(page, viewer)
	page.AwaitText(".draw-off", "your token may only view")
	page.Click("button", "Mask")
	page.Drag(drawnOn, spot{0, 0}, spot{1, 0.2})
	page.Drag(drawnOn, spot{0.5, 0.2}, spot{0.5, 0.4}) // the + on an edge
	page.AwaitText(".draw-yaml pre", "- polygon: [[0, 0], [1, 0], [1, 0.2], [0.5, 0.4], [0, 0.2]]")
	page.Click(`button[aria-disabled="true"]`, "Save")
	page.Screenshot("draw-viewer")
	status := testbrowser.Eval[int](page, `fetch("v1/console/cameras").then((r) => r.json()).then(({revision}) => fetch("v1/console/cameras/dock/shapes",
		{method: "PUT", headers: {"Content-Type": "application/json"}, body: JSON.stringify({revision, lines: []})})).then((r) => r.status)`)
	if status != 403 || c.configText() != original {
		t.Fatalf("a viewer's save gave %d, and the config is\n%s", status, c.configText())
	}
	if page.Count(".draw-outcome .notice") != 0 {
		t.Error("the page sent a viewer's save")
	}
	asked := testbrowser.Eval[string](page, `new Promise((asked) => { window.confirm = (text) => (asked(text), false); location.hash = "#/"; })`)
	if !strings.Contains(asked, "without saving") {
		t.Errorf("leaving asked %q", asked)
	}
	page.AwaitText(".draw-list", "mask 1")
	page.Click("button", "Discard changes")
	page.AwaitText(".draw-yaml pre", "masks: []")
	page.Click("button", "Undo")

	// The session ends behind the page's back, as at a restart.
	testbrowser.Eval[bool](page, `fetch("v1/console/session", {method: "DELETE"}).then((r) => r.ok)`)
	logIn(page, administrator)
	page.AwaitText(".notice", "This camera is blind") // it moves the list down
	page.Click(".draw-list button", "bay")
	page.Click("button", "Delete zone")
	page.Click("button", "Save")
	page.AwaitText(".draw-outcome .bad", `the rule "pair" uses it`)
	page.Screenshot("draw-refused")
	page.Click("button", "Undo")

	page.Click(".draw-list button", "gate")
	page.Type("input[name=name]", "door")
	page.AwaitText(".notice.warn", "Its totals stay with the old name")
	page.Click("button", "Line")
	page.Drag(drawnOn, spot{0.9, 0.1})
	page.Press(testbrowser.Escape)
	page.Click("button", "Line")
	page.Drag(drawnOn, spot{0, 0.3})
	page.Drag(drawnOn, spot{1, 0.1})
	page.Drag(drawnOn, spot{0.1, 0.28}, spot{0.3, 0.48}) // the whole line, which the edges hold

	theirs := strings.NewReplacer("to: [0.5, 0]", "to: [0.6, 0]", bay, bay+", {name: theirs, polygon: [[0.7, 0.5], [1, 0.5], [1, 1]]}").Replace(original)
	check(t, os.WriteFile(c.config, []byte(theirs), 0o644))
	page.Click("button", "Save")
	page.AwaitText(".draw-outcome .warn", "Your drawing is still here")
	page.Screenshot("draw-conflict")
	if c.configText() != theirs {
		t.Fatalf("the other edit was overwritten:\n%s", c.configText())
	}
	page.Click("button", "Keep both")
	page.AwaitText(".draw-off", "gantry reload")
	succeed(t, "reload", "--config", c.config)
	page.Click("button", "Check again")
	page.AwaitText(".draw-outcome", "Zone “theirs” was added there")
	page.Screenshot("draw-merged")
	saveDrawing(page)
	c.expectInConfig(bay, "name: theirs", "{name: door, from: [0.5, 1], to: [0.6, 0]}", "name: line1", "from: [0, 0.5]", "to: [1, 0.3]",
		"[1, 0.2], [0.5, 0.4], [0, 0.2]]")
}
