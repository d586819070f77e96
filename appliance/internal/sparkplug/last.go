package sparkplug

import (
	"sync"

	"gantry/appliance/internal/sparkplug/payloadpb"
)

// Reading is a metric as a host holds it.
type Reading struct {
	// Value is a bool, int64, float64 or string, or nil for null.
	Value any
	// Dead is set after the device's DDEATH, when a host takes the value for stale.
	Dead bool
}

// lastValues follows the messages as a host does. The node's own metrics are under the device "".
type lastValues struct {
	mu       sync.Mutex
	byDevice map[string]*heldDevice
}

type heldDevice struct {
	metrics map[string]*payloadpb.Metric
	dead    bool
}

func (l *lastValues) note(kind, device string, metrics []*payloadpb.Metric) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if kind == "NBIRTH" {
		l.byDevice = map[string]*heldDevice{}
	}
	if kind == "NBIRTH" || kind == "DBIRTH" {
		l.byDevice[device] = &heldDevice{metrics: make(map[string]*payloadpb.Metric, len(metrics))}
	}
	held := l.byDevice[device]
	if held == nil {
		return
	}
	held.dead = held.dead || kind == "DDEATH"
	for _, m := range metrics {
		if !m.GetIsHistorical() {
			held.metrics[m.GetName()] = m
		}
	}
}

// Last returns what was last published of a camera's metric, or for the camera "" of the node's.
func (n *Node) Last(camera, name string) (reading Reading, published bool) {
	n.last.mu.Lock()
	defer n.last.mu.Unlock()
	held := n.last.byDevice[camera]
	if held == nil || held.metrics[name] == nil {
		return Reading{}, false
	}
	switch value := held.metrics[name].GetValue().(type) {
	case *payloadpb.Metric_BooleanValue:
		reading.Value = value.BooleanValue
	case *payloadpb.Metric_LongValue:
		reading.Value = int64(value.LongValue)
	case *payloadpb.Metric_DoubleValue:
		reading.Value = value.DoubleValue
	case *payloadpb.Metric_StringValue:
		reading.Value = value.StringValue
	}
	reading.Dead = held.dead
	return reading, true
}
