package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

// plcReading holds each Modbus tag of `gantry tags` as a float64, or nil if unknown.
type plcReading map[string]any

// startPLC returns a function that has pymodbus read every listed register.
func startPLC(t *testing.T, address, tags string) func() plcReading {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tags.csv")
	check(t, os.WriteFile(path, []byte(tags), 0o644))
	var stderr testbroker.Log
	command := exec.Command(testenv.Python(t), "testdata/modbus_client.py", address, path)
	command.Stderr = &stderr
	requests, replies := must(command.StdinPipe())(t), json.NewDecoder(must(command.StdoutPipe())(t))
	check(t, command.Start())
	t.Cleanup(func() {
		requests.Close()
		if err := command.Wait(); err != nil {
			t.Errorf("pymodbus: %v: %s", err, &stderr)
		}
	})
	return func() (reading plcReading) {
		t.Helper()
		must(fmt.Fprintln(requests))(t)
		check(t, replies.Decode(&reading))
		return reading
	}
}

// fieldAt follows a field of `gantry tags` into a payload. All that lies under a null is null.
func fieldAt(m testbroker.Message, path string) (value any, present bool) {
	value = m.Fields
	for key := range strings.SplitSeq(path, "/") {
		if value == nil {
			break
		}
		object, _ := value.(map[string]any)
		if value, present = object[key]; !present {
			return nil, false
		}
	}
	return value, true
}

// asRegister encodes a JSON value as docs/modbus.md says.
func asRegister(value any) any {
	switch value := value.(type) {
	case bool:
		return map[bool]float64{true: 1}[value]
	case string:
		return map[string]float64{"good": 1, "stale": 2, "bad": 3}[value]
	case float64:
		return math.Floor(value)
	}
	return value
}

func (r plcReading) equals(state testbroker.Message, paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool {
		register, listed := r["cameras/dock/"+path]
		field, present := fieldAt(state, path)
		return !listed || !present || register != asRegister(field)
	})
}

func TestModbusReadsWhatMQTTShows(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client, s := broker.Subscribe(), newSite(t, seededModel(t))
	cam, entry := walkerCamera(t, "dock", 2,
		", modbus_address: 100, rules: [{name: pair, together: [person, bicycle], zone: bay, modbus_address: 140}]")
	entry = strings.NewReplacer("name: bay,", "name: bay, modbus_address: 110,", "name: gate,", "name: gate, modbus_address: 130,").Replace(entry)
	s.configure("mqtt: {url: 'tcp://%s'}\nmodbus: {listen: '127.0.0.1:0'}\ncameras: [%s]", broker.Address, entry)
	tags := succeed(t, "tags", "--config", s.config)
	box := s.run()
	poll := startPLC(t, box.address("modbus"), tags)

	paths := []string{
		"quality", "reason_code", "counts/person", "counts/bicycle", "zones/bay/count", "zones/bay/occupied", "zones/bay/by_label/person",
		"lines/gate/in", "lines/gate/out", "lines/gate/since_reset/in", "lines/gate/since_reset/out", "rules/pair",
	}
	// Values move between a poll and its message, so each poll waits for its own.
	agreed := func(what string, want func(plcReading) bool, paths ...string) (reading plcReading) {
		t.Helper()
		testbroker.Eventually(t, what, func() bool {
			reading = poll()
			return want(reading)
		})
		testbroker.Eventually(t, fmt.Sprint("a state that equals ", reading), func() bool {
			return slices.ContainsFunc(client.All(stateTopic("dock")), func(m testbroker.Message) bool { return reading.equals(m, paths...) })
		})
		return reading
	}
	var good plcReading
	for _, occupied := range []float64{1, 0} {
		good = agreed(fmt.Sprint("crossings, and occupied to be ", occupied), func(r plcReading) bool {
			return r["cameras/dock/zones/bay/occupied"] == occupied && r["cameras/dock/lines/gate/out"] != 0.0
		}, append(paths, "blind_seconds")...)
	}
	if good["cameras/dock/quality"] != 1.0 || good["box/quality"] != 1.0 || good["box/disk_free_mb"] == nil || good["box/cameras_not_good"] != 0.0 {
		t.Errorf("while all is well: %v", good)
	}
	expectListedFields(t, tags, client.Await(stateTopic("dock"), has("quality", "good")))

	cam.kill()
	blind := agreed("offline, and a later heartbeat", func(r plcReading) bool {
		return r["cameras/dock/reason_code"] == 3.0 && r["cameras/dock/heartbeat"] != good["cameras/dock/heartbeat"]
	}, paths...)
	if blind["cameras/dock/zones/bay/quality"] != 3.0 || blind["cameras/dock/zones/bay/occupied"] != nil ||
		blind["cameras/dock/counts/person"] != nil || blind["cameras/dock/lines/gate/out"].(float64) < good["cameras/dock/lines/gate/out"].(float64) {
		t.Errorf("while blind: %v", blind)
	}
	if !strings.Contains(box.metrics(), `gantry_modbus_requests_total{outcome="illegal_function"} 1`) {
		t.Error("the refused write was not counted")
	}
	box.stop()
}

func expectListedFields(t *testing.T, tags string, m testbroker.Message) {
	t.Helper()
	const topicColumn, fieldColumn = 3, 4
	listed := 0
	for _, row := range must(csv.NewReader(strings.NewReader(tags)).ReadAll())(t) {
		// A camera with no title sends none.
		if field := row[fieldColumn]; row[topicColumn] == m.Topic && field != "title" {
			listed++
			if _, present := fieldAt(m, field); !present {
				t.Errorf("gantry tags lists %s, which is not in %s", field, m.Payload)
			}
		}
	}
	if listed == 0 {
		t.Errorf("gantry tags lists nothing for %s", m.Topic)
	}
}
