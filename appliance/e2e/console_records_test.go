package e2e

import (
	"encoding/csv"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
	"gantry/pipeline/count"
)

const (
	markupCamera = `=1<img src=x onerror="alert(1)">`
	markupLabel  = `@SUM(A1),"<b>Tür</b>"`
)

// storeEarlierEvents leaves more crossings than a small store holds, none of them sent, each with a snapshot that has gone.
// The last 60 are recent.
func storeEarlierEvents(t *testing.T, stateDir string) {
	t.Helper()
	store, err := feed.Open(feed.Config{Dir: stateDir, MaxBytes: feed.MinBytes, Cameras: []feed.Camera{{Name: markupCamera}}, Readers: []string{"mqtt"}})
	check(t, err)
	for i := range 500 {
		at := time.Now().Add(time.Duration(i-500) * time.Second)
		if i < 440 {
			at = at.Add(-48 * time.Hour)
		}
		store.Record(markupCamera, at,
			count.Event{Kind: count.LineCrossed, Line: "door", Direction: count.In, Label: markupLabel, Track: 1},
			feed.Evidence{Snapshot: "/v1/evidence/old/2026-03-04/20260304T120000.000Z_1_aaaaaaaaaaaa.jpg"})
	}
	store.Stop()
	check(t, store.Close())
}

func chooseFilter(page *testbrowser.Page, name, value string) {
	page.AwaitText(".filters [name="+name+"]", "")
	testbrowser.Eval[bool](page, fmt.Sprintf(`{ const list = document.querySelector(".filters [name=%s]"); list.value = %s;
		list.dispatchEvent(new Event("change", {bubbles: true})) }`, name, testbrowser.Quote(value)))
}

// offeredCSV fetches what the view's download link leads to.
func offeredCSV(t *testing.T, page *testbrowser.Page) [][]string {
	t.Helper()
	text := testbrowser.Eval[string](page, `fetch(document.querySelector(".heading a[download]").href).then((answer) => answer.text())`)
	return must(csv.NewReader(strings.NewReader(text)).ReadAll())(t)
}

func TestTheConsoleShowsEventsAndTags(t *testing.T) {
	t.Parallel()
	dock, entry := walkerCamera(t, "dock", 1, ", modbus_address: 0, evidence: {clip: true, before: 0s, after: 0s}")
	c := &consoleSite{site: newSite(t, seededModel(t)), broker: testbroker.Start(t, testbroker.Options{})}
	storeEarlierEvents(t, filepath.Join(c.dir, "state"))
	// The page must fetch evidence from its own box, whatever evidence.url says.
	nowhere := "http://" + testbroker.FreeAddress(t)
	c.write("modbus: {listen: 127.0.0.1:0}\nevidence: {url: '"+nowhere+"'}",
		[]string{entry, fmt.Sprintf("{name: '%s', url: '%s', modbus_address: 100}", markupCamera, nowhere)})
	c.client, c.box = c.broker.Subscribe(), c.run()
	page := c.box.visit("#/events/dock")

	followLiveEvents(page)
	page.Go("#/tags/dock/modbus")
	page.AwaitText(`[data-path="counts/person"] [data-state=current]`, "")
	page.Go("#/events")
	chooseFilter(page, "rule", "gate")
	page.AwaitText("tbody", "Crossed")
	dock.signal(syscall.SIGKILL)
	page.AwaitText("tr.warn", "offline")
	page.AwaitText(".notice.warn", "dock (offline)")
	page.Screenshot("events-blind")

	browseEarlierEvents(t, page)
	browseTags(t, page)

	page.ExpectOutage()
	c.box.stop()
	page.AwaitText(".notice.bad", "No value is current")
	if n := page.Count(`.tag-value:not([data-state=lost])`); n > 0 || page.Text(".tag-value code") != "?" {
		t.Errorf("%d values look current without the box", n)
	}
	page.Screenshot("tags-lost")
}

func followLiveEvents(page *testbrowser.Page) {
	page.AwaitText("tr[data-kind=line_crossed]", "gate")
	first := page.Text("tbody tr")
	page.Await(`document.querySelector("tbody tr").innerText !== ` + testbrowser.Quote(first))
	page.TabTo("button", "Pause")
	page.Press(testbrowser.Enter)
	page.AwaitText("[data-part=state]", "Paused")
	page.TabTo("button.thumbnail", "")
	page.Await(`document.activeElement.querySelector("img").naturalWidth === 320`)
	page.Screenshot("events")
	page.Press(testbrowser.Enter)
	page.Await(`document.querySelector("dialog[open] img")?.naturalWidth === 320`)
	page.Screenshot("events-snapshot")
	page.Click("dialog button", "Clip")
	page.Await(`document.querySelector("dialog video")?.videoWidth === 320`)
	page.Click("dialog button", "Close")
	page.AwaitGone("dialog")
}

func browseEarlierEvents(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	chooseFilter(page, "camera", markupCamera)
	page.AwaitText("tr[data-kind=gap]", "never reached mqtt")
	page.AwaitText("tr[data-kind=line_crossed]", markupCamera)
	page.AwaitText("tr[data-kind=line_crossed]", markupLabel+", track 1 · total 500")
	page.AwaitText(".no-snapshot", "Not kept")
	page.AwaitText(".notice", "evidence: true")
	page.Screenshot("events-gap")
	if n := page.Count("main img, main b"); n > 0 {
		t.Errorf("%d elements came from names", n)
	}
	rows := offeredCSV(t, page)
	if oldest := rows[len(rows)-1]; oldest[2] != "'"+markupCamera || oldest[8] != "'"+markupLabel ||
		slices.ContainsFunc(rows, func(row []string) bool { return row[2] == "dock" }) {
		t.Errorf("exported %d rows, down to %q", len(rows), oldest)
	}
	page.Click("button", "Older")
	page.AwaitText("tbody", "total 420")
	page.Click("button", "Newest")
	page.AwaitText("tbody", "total 500")
	chooseFilter(page, "period", "1")
	page.AwaitText("tbody", "total 500")
	page.Click("button", "Older")
	page.AwaitText(".pager", "End of the list")
	page.AwaitText("tbody tr:last-child", "total 441")
}

func browseTags(t *testing.T, page *testbrowser.Page) {
	t.Helper()
	page.Go("#/tags")
	page.AwaitText(`[data-path="status/online"] .tag-value`, "true")
	page.Screenshot("tags")
	page.Click("button", "Next")
	page.AwaitText(".pager", "101 to ")
	page.Type("input[name=search]", "onerror reason_code")
	page.AwaitText(".pager", "1 to 3 of 3")
	page.AwaitText("[data-protocol=modbus] header", markupCamera)
	page.AwaitText("[data-protocol=mqtt] header", "gantry/line3/cameras/"+markupCamera+"/state")
	if rows := offeredCSV(t, page); len(rows) != 4 || rows[1][1] != "'"+markupCamera || page.Count("main img") > 0 {
		t.Errorf("a name did not stay text; exported %q", rows)
	}
	chooseFilter(page, "camera", "dock")
	page.AwaitText(".placeholder", "No tag matches")
	page.Type("input[name=search]", "person")
	page.AwaitText(`[data-protocol=modbus] [data-path="counts/person"] [data-state=unknown]`, "65535")
	page.AwaitText(`[data-protocol=mqtt] [data-path="counts/person"] [data-state=unknown]`, "null")
	page.Screenshot("tags-blind")
	testbrowser.Eval[bool](page, `!!(navigator.clipboard.writeText = async (text) => { window.copied = text })`)
	page.TabTo("header button", "Copy")
	page.Press(testbrowser.Enter)
	page.Await(`window.copied === "gantry/line3/cameras/dock/state"`)
}
