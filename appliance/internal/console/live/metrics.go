package live

import "github.com/prometheus/client_golang/prometheus"

const metricPrefix = "gantry_preview_"

type metrics struct {
	encoded, dropped, ended       *prometheus.CounterVec
	refused, seconds, sent, bytes prometheus.Counter
}

var (
	viewersMetric = prometheus.NewDesc(metricPrefix+"viewers", "Pages that are connected for live pictures.", nil, nil)
	streamsMetric = prometheus.NewDesc(metricPrefix+"streams", "Running cameras that are watched at this size.", []string{"size"}, nil)
)

func newMetrics() *metrics {
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: metricPrefix + name, Help: help})
	}
	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		all := prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, []string{label})
		for _, value := range values {
			all.WithLabelValues(value)
		}
		return all
	}
	return &metrics{
		encoded: counters("encoded_total", "Live pictures encoded.", "size", sizes[tile].name, sizes[full].name),
		dropped: counters("dropped_total", "Live pictures that were due and not encoded.", "reason", "replaced", "no_room", "unreadable"),
		refused: counter("viewers_refused_total", "Pages that were refused live pictures, as too many were connected."),
		ended:   counters("viewers_ended_total", "Connections for live pictures that ended.", "reason", "left", "stalled", "revoked", "bad_message", "stopping"),
		seconds: counter("encode_seconds_total", "CPU time spent on scaling and encoding live pictures."),
		sent:    counter("sent_total", "Live pictures sent, summed over viewers."),
		bytes:   counter("sent_bytes_total", "JPEG bytes of the live pictures sent."),
	}
}

// Describe is for Prometheus.
func (h *Hub) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(h, to) }

// Collect is for Prometheus.
func (h *Hub) Collect(to chan<- prometheus.Metric) {
	m := h.metrics
	for _, each := range []prometheus.Collector{m.encoded, m.dropped, m.refused, m.ended, m.seconds, m.sent, m.bytes} {
		each.Collect(to)
	}
	h.mu.Lock()
	viewers, watched := h.viewers, h.watched
	h.mu.Unlock()
	to <- prometheus.MustNewConstMetric(viewersMetric, prometheus.GaugeValue, float64(viewers))
	for s, streams := range watched {
		to <- prometheus.MustNewConstMetric(streamsMetric, prometheus.GaugeValue, float64(streams), sizes[s].name)
	}
}
