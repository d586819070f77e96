package feed

import "github.com/prometheus/client_golang/prometheus"

// stats counts the work of this process.
type stats struct{ events, gaps, writes, failures, overtaken uint64 }

// Collector reports on the store and its readers.
func (f *Feed) Collector() prometheus.Collector { return prometheus.CollectorFunc(f.collect) }

func (f *Feed) collect(to chan<- prometheus.Metric) {
	for _, metric := range f.metrics() {
		to <- metric
	}
}

func (f *Feed) metrics() (metrics []prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	add := func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		metrics = append(metrics, prometheus.MustNewConstMetric(prometheus.NewDesc("gantry_"+name, help, nil, labels), kind, value))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	add(counter, "store_events_total", "Events recorded.", float64(f.stats.events), nil)
	add(counter, "store_gaps_total", "Gap events made.", float64(f.stats.gaps), nil)
	add(counter, "store_writes_total", "Writes that reached the disk.", float64(f.stats.writes), nil)
	add(counter, "store_write_failures_total", "Writes that failed.", float64(f.stats.failures), nil)
	add(counter, "states_overtaken_total", "Changes of state overtaken before an output took them.", float64(f.stats.overtaken), nil)
	add(counter, "bad_commands_total", "Malformed or unauthorised commands.", float64(f.box.BadCommands), nil)
	add(gauge, "store_bytes", "Size of the store's file.", float64(f.disk.bytes), nil)
	for _, alarm := range []string{AlarmDiskFull, AlarmDamaged, AlarmWriteFailed} {
		raised := 0.0
		if alarm == f.box.StoreAlarm {
			raised = 1
		}
		add(gauge, "store_alarm", "1 for the store's present alarm.", raised, prometheus.Labels{"alarm": alarm})
	}
	for name, r := range f.readers {
		if r.configured {
			labels := prometheus.Labels{"reader": name}
			add(gauge, "store_backlog", "Events that wait to be acknowledged.", float64(r.backlog), labels)
			add(counter, "store_events_lost_total", "Events dropped before they were acknowledged.", float64(r.lost), labels)
		}
	}
	return metrics
}
