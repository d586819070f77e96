package kserve

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/pipeline/infer/repository"
)

// collector reads the models' statistics at each scrape.
type collector struct {
	repo                                *repository.Repository
	succeeded, failed, items, batches   *prometheus.Desc
	requestTime, queueTime, computeTime *prometheus.Desc
	pending                             *prometheus.Desc
}

// NewCollector returns each model's statistics under Triton's metric names. They count cameras and API calls alike.
func NewCollector(repo *repository.Repository) prometheus.Collector {
	metric := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("nv_inference_"+name, help, append([]string{"model", "version"}, labels...), nil)
	}
	return &collector{
		repo:        repo,
		succeeded:   metric("request_success", "Requests that succeeded."),
		failed:      metric("request_failure", "Requests that failed.", "reason"),
		items:       metric("count", "Batch items in the requests that succeeded."),
		batches:     metric("exec_count", "Runs of the model, each of one batch."),
		requestTime: metric("request_duration_us", "Microseconds from arrival to result, summed over requests."),
		queueTime:   metric("queue_duration_us", "Microseconds in the queue, summed over requests."),
		computeTime: metric("compute_infer_duration_us", "Microseconds in the engine, summed over requests."),
		pending:     metric("pending_request_count", "Requests that wait in the queue."),
	}
}

func (c *collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{c.succeeded, c.failed, c.items, c.batches, c.requestTime, c.queueTime, c.computeTime, c.pending} {
		descriptions <- d
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for _, model := range c.repo.Models() {
		// A folder's name need not be UTF-8, but a label must.
		name, version, stats := strings.ToValidUTF8(model.Name(), "?"), versionOf(model), model.Statistics()
		count := func(d *prometheus.Desc, value uint64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(value), append([]string{name, version}, labels...)...)
		}
		count(c.succeeded, stats.Succeeded)
		count(c.failed, stats.Rejected, "REJECTED")
		count(c.failed, stats.Cancelled, "CANCELED")
		count(c.failed, stats.Failed, "BACKEND")
		count(c.failed, stats.Invalid, "OTHER")
		count(c.items, stats.Items)
		count(c.batches, stats.Batches)
		count(c.requestTime, uint64(stats.RequestTime/time.Microsecond))
		count(c.queueTime, uint64(stats.QueueTime/time.Microsecond))
		count(c.computeTime, uint64(stats.ComputeTime/time.Microsecond))
		metrics <- prometheus.MustNewConstMetric(c.pending, prometheus.GaugeValue, float64(stats.Pending), name, version)
	}
}
