package e2e

import (
	"encoding/json"
	"testing"

	"gantry/appliance/internal/testbroker"
)

type inAndOut struct{ In, Out int }

func (t *inAndOut) add(direction string) int {
	total := map[string]*int{"in": &t.In, "out": &t.Out}[direction]
	*total++
	return *total
}

// walkerState is a state message of a camera with walkerRules.
type walkerState struct {
	Epoch, Reason string
	Zones         struct{ Bay struct{ Occupied bool } }
	Lines         struct{ Gate gateTotals }
}

type gateTotals struct {
	inAndOut
	ByLabel    struct{ Person, Bicycle inAndOut } `json:"by_label"`
	SinceReset inAndOut                           `json:"since_reset"`
}

func parseState(t *testing.T, m testbroker.Message) (state walkerState) {
	t.Helper()
	check(t, json.Unmarshal(m.Payload, &state))
	return state
}

// auditEvents checks the delivery promises on all that one camera published in its last epoch, up to a clean stop.
func auditEvents(t *testing.T, events, states []testbroker.Message) {
	t.Helper()
	final := parseState(t, states[len(states)-1])
	var (
		payloads []string // by seq, less one
		counted  gateTotals
		repeats  int
		ids      = map[string]bool{}
	)
	for _, m := range events {
		var event struct {
			ID, Epoch, Kind, Direction, Label string
			Seq, Total                        int
		}
		check(t, json.Unmarshal(m.Payload, &event))
		switch {
		case event.Epoch != final.Epoch:
			continue
		case event.Seq <= len(payloads):
			if repeats++; string(m.Payload) != payloads[event.Seq-1] {
				t.Errorf("a repeat differs:\n%s\n%s", payloads[event.Seq-1], m.Payload)
			}
			continue
		case event.Seq > len(payloads)+1 || event.Kind == "gap" || ids[event.ID]:
			t.Fatalf("after seq %d, want the next with an id of its own: %s", len(payloads), m.Payload)
		}
		payloads, ids[event.ID] = append(payloads, string(m.Payload)), true
		if event.Kind != "line_crossed" {
			continue
		}
		counted.SinceReset.add(event.Direction)
		map[string]*inAndOut{"person": &counted.ByLabel.Person, "bicycle": &counted.ByLabel.Bicycle}[event.Label].add(event.Direction)
		if total := counted.add(event.Direction); event.Total != total {
			t.Fatalf("crossing %d of its direction: %s", total, m.Payload)
		}
	}
	if last := events[len(events)-1]; last.Fields["reason"] != "stopped" || final.Reason != "stopped" || final.Lines.Gate != counted {
		t.Errorf("the events add up to %+v and end with %s, and the last state is %+v", counted, last.Payload, final)
	}
	expectTotalsOnlyRise(t, states, final.Epoch)
	t.Logf("%d events, of which %d crossings, and %d repeats", len(payloads), counted.In+counted.Out, repeats)
}

func expectTotalsOnlyRise(t *testing.T, states []testbroker.Message, epoch string) {
	t.Helper()
	var before inAndOut
	for _, m := range states {
		if state := parseState(t, m); state.Epoch == epoch {
			if gate := state.Lines.Gate; gate.In < before.In || gate.Out < before.Out {
				t.Errorf("the totals fell from %+v: %s", before, m.Payload)
			}
			before = state.Lines.Gate.inAndOut
		}
	}
}
