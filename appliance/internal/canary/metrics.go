package canary

import (
	"maps"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

// Describe implements prometheus.Collector. It describes nothing in advance, as canaries come and go.
func (m *Manager) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m *Manager) Collect(to chan<- prometheus.Metric) {
	write := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		// A folder's name that is not UTF-8 makes no label, and must not fail the scrape.
		if metric, err := prometheus.NewConstMetric(prometheus.NewDesc("gantry_canary_"+name, help, nil, labels), kind, value); err == nil {
			to <- metric
		}
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	m.mu.Lock()
	rollbacks := maps.Clone(m.rollbacks)
	m.mu.Unlock()
	for key, count := range rollbacks {
		write(counter, "rollbacks_total", "Canaries rolled back.", float64(count), prometheus.Labels{"model": key.model, "cause": key.cause})
	}
	seen := map[string]bool{} // a name may be in two repositories
	for _, s := range m.Statuses() {
		version := strconv.FormatInt(s.Version, 10)
		if seen[s.Model+"/"+version] {
			continue
		}
		seen[s.Model+"/"+version] = true
		with := func(key, value string) prometheus.Labels {
			return prometheus.Labels{"model": s.Model, "version": version, key: value}
		}
		write(gauge, "state", "1, labelled with the version's state.", 1, with("state", s.State))
		if s.Trial == nil {
			continue
		}
		const requests, pictures = "Requests and pictures that the canary was judged on.", "Pictures of the cameras that it shadows."
		write(counter, "requests_total", requests, float64(s.Trial.Answered), with("outcome", "answered"))
		write(counter, "requests_total", requests, float64(s.Trial.Failed), with("outcome", "failed"))
		if shadow := s.Trial.Shadow; shadow != nil {
			write(counter, "shadow_pictures_total", pictures, float64(shadow.Compared), with("outcome", "compared"))
			write(counter, "shadow_pictures_total", pictures, float64(shadow.Dropped), with("outcome", "dropped"))
			if shadow.Agreement != nil {
				write(gauge, "shadow_agreement", "The fraction of objects that both versions found.", *shadow.Agreement,
					prometheus.Labels{"model": s.Model, "version": version})
			}
		}
	}
}
