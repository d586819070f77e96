package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
)

const (
	hostileTitle = `<img src=x onerror=alert(1)> & "Dock"`
	hostileError = "<script>alert(2)</script>"
	dockTile     = "[data-camera=dock]"
)

// smallWindow is quick to draw with no GPU.
var smallWindow = testbrowser.Screen{Width: 800, Height: 600}

// eavesdrop notes what the page writes on its pictures and asks to watch, and lets a test add to the box's status.
const eavesdrop = `(() => {
  const [fillText, send, get] = [CanvasRenderingContext2D.prototype.fillText, WebSocket.prototype.send, fetch];
  Object.assign(window, {captions: new Set(), watched: [], pretended: {}});
  CanvasRenderingContext2D.prototype.fillText = function (...args) { captions.add(args[0]); fillText.apply(this, args); };
  WebSocket.prototype.send = function (text) { const {watch} = JSON.parse(text); if (watch) watched = Object.keys(watch); send.call(this, text); };
  window.fetch = async (path, options) => {
    const answer = await get(path, options);
    if (path !== "v1/status") return answer;
    const report = await answer.json();
    for (const camera of report.cameras) camera.shedding = false; // a busy test machine's
    return Response.json({...report, ...pretended});
  };
  return true;
})()`

// One box and one page go through all the stages, because starting them takes longer than any stage.
func TestConsoleWatchesCameras(t *testing.T) {
	t.Parallel()
	dock, dockEntry := walkerCamera(t, "dock", 2, ", title: '"+hostileTitle+"'")
	rude := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", hostileError)
		fmt.Fprint(w, "no picture")
	}))
	t.Cleanup(rude.Close)
	rudeEntry := "{name: rude, url: '" + rude.URL + "'}"
	c := startConsole(t, "", dockEntry, rudeEntry)
	page := c.box.visit("")
	page.Resize(smallWindow)
	testbrowser.Eval[bool](page, eavesdrop)

	page.AwaitText(dockTile+" .badge", "Good")
	page.AwaitText(dockTile+" .tile-counts", "person 1")
	page.AwaitText(dockTile+" .tile-title", hostileTitle)
	page.AwaitText("[data-camera=rude] .tile-trouble", hostileError)
	page.AwaitText(".box-facts", "1 of 2 good")
	expectNoMarkup(t, page)
	page.Screenshot("overview")
	page.Click("button", "Only faults")
	page.AwaitGone(dockTile)
	page.AwaitText("[data-camera=rude]", "offline")
	page.Press(testbrowser.Enter)

	page.TabTo(dockTile+" a", "")
	page.Press(testbrowser.Enter)
	expectCameraView(t, page)
	page.Go("#/")
	page.AwaitText(dockTile+" .picture[data-state=live] canvas:not([data-boxes='0'])", "")

	// A second window keeps its charts through the outage.
	detail := c.box.visit("#/camera/dock")
	detail.Resize(smallWindow)
	detail.Await(`document.querySelector(".chart-line")?.getAttribute("d")`)
	dock.kill()
	expectBlindTile(t, page)
	expectBlindCameraView(t, detail)
	detail.Go("#/camera/nowhere")
	detail.AwaitText(".placeholder", "no camera called “nowhere”")

	expectThirtyTwoTiles(t, c, page, dockEntry)
	expectBoxFaults(t, c, page)

	c.reload("")
	page.AwaitText(".no-cameras a[href='#/add']", "Add the first camera")
	page.AwaitGone(".camera-tile")
	page.Screenshot("overview-empty")
}

func expectNoMarkup(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	if n := page.Count("main img, main script"); n != 0 {
		t.Errorf("a camera's text made %d elements", n)
	}
}

func expectCameraView(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	page.AwaitText("h1", hostileTitle)
	page.AwaitText(".picture.full[data-state=live]", "")
	for _, caption := range []string{`^person #\d+ \d+%$`, `^gate · in [1-9]\d* · out \d+$`, `^in$`, `^bay$`} {
		page.Await("[...captions].some((text) => /" + caption + "/.test(text))")
	}
	page.Await(`/gate\s+[1-9]/.test(document.querySelector("[data-table=lines]").innerText)`)
	page.AwaitText(".chart strong", " ms")
	page.TabTo("a[href='#/events/dock']", "Events")
	page.TabTo("a[href='#/draw/dock']", "Draw")
	if strings.Contains(page.Text("main"), secret) {
		t.Error("the camera view shows a password")
	}
	expectNoMarkup(t, page)
	page.Screenshot("camera")
}

func expectBlindTile(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	page.AwaitText(dockTile+" .tile-trouble", "The camera is offline")
	page.AwaitText(dockTile+" .picture[data-state=old]", "Not live")
	if counts, boxes := page.Text(dockTile+" .tile-counts"), page.Count(dockTile+" canvas:not([data-boxes='0'])"); counts != "Counts ?" || boxes != 0 {
		t.Errorf("a blind camera's tile reads %q, and %d of its pictures have boxes", counts, boxes)
	}
	page.AwaitText(dockTile+" .tile-trouble", "connection refused")
	page.Screenshot("overview-blind")
}

func expectBlindCameraView(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	page.AwaitText(".notice.bad", "The camera is offline")
	page.AwaitText(".chart-key", "Not known")
	for _, table := range []string{"counts", "zones"} {
		if text := page.Text("[data-table=" + table + "] tbody"); !strings.Contains(text, "?") || strings.ContainsAny(text, "0123456789") {
			t.Errorf("a blind camera's %s read %q", table, text)
		}
	}
	// The line stops where the blind time begins.
	page.Await(`(([line, blind]) => blind.width > 0 && line.x + line.width < blind.x + blind.width - 1)(
		[".chart-line", ".chart-blind"].map((part) => document.querySelector(part).getBBox()))`)
	page.Screenshot("camera-blind")
}

func expectThirtyTwoTiles(t *testing.T, c *consoleSite, page *testbrowser.Page, kept string) {
	t.Helper()
	many := prepare(t, "simulate", walker(t, 0.5), "--rtsp", "off", "--http", testbroker.FreeAddress(t), "--cameras", "32", "--fps", "1").start()
	many.await(&many.stdout, "cam32")
	var entries []string
	for i, url := range strings.Fields(many.stdout.String()) {
		entries = append(entries, fmt.Sprintf("{name: cam%d, url: '%s', fps: 1, max_result_age: 1m, picture_timeout: 30s}", i+1, url))
	}
	page.TabTo(dockTile+" a", "")
	page.Resize(testbrowser.Screen{Width: 1920, Height: 1200})
	c.reload("", append(entries, kept)...)
	page.Await(`document.querySelectorAll("[data-camera^=cam] .picture:not([data-state=waiting])").length === 32`)
	if page.Count("[data-camera=rude]") != 0 || !page.Focused(dockTile+" a", "") {
		t.Error("the reload left a removed camera's tile, or took the focus from another")
	}
	page.Screenshot("overview-32")

	page.Resize(smallWindow)
	page.Await(`scrollTo(0, 1e6), watched.includes("cam32") && !watched.includes("cam1")`)
	page.Await(`scrollTo(0, 0), watched.includes("cam1") && !watched.includes("cam32")`)
}

func expectBoxFaults(t *testing.T, c *consoleSite, page *testbrowser.Page) {
	t.Helper()
	c.broker.Kill()
	c.reload("no_such_key: 1")
	// A test machine has neither a GPU nor a full disk.
	testbrowser.Eval[bool](page, `!!(pretended = {engine: "cpu,cuda", precision: "fp16,fp32", cpu_fallback: true,
		passed_over: [{model: "far", engine: "remote", reason: "refused"}, {model: "ppe", engine: "cuda", reason: "out of memory"}], store: {backlog: 1234, alarm: "disk_full"},
		gpus: [{load_percent: 31, memory_used_bytes: 1.2e9, memory_total_bytes: null}]})`)
	for _, text := range []string{"Not connected", "CPU, CUDA · fp16, fp32", "31% load", "1.2 GB of ?", "1,234 events unsent"} {
		page.AwaitText(".box-facts", text)
	}
	for _, text := range []string{"no_such_key", "far: refused", "fallen back to the CPU", "ppe is not on CUDA: out of memory", "The disk is full"} {
		page.AwaitText(".box-notices", text)
	}
	page.Screenshot("overview-faults")
}
