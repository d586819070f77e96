package e2e

import (
	"fmt"
	"testing"

	"github.com/coder/websocket"

	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
)

// The page's clock is an hour out, and its socket can be cut.
const watchTheDock = `(async () => {
	const now = Date.now, Socket = WebSocket;
	Date.now = () => now() + 3600e3;
	window.sockets = [];
	window.WebSocket = class extends Socket { constructor(url) { super(url); sockets.push(this); } };
	const { watch } = await import("./console/lib/live.js");
	window.got = [];
	window.follow = (size) => watch("dock", size, (frame) => got.push(frame));
	window.stops = [follow("tile"), follow("tile"), watch("absent", "tile", () => {})];
	window.hide = (value) => Object.defineProperty(document, "hidden", { value, configurable: true }).dispatchEvent(new Event("visibilitychange"));
	return true;
})()`

func TestThePageSharesOneSocketAndKeepsItOnlyWhileItLooks(t *testing.T) {
	t.Parallel()
	_, entry := walkerCamera(t, "dock", 2, "")
	c := startConsole(t, "", entry)
	page := c.box.visit("#/tags")
	run := func(script string) { testbrowser.Eval[bool](page, fmt.Sprintf("(%s, got.length = 0, true)", script)) }
	awaitViewers := func(want float64) {
		t.Helper()
		testbroker.Eventually(t, fmt.Sprint(want, " viewers"), func() bool { return c.box.gauges()["gantry_preview_viewers"] == want })
	}
	testbrowser.Eval[bool](page, watchTheDock)
	// Both watchers have the same frames, and only the newest one's bitmap is still open.
	page.Await(`got.length >= 4 && got[0] === got[1] && got[0].bitmap.width === 0 && got.at(-1).bitmap.width > 0`)
	page.Await(`got.every((f) => f.size === "tile" && f.age_ms >= 0 && f.age_ms < 60e3) && got.some((f) => f.detections[0]?.box.length === 4)`)
	run(`stops.push(follow("full"))`)
	page.Await(`got.some((f) => f.size === "full") && sockets.length === 1`)

	run(`sockets[0].close()`)
	page.Await(`sockets.length === 2 && got.length > 6`)
	run(`hide(true)`)
	awaitViewers(0)
	run(`hide(false)`)
	page.Await(`sockets.length === 3 && got.length > 0`)
	awaitViewers(1)
	run(`stops.forEach((stop) => stop())`)
	awaitViewers(0)
}

func TestAPageSaysWhatItCannotShow(t *testing.T) {
	t.Parallel()
	_, entry := walkerCamera(t, "dock", 2, "")
	c := startConsole(t, "", entry)
	var other *websocket.Conn
	for range 64 {
		conn, _, err := websocket.Dial(t.Context(), "ws://"+c.box.address("http")+"/v1/console/live", nil) //nolint:bodyclose // the library owns it
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.CloseNow() })
		other = conn
	}
	page := c.box.visit("#/camera/%E0")
	page.AwaitText("#view", "There is no such page.")

	page.ExpectError("WebSocket connection to")
	page.Go("#/")
	page.AwaitText("#refusal", "64 pages already watch")
	_ = other.CloseNow()
	page.Await(`document.querySelector(".picture").dataset.state === "live" && refusal.textContent === ""`)

	page.Go("#/events")
	page.AwaitText("[data-part=state]", "Following new events")
	c.reload("", entry, "{name: later, url: 'http://"+c.box.address("http")+"/no-camera'}")
	page.AwaitText(".notice.warn", "later (")
}
