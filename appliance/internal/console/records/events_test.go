package records

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

type page struct {
	Events        []map[string]any
	BlindAtStart  []map[string]any `json:"blind_at_start"`
	Older, Newest string
}

func names(events []map[string]any) string {
	var all []string
	for _, event := range events {
		all = append(all, fmt.Sprint(event["camera"], event["seq"]))
	}
	return strings.Join(all, " ")
}

func (r *rig) expect(query, want string) page {
	r.t.Helper()
	p := getJSON[page](r, "/v1/events?"+query)
	if got := names(p.Events); got != want {
		r.t.Errorf("%s: found %q, want %q", query, got, want)
	}
	return p
}

func TestAnAnswerIsAsPromised(t *testing.T) {
	r := twoCameras(t)
	const empty = `{"schema":1,"events":[],"blind_at_start":[],"older":null,"newest":"E.0","kept_since":null}` + "\n"
	body := func() string { return strings.ReplaceAll(r.get("/v1/events").Body.String(), r.feed.Epoch(), "E") }
	if got := body(); got != empty {
		t.Errorf("an empty store gives %s", got)
	}
	const clip = "http://box3:8000/v1/evidence/dock/2026-03-04/20260304T120000.000Z_1_aaaaaaaaaaaa.mp4"
	r.record("dock", noon, count.Event{Kind: count.ZoneEntered, Zone: "bay"}, feed.Evidence{Clip: clip})
	_, got, _ := strings.Cut(body(), `"epoch"`)
	const want = `:"E","seq":1,"camera":"dock","kind":"zone_entered","zone":"bay","evidence":{"clip":"` + clip + `"},` +
		`"time":"2026-03-04T12:00:00.000Z","cursor":"E.1","evidence_gone":["clip"]}],` +
		`"blind_at_start":[],"older":null,"newest":"E.1","kept_since":"2026-03-04T12:00:00.000Z"}` + "\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestPagingAndFollowingGiveEachEventOnce(t *testing.T) {
	r := twoCameras(t)
	start := r.expect("", "")
	for i := range 4 {
		r.cross("dock", "gate", minute(i))
		r.cross("yard", "door", minute(i))
	}
	first := r.expect("camera=dock&limit=2", "dock4 dock3")
	r.cross("dock", "gate", minute(-60)) // the clock was set back
	if last := r.expect("camera=dock&limit=2&before="+first.Older, "dock2 dock1"); last.Older != "" {
		t.Errorf("the last page leads on to %s", last.Older)
	}
	fresh := r.expect("camera=dock&after="+first.Newest, "dock5")
	r.expect("after="+fresh.Newest, "")
	r.expect("camera=dock&after="+start.Newest+"&before="+first.Older, "dock2 dock1")
	r.expect("rule=door&rule=none&kind=line_crossed&camera=&from=2026-03-04T13:01:00+01:00&to=2026-03-04T12:03:00Z", "yard3 yard2")
}

func TestAFilterDoesNotHideABlindSpell(t *testing.T) {
	r := twoCameras(t)
	r.change("dock", pipeline.ReasonOK, minute(0))
	r.change("yard", pipeline.ReasonDark, minute(0))
	r.change("yard", pipeline.ReasonOK, minute(1))
	r.cross("dock", "gate", minute(2))
	r.change("dock", pipeline.ReasonOffline, minute(3))
	r.expect("rule=gate", "dock2")
	r.expect("rule=gate&blind_spells=true", "dock3 dock2 dock1")
	const later = "from=2026-03-04T13:00:00Z&blind_spells=true"
	if got := names(r.expect(later, "").BlindAtStart); got != "dock3" {
		t.Errorf("blind at the start: %q", got)
	}
	if rows := r.export(later); len(rows) != 1 || rows[0]["reason"] != "offline" {
		t.Errorf("exported %v", rows)
	}
}

func TestABadFilterIsNamed(t *testing.T) {
	r := twoCameras(t)
	for address, cause := range map[string]string{
		"events?cmaera=dock":                "unknown parameter \\\"cmaera",
		"events?camera=dokc":                "has one named \\\"dokc",
		"events?kind=crossing":              "expected one of line_crossed",
		"events?from=yesterday":             "from: found",
		"events?to=2026-03-04T06:00:00":     "with its zone",
		"events?limit=0":                    "from 1 to 1000",
		"events?limit=1&limit=2":            "limit: given 2 times",
		"events?before=7":                   "before: found",
		"events?after=A.-1":                 "after: found",
		"events?blind_spells=yes":           "one of true, false",
		"events?rule=%zz":                   "cannot be read",
		"events?rule=%ff":                   "UTF-8",
		"events.csv?limit=5":                "unknown parameter",
		"events.csv?time_zone=Mars/Olympus": "time_zone: found",
		"console/tags?protocol=opc":         "one of mqtt",
		"console/tags.csv?box=1":            "box: found",

		"events?" + strings.Repeat("rule=a&", maxValues+1):             "the limit is 64",
		"events.csv?from=2026-03-05T00:00:00Z&to=2026-03-04T00:00:00Z": "not before",
	} {
		if answer := r.get("/v1/" + address); answer.Code != http.StatusBadRequest || !strings.Contains(answer.Body.String(), cause) {
			t.Errorf("%s: %d %s", address, answer.Code, answer.Body)
		}
	}
	if answer := r.get("/v1/events?after=ANOTHER.7"); answer.Code != http.StatusGone {
		t.Errorf("a cursor of another epoch: %d %s", answer.Code, answer.Body)
	}
	r.feed.Close()
	for _, address := range []string{"/v1/events", "/v1/events.csv"} {
		if answer := r.get(address); answer.Code != http.StatusServiceUnavailable {
			t.Errorf("%s of a closed store: %d %s", address, answer.Code, answer.Body)
		}
	}
}
