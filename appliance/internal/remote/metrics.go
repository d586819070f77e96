package remote

import (
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("gantry_remote_"+name, help, append([]string{"model", "version"}, labels...), nil)
}

var (
	upMetric        = describe("server_up", "1 while the server is in use.", "server")
	inFlightMetric  = describe("in_flight", "Requests that wait for the server's answer.", "server")
	requestsMetric  = describe("requests_total", "Requests sent to the server.", "server", "outcome")
	sentMetric      = describe("sent_bytes_total", "Size of the requests sent to the server.", "server")
	receivedMetric  = describe("received_bytes_total", "Size of the tensors that the server gave.", "server")
	retriesMetric   = describe("retries_total", "Requests sent to another server after one failed.")
	fallbacksMetric = describe("fallback_requests_total", "Requests given to the fallback.")
	activeMetric    = describe("fallback_active", "1 while the fallback answers in place of the servers.")
	unservedMetric  = describe("unserved_total", "Requests that failed for want of a server or a fallback.")
	sequencesMetric = describe("open_sequences", "Sequences that have begun and not ended.")
	forgottenMetric = describe("forgotten_sequences_total", "Open sequences dropped to make room for others.")

	outcomes = [...]string{served: "ok", mistaken: "invalid", abandoned: "cancelled", failed: "failed", broken: "no_answer"}
)

// Describe implements prometheus.Collector. It describes nothing in advance, as models come and go.
func (*Backend) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (b *Backend) Collect(to chan<- prometheus.Metric) {
	for _, e := range b.newest() {
		e.collect(to)
	}
}

func (e *executor) collect(to chan<- prometheus.Metric) {
	write := func(desc *prometheus.Desc, kind prometheus.ValueType, value uint64, labels ...string) {
		labels = slices.Concat([]string{e.name, strconv.FormatInt(e.version, 10)}, labels)
		for i, label := range labels {
			labels[i] = strings.ToValidUTF8(label, "?")
		}
		to <- prometheus.MustNewConstMetric(desc, kind, float64(value), labels...)
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	flag := map[bool]uint64{true: 1}
	for i, s := range e.pool.states() {
		url := s.address.String()
		write(upMetric, gauge, flag[s.why == nil], url)
		write(inFlightMetric, gauge, uint64(s.inFlight), url)
		write(sentMetric, counter, e.pool.servers[i].sentBytes.Load(), url)
		write(receivedMetric, counter, e.pool.servers[i].receivedBytes.Load(), url)
		for v, count := range s.verdicts {
			write(requestsMetric, counter, count, url, outcomes[v])
		}
	}
	open, forgotten := e.sequences.counts()
	write(retriesMetric, counter, e.retries.Load())
	write(fallbacksMetric, counter, e.fallbacks.Load())
	write(activeMetric, gauge, flag[e.fallback != nil && e.outage() != ""])
	write(unservedMetric, counter, e.unserved.Load())
	write(sequencesMetric, gauge, uint64(open))
	write(forgottenMetric, counter, forgotten)
}
