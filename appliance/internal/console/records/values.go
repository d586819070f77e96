package records

import (
	"encoding/json"
	"path"
	"strconv"
	"strings"

	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
	"gantry/appliance/internal/taglist"
	"gantry/pipeline"
)

// The values of reading.State.
const (
	current = "current"
	// unknown is a null, or a register of all ones.
	unknown = "unknown"
	// stale is the last value of a camera that has gone blind.
	stale = "stale"
	// absent is a field that the topic's last message lacks, and unsent one of a topic that has had none.
	absent = "absent"
	unsent = "unsent"
	// offline is any value of an output that has no broker.
	offline = "offline"
)

// reading is what a SCADA system holds of a tag.
type reading struct {
	// Value is text, as a browser would round a large number. It is JSON for MQTT and Sparkplug.
	Value string `json:"value"`
	State string `json:"state"`
}

// reader serves one request. It works nothing out: values are those last published, or those that a Modbus read returns.
type reader struct {
	// Each is nil unless it is connected.
	publisher *publish.Publisher
	node      *sparkplug.Node
	registers modbus.Snapshot

	// These are filled as they are needed: by topic and path, and by camera and address.
	payloads map[string]map[string]json.RawMessage
	blocks   map[string]map[int]modbus.Register
}

func newReader(source Source) *reader {
	r := &reader{
		registers: modbus.Take(source.Feed), payloads: map[string]map[string]json.RawMessage{}, blocks: map[string]map[int]modbus.Register{},
	}
	if publisher := source.Publisher(); publisher != nil && publisher.Stats().Connected {
		r.publisher = publisher
	}
	if node := source.Node(); node != nil && node.Connected() {
		r.node = node
	}
	return r
}

func (r *reader) read(row taglist.Row) reading {
	switch {
	case row.Protocol == taglist.Modbus:
		return r.register(row)
	case row.Protocol == taglist.MQTT && r.publisher != nil:
		return r.field(row)
	case row.Protocol == taglist.Sparkplug && r.node != nil:
		return r.metric(row)
	}
	return reading{State: offline}
}

func (r *reader) register(row taglist.Row) reading {
	if r.blocks[row.Camera] == nil {
		r.blocks[row.Camera] = map[int]modbus.Register{}
		for _, register := range r.registersOf(row.Camera) {
			r.blocks[row.Camera][register.Address] = register
		}
	}
	register, found := r.blocks[row.Camera][row.Address]
	if !found || register.Path != row.Path { // a reload is under way
		return reading{State: unsent}
	}
	value := strconv.FormatUint(uint64(register.Value), 10)
	if uint64(register.Value) == 1<<(16*register.Words)-1 {
		return reading{value, unknown}
	}
	return reading{value, current}
}

func (r *reader) registersOf(camera string) []modbus.Register {
	if camera == "" {
		return r.registers.BoxRegisters()
	}
	for _, view := range r.registers.Cameras {
		if view.Camera.Name == camera {
			return r.registers.CameraRegisters(view)
		}
	}
	return nil
}

func (r *reader) field(row taglist.Row) reading {
	fields, parsed := r.payloads[row.Topic]
	if !parsed {
		fields = map[string]json.RawMessage{}
		flatten(fields, "", r.publisher.Last(row.Topic))
		r.payloads[row.Topic] = fields
	}
	if len(fields) == 0 {
		return reading{State: unsent}
	}
	// A blind camera's counts are null as a whole.
	for at := row.Field; at != ""; at = at[:max(strings.LastIndex(at, "/"), 0)] {
		if string(fields[at]) == "null" {
			return reading{"null", unknown}
		}
	}
	value, found := fields[row.Field]
	switch {
	case !found:
		return reading{State: absent}
	case path.Base(row.Topic) == "detections" && !r.sees(row.Camera):
		return reading{string(value), stale}
	}
	return reading{string(value), current}
}

// flatten keeps each member of an object, at any depth, under its path. It ignores any other value.
func flatten(into map[string]json.RawMessage, prefix string, value []byte) {
	var members map[string]json.RawMessage
	if len(value) == 0 || value[0] != '{' || json.Unmarshal(value, &members) != nil {
		return
	}
	for key, member := range members {
		into[prefix+key] = member
		flatten(into, prefix+key+"/", member)
	}
}

func (r *reader) sees(camera string) bool {
	for _, view := range r.registers.Cameras {
		if view.Camera.Name == camera {
			return view.State.Quality == pipeline.Good
		}
	}
	return false
}

func (r *reader) metric(row taglist.Row) reading {
	last, published := r.node.Last(row.Camera, row.Field)
	value, err := json.Marshal(last.Value)
	switch {
	case !published:
		return reading{State: unsent}
	case last.Value == nil || err != nil:
		return reading{"null", unknown}
	case last.Dead:
		return reading{string(value), stale}
	}
	return reading{string(value), current}
}
