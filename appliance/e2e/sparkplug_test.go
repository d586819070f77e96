package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

// sparkplugMessage is a line from testdata/sparkplug_host.py.
type sparkplugMessage struct {
	Kind, Device string
	Faults       []string
	Historical   bool
	Values       map[string]any
	Times        map[string]int64
}

// sparkplugHost is a primary host written with pysparkplug.
type sparkplugHost struct {
	*process
	orders   io.Writer
	messages []sparkplugMessage
	// parsed is how much of stdout is in messages, and next is where expect goes on.
	parsed, next int
}

func startSparkplugHost(t *testing.T, broker *testbroker.Broker) *sparkplugHost {
	t.Helper()
	h := &sparkplugHost{process: prepare(t)}
	python := exec.Command(testenv.Python(t), "testdata/sparkplug_host.py", broker.Address, "plant1", "line3", "scada1")
	h.command.Path, h.command.Args = python.Path, python.Args
	h.orders = must(h.command.StdinPipe())(t)
	h.start()
	return h
}

func (h *sparkplugHost) order(line string) {
	h.t.Helper()
	must(fmt.Fprintln(h.orders, line))(h.t)
}

// expect returns the next message of the kind that holds the pairs of name and value. Any broken rule fails the test.
func (h *sparkplugHost) expect(kind string, pairs ...any) sparkplugMessage {
	h.t.Helper()
	testbroker.Eventually(h.t, fmt.Sprint(kind, " ", pairs), func() bool {
		h.await(&h.stdout, "") // fails if the host has ended
		for line := range strings.Lines(h.stdout.String()[h.parsed:]) {
			if !strings.HasSuffix(line, "\n") {
				break
			}
			var m sparkplugMessage
			check(h.t, json.Unmarshal([]byte(line), &m))
			if len(m.Faults) > 0 {
				h.t.Fatalf("the host found fault with %s", line)
			}
			h.messages, h.parsed = append(h.messages, m), h.parsed+len(line)
		}
		for h.next < len(h.messages) {
			m := h.messages[h.next]
			h.next++
			matches := m.Kind == kind
			for pair := range slices.Chunk(pairs, 2) {
				value, present := m.Values[pair[0].(string)]
				matches = matches && present && value == pair[1]
			}
			if matches {
				return true
			}
		}
		return false
	})
	return h.messages[h.next-1]
}

func TestSparkplugHostFollowsRebirthCameraLossAndCrash(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	plain := broker.Subscribe()
	host := startSparkplugHost(t, broker)
	s := newSite(t, seededModel(t))
	cam, entry := walkerCamera(t, "dock", 2, "")
	s.configure("mqtt: {url: 'tcp://%s', detections: false, sparkplug: {group: plant1, primary_host: scada1, commands: true}}\ncameras: [%s]",
		broker.Address, entry)
	crossing := has("kind", "line_crossed")

	// What happens before the host is there comes as history, with its own time.
	box := s.run()
	early := plain.Await(eventsTopic("dock"), crossing)
	host.order("online")
	host.expect("NBIRTH", "bdSeq", 0.0)
	host.expect("DBIRTH")
	replayed := host.expect("DDATA", "event/id", early.Fields["id"])
	happened := must(time.Parse(time.RFC3339, early.Fields["time"].(string)))(t)
	if total := fmt.Sprint("lines/gate/", early.Fields["direction"]); !replayed.Historical ||
		replayed.Values[total] != early.Fields["total"] || replayed.Times[total] != happened.UnixMilli() {
		t.Errorf("%s was replayed as %+v", early.Payload, replayed)
	}
	host.expect("DDATA", "zones/bay/occupied", true)

	host.order("rebirth")
	host.expect("NBIRTH", "bdSeq", 0.0, "engine", engine)
	host.expect("DBIRTH", "quality", "good")

	cam.kill()
	host.expect("DDATA", "quality", "bad", "reason", "offline", "counts/person", nil, "zones/bay/occupied", nil)
	host.expect("DDEATH")
	host.order("write dock Device Control/Reset Totals")
	host.expect("NDATA", "event/kind", "totals_reset", "event/camera", "dock")
	cam.restart(t)
	host.expect("DBIRTH", "lines/gate/since_reset/in", 0.0, "lines/gate/since_reset/out", 0.0)
	host.expect("DDATA", "event/kind", "line_crossed")

	box.kill()
	host.expect("NDEATH", "bdSeq", 0.0)
	box = s.run()
	host.expect("NBIRTH", "bdSeq", 1.0)
	host.expect("DDATA", "zones/bay/occupied", true)

	host.order("offline")
	host.expect("NDEATH", "bdSeq", 1.0)
	plain.Skip()
	missed := plain.Await(eventsTopic("dock"), crossing)
	host.order("online")
	host.expect("NBIRTH", "bdSeq", 2.0)
	host.expect("DDATA", "event/id", missed.Fields["id"])

	box.stop()
	host.expect("DDATA", "reason", "stopped")
	host.expect("DDEATH")
	host.expect("NDEATH", "bdSeq", 2.0)
	expectEverySparkplugEvent(t, host.messages)
}

// expectEverySparkplugEvent checks that no seq is missing, that repeats keep their id, and that the totals equal the events.
func expectEverySparkplugEvent(t *testing.T, messages []sparkplugMessage) {
	t.Helper()
	ids, live := map[float64]any{}, map[string]any{}
	crossings := map[any]float64{}
	for _, m := range messages {
		for name, value := range m.Values {
			if !m.Historical {
				live[name] = value
			}
		}
		seq, _ := m.Values["event/seq"].(float64)
		if id, repeat := ids[seq]; seq == 0 || repeat && id == m.Values["event/id"] {
			continue
		}
		if seq != float64(len(ids)+1) {
			t.Fatalf("after %d events came %+v", len(ids), m)
		}
		ids[seq] = m.Values["event/id"]
		crossings[m.Values["event/direction"]]++
	}
	for _, direction := range []string{"in", "out"} {
		if total := live["lines/gate/"+direction]; total != crossings[direction] || total != live["cameras/dock/lines/gate/"+direction] {
			t.Errorf("%v crossings %s, and the last values are %v", crossings[direction], direction, live)
		}
	}
	t.Logf("%d messages, %d events", len(messages), len(ids))
}
