package publish

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline/count"
)

const token = "open-sesame-0123456789"

// desk is a publisher that takes commands, with three crossings at the gate, and a client to send them.
type desk struct {
	*rig
	t      *testing.T
	setup  setup
	client *testbroker.Subscriber
	log    *testbroker.Log
}

func newDesk(t *testing.T, token string) *desk {
	t.Helper()
	broker := testbroker.Start(t, testbroker.Options{})
	d := &desk{t: t, client: broker.Subscribe(), setup: setup{config: configFor(broker), dir: t.TempDir()}}
	d.setup.config.CommandToken = token
	d.restart()
	cross(d.feed, 3)
	d.client.Await(dockEvents, has("total", 3.0))
	return d
}

func (d *desk) restart() {
	d.t.Helper()
	if d.rig != nil {
		d.shutDown()
	}
	d.rig, d.log = run(d.t, d.setup)
	d.online()
	d.client.Await(status, has("online", true))
}

// ask sends a command with the token, and returns its answer.
func (d *desk) ask(fields string) testbroker.Message {
	d.t.Helper()
	d.client.Publish(dockCommand, fmt.Sprintf(`{"token":%q,%s}`, token, fields), false)
	return d.client.Await(dockAnswer, nil)
}

func (d *desk) expect(sinceReset, badCommands uint64) {
	d.t.Helper()
	if gate, bad := d.feed.Cameras()[0].Lines["gate"], d.feed.Box().BadCommands; gate.SinceReset.In != sinceReset || bad != badCommands {
		d.t.Errorf("the gate has %+v with %d bad commands, want %d since the reset and %d", gate, bad, sinceReset, badCommands)
	}
	said := d.log.String()
	for _, answer := range d.client.All(dockAnswer) {
		said += string(answer.Payload)
	}
	if strings.Contains(said, token[:12]) {
		d.t.Errorf("the token shows: %s", said)
	}
}

func TestCommandsAreDoneAndAnswered(t *testing.T) {
	t.Parallel()
	d := newDesk(t, token)
	d.feed.Record("dock", time.Now(), count.Event{Kind: count.LineCrossed, Line: "door", Direction: "in", Label: "truck"}, feed.Evidence{})
	if answer := d.ask(`"command":"reset_totals","line":"door","id":9007199254740993`); answer.Fields["ok"] != true ||
		!strings.Contains(string(answer.Payload), `"id":9007199254740993,"command":"reset_totals"`) {
		t.Errorf("got %s", answer.Payload)
	}
	if event := d.client.Await(dockEvents, has("kind", "totals_reset")); event.Fields["by"] != "mqtt" || at(event, "cleared", "in") != 1.0 {
		t.Errorf("got %s", event.Payload)
	}
	d.expect(3, 0)
	d.client.Publish(dockCommand, "\uFEFF"+`{"schema":1,"command":"reset_totals","token":"`+token+"\"}\r\n\x00\x00", false)
	d.client.Await(dockAnswer, has("ok", true))
	d.expect(0, 0)
	if answer := d.ask(`"command":"accept_view"`); answer.Fields["ok"] != true || len(d.accepted) != 1 {
		t.Errorf("got %s", answer.Payload)
	}
	if answer := d.ask(`"command":"reset_totals","line":"gaet"`); answer.Fields["ok"] != false || !strings.Contains(string(answer.Payload), "gaet") {
		t.Errorf("got %s", answer.Payload)
	}
	d.expect(0, 1)
}

func TestARepeatIsDoneOnceEvenAfterARestart(t *testing.T) {
	t.Parallel()
	const reset = `"command":"reset_totals","id":"shift-42"`
	d := newDesk(t, token)
	d.ask(reset)
	cross(d.feed, 2)
	d.client.Await(dockEvents, has("total", 5.0))
	for range 2 {
		if answer := d.ask(reset); answer.Fields["ok"] != true || answer.Fields["repeat"] != true {
			t.Errorf("got %s", answer.Payload)
		}
		d.expect(2, 0)
		d.restart()
	}
	if d.ask(`"command":"accept_view","id":"shift-42"`); len(d.accepted) != 1 {
		t.Error("another command with that id was taken for a repeat")
	}
	d.ask(`"command":"reset_totals","id":"shift-43"`)
	d.expect(0, 0)
}

func TestCommandsWithoutTheTokenAreRefused(t *testing.T) {
	t.Parallel()
	for configured, advice := range map[string]string{token: "missing or wrong", "": "set mqtt.commands.token"} {
		d := newDesk(t, configured)
		for _, given := range []string{``, `,"token":""`, `,"token":null`, `,"token":"` + token[:12] + `"`, `,"token":"` + token + `x"`} {
			d.client.Publish(dockCommand, `{"command":"reset_totals"`+given+`}`, false)
			if answer := d.client.Await(dockAnswer, nil); answer.Fields["ok"] != false || !strings.Contains(string(answer.Payload), advice) {
				t.Errorf("%s: got %s", given, answer.Payload)
			}
		}
		d.expect(3, 5)
		d.client.Await(boxTags, has("bad_commands", 5.0))
	}
}

func TestARetainedCommandIsNotObeyed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, token)
	d.shutDown()
	d.client.Publish(dockCommand, `{"command":"reset_totals","token":"`+token+`"}`, true)
	d.restart()
	d.log.Await(t, "without the retain flag")
	d.client.Publish(dockCommand, "", true)
	if answer := d.ask(`"command":"accept_view"`); answer.Fields["command"] != "accept_view" {
		t.Errorf("got %s", answer.Payload)
	}
	d.expect(3, 1)
}

func TestMalformedCommandsAreIgnoredAndCounted(t *testing.T) {
	t.Parallel()
	d := newDesk(t, token)
	const start = `{"token":"` + token + `","command":"reset_totals"`
	malformed := []string{
		token, `"reset_totals"`, `null`, `[]`, `{}`, "\xff\xfe", start, start + `}{}`, start + `,"lines":"gate"}`, start + `,"line":""}`,
		start + `,"line":7}`, start + `,"id":{}}`, start + `,"id":"` + strings.Repeat("7", maxIDBytes+1) + `"}`, start + `,"schema":2}`,
		`{"` + token + `":1}`, `{"command":"` + token + `"}`, `{"token":"` + token + `","command":"accept_view","line":"gate"}`,
		strings.Repeat("[", maxCommandBytes), start + `}` + strings.Repeat(" ", maxCommandBytes), start + `}` + strings.Repeat(" ", 1<<20),
	}
	for _, payload := range malformed {
		if _, err := parseCommand([]byte(payload)); err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("%.80s: %v", payload, err)
		}
		d.client.Publish(dockCommand, payload, false)
	}
	if answer := d.ask(`"command":"accept_view"`); answer.Fields["command"] != "accept_view" || d.Stats().Connections != 1 {
		t.Errorf("got %s with %+v", answer.Payload, d.Stats())
	}
	d.expect(3, uint64(len(malformed)))
}

func TestAFloodIsCutOffAndHoldsUpNoCommand(t *testing.T) {
	t.Parallel()
	const flood = 3 * commandBurst
	d := newDesk(t, token)
	for range flood {
		d.client.Publish(dockCommand, `{"command":"reset_totals"}`, false)
	}
	d.ask(`"command":"accept_view"`)
	testbroker.Eventually(t, "the command", func() bool { return len(d.accepted) == 1 })
	if answers, lines := len(d.client.All(dockAnswer)), strings.Count(d.log.String(), "refused an MQTT command"); answers > flood/4 || lines > flood/64 {
		t.Errorf("%d refusals gave %d answers and %d log lines", flood, answers, lines)
	}
	d.expect(3, flood)

	for range flood {
		d.client.Publish(dockCommand, `{"command":"accept_view","token":"`+token+`"}`, false)
	}
	testbroker.Eventually(t, "each to be done or counted", func() bool { return len(d.accepted)+int(d.feed.Box().BadCommands) == 1+2*flood })
	if done := len(d.accepted); done < commandBurst || done > flood {
		t.Errorf("%d of %d were done", done, flood)
	}
}
