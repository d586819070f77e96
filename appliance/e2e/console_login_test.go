package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
)

// socketOpens is a script for whether the live socket lets the page in. It leaves window.socket behind.
const socketOpens = `new Promise((tell) => {
	window.socket = new WebSocket("ws://%s/v1/console/live");
	socket.onopen = () => tell(true);
	socket.onclose = () => tell(false);
})`

func TestConsoleLogin(t *testing.T) {
	t.Parallel()
	settings, viewer, administrator := withTokens(t)
	address := testbroker.FreeAddress(t)
	settings = strings.Replace(settings, "127.0.0.1:0", address, 1)
	c := startConsole(t, settings)
	page := c.box.visit("")
	page.ExpectStatus(401)
	page.ExpectStatus(403)
	page.ExpectOutage()
	statusOf := func(method, path string) int {
		return testbrowser.Eval[int](page, fmt.Sprintf(`fetch(%q, {method: %q, body: %[2]q === "GET" ? null : "{}"}).then((r) => r.status)`, path, method))
	}
	openSocket := func() {
		if !testbrowser.Eval[bool](page, fmt.Sprintf(socketOpens, address)) {
			t.Fatal("a page that has logged in gets no socket")
		}
	}

	page.AwaitText("h1", "Log in")
	page.Press("not-the-token" + testbrowser.Enter)
	page.AwaitText("[role=alert]", "does not know that token")
	page.Screenshot("login-wrong")
	page.Press(viewer + testbrowser.Enter) // the wrong one is selected, so this replaces it
	page.AwaitText("#user", "shift (view)")
	if read, change := statusOf("GET", "/v1/status"), statusOf("POST", "/v2/logging"); read != 200 || change != 403 {
		t.Errorf("a viewer got %d for reading and %d for a change", read, change)
	}
	if seen := testbrowser.Eval[string](page, "document.cookie + JSON.stringify([localStorage, sessionStorage])"); seen != "[{},{}]" {
		t.Errorf("a script can read %s", seen)
	}

	c.box.stop()
	page.AwaitText("#contact", "No contact")
	page.Screenshot("no-contact")
	c.box = c.run()
	page.AwaitGone("#contact:not(:empty)")
	page.AwaitText("#user", "shift (view)")

	openSocket()
	page.TabTo("button", "Log out")
	page.Press(testbrowser.Enter)
	page.AwaitText("h1", "Log in")
	page.Await("socket.readyState === WebSocket.CLOSED")
	if got := statusOf("GET", "/v1/status"); got != 401 {
		t.Errorf("got %d after the logout", got)
	}

	logIn(page, administrator)
	page.AwaitText("#user", "installer (administer)")
	if got := statusOf("POST", "/v2/logging"); got != 200 {
		t.Errorf("an administrator got %d for a change", got)
	}
	openSocket()
	withoutAdministrator, _, _ := strings.Cut(settings, `    - {name: "installer"`)
	c.reload(withoutAdministrator)
	page.AwaitText("h1", "Log in")
	page.Await("socket.readyState === WebSocket.CLOSED")
}

func TestAnotherSiteGetsNothingThroughTheBrowser(t *testing.T) {
	t.Parallel()
	_, entry := walkerCamera(t, "dock", 2, ", evidence: {events: [line_crossed]}")
	c := startConsole(t, "", entry)
	var event struct{ Evidence struct{ Snapshot string } }
	check(t, json.Unmarshal(c.client.Await(eventsTopic("dock"), has("kind", "line_crossed")).Payload, &event))
	box, metrics := c.box.address("http"), "http://"+c.box.address("metrics")+"/metrics"
	picture := "http://" + box + event.Evidence.Snapshot
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><link rel="icon" href="data:,"><a href="`+picture+`">Evidence</a>`)
	}))
	t.Cleanup(other.Close)
	settings, _, administrator := withTokens(t)

	page := testbrowser.New(t)
	page.ExpectOutage()
	page.ExpectStatus(403)
	page.ExpectStatus(404) // the icon of a tab that shows a picture
	page.ExpectError("CORS policy")
	// try reports what the page that is open could do. The box's own shows that each attempt is sound.
	try := func() string {
		changes := func() int { return strings.Count(c.box.stderr.String(), `act="POST /v2/logging" outcome="200 OK"`) }
		before := changes()
		got := testbrowser.Eval[string](page, fmt.Sprintf(`(async () => {
			const works = (attempt) => attempt.then((result) => result?.ok ?? true, () => false), credentials = "include";
			await works(fetch("http://%s/v2/logging", {method: "POST", mode: "no-cors", body: "{}", credentials}));
			const could = {
				status: await works(fetch("http://%[1]s/v1/status", {credentials})),
				picture: await works(Object.assign(new Image(), {src: %q}).decode()),
				socket: await %s,
			};
			return Object.keys(could).filter((name) => could[name]).join(" ");
		})()`, box, picture, fmt.Sprintf(socketOpens, box)))
		// The log is in order, so once it has this line it has the change's.
		mark := fmt.Sprint("/v2/repository/models/mark", len(c.box.stderr.String()), "/unload")
		request := must(http.NewRequest(http.MethodPost, "http://"+box+mark, nil))(t)
		request.Header.Set("Authorization", "Bearer "+administrator)
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		response.Body.Close()
		if c.box.await(&c.box.stderr, mark); changes() > before {
			got += " change"
		}
		return got
	}
	compare := func() {
		t.Helper()
		if got := try(); got != "status picture socket change" {
			t.Errorf("the box's own page could only do %q", got)
		}
		page.Open(other.URL) // the picture is in the browser's cache by now
		if got := try(); got != "" {
			t.Errorf("another site could do %q", got)
		}
		testbrowser.Eval[bool](page, fmt.Sprintf(`fetch(%q, {mode: "no-cors", credentials: "include"}).then(() => true, () => false)`, metrics))
	}

	page.Open("http://" + box + "/#/none")
	compare()
	c.box.await(&c.box.stderr, "port=metrics reason=cross_origin")
	page.Click("a", "Evidence")
	page.Await(`document.contentType === "image/jpeg" && document.images[0]?.naturalWidth === 320`)

	// A browser sends its cookie to every port of the host.
	c.reload(settings, entry)
	c.box.await(&c.box.stderr, "server.tokens changed")
	page.ExpectStatus(401)
	page.Open("http://" + box + "/#/none")
	logIn(page, administrator)
	compare()
}
