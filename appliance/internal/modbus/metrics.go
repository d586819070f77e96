package modbus

import "github.com/prometheus/client_golang/prometheus"

// The causes of a dropped connection.
const (
	dropIdle       = "idle"
	dropMalformed  = "malformed"
	dropNotReading = "not_reading"
	dropDisplaced  = "displaced"
	dropNotAllowed = "not_allowed"
)

type metrics struct {
	clients         prometheus.GaugeFunc
	requests, drops *prometheus.CounterVec
}

func newMetrics(clients func() int) *metrics {
	m := &metrics{
		clients: prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "gantry_modbus_clients", Help: "Open Modbus connections."},
			func() float64 { return float64(clients()) }),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gantry_modbus_requests_total", Help: "Modbus requests, by ok or the exception returned.",
		}, []string{"outcome"}),
		drops: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gantry_modbus_dropped_connections_total", Help: "Modbus connections that the server closed.",
		}, []string{"cause"}),
	}
	for _, outcome := range outcomes {
		m.requests.WithLabelValues(outcome)
	}
	for _, cause := range []string{dropIdle, dropMalformed, dropNotReading, dropDisplaced, dropNotAllowed} {
		m.drops.WithLabelValues(cause)
	}
	return m
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(m, descriptions)
}

func (m *metrics) Collect(values chan<- prometheus.Metric) {
	m.clients.Collect(values)
	m.requests.Collect(values)
	m.drops.Collect(values)
}
