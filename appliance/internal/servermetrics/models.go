package servermetrics

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

func (c *collector) writeModel(to chan<- prometheus.Metric, model *repository.Model) {
	config, stats := model.Config().(*configpb.ModelConfig), model.Statistics()
	s := series{to, modelLabels(model, config.GetMetricTags())}
	s.count("nv_inference_request_success", "Requests that succeeded.", stats.Succeeded)
	s.count("nv_inference_count", "Batch items that the model ran for requests that succeeded.", stats.Items)
	s.count("nv_inference_exec_count", "Runs of the model, each of one batch.", stats.Batches)
	s.gauge("nv_inference_pending_request_count", "Requests that wait in the queue.", float64(stats.Pending))
	s.gauge("nv_model_load_duration_secs", "Seconds that the model took to load and warm up.", model.LoadTime().Seconds())
	for reason, count := range map[string]uint64{
		"REJECTED": stats.Rejected, "CANCELED": stats.Cancelled, "BACKEND": stats.Failed, "OTHER": stats.Invalid,
	} {
		failures := series{to, maps.Clone(s.labels)}
		failures.labels["reason"] = reason
		failures.count("nv_inference_request_failure", "Requests that failed.", count)
	}
	if !c.options.NoLatencies {
		writeLatencies(s, &stats)
	}
	if config.GetResponseCache().GetEnable() {
		s.count("nv_cache_num_hits_per_model", "Requests answered from the response cache.", stats.CacheHits)
		s.count("nv_cache_num_misses_per_model", "Requests that the response cache could not answer.", stats.CacheMisses)
		s.microseconds("nv_cache_hit_duration_per_model", "Microseconds spent on cache hits.", stats.CacheHitTime)
		s.microseconds("nv_cache_miss_duration_per_model", "Microseconds spent in the cache on misses.", stats.CacheMissTime)
	}
}

func writeLatencies(s series, stats *infer.Statistics) {
	const withinInfer = "Always 0: engines copy tensors as they run, so compute_infer has this time."
	s.microseconds("nv_inference_request_duration_us", "Microseconds from arrival to result, summed over requests.", stats.RequestTime)
	s.microseconds("nv_inference_queue_duration_us", "Microseconds in the queue, summed over requests.", stats.QueueTime)
	s.microseconds("nv_inference_compute_infer_duration_us", "Microseconds in the engine, summed over requests.", stats.ComputeTime)
	s.microseconds("nv_inference_compute_input_duration_us", withinInfer, 0)
	s.microseconds("nv_inference_compute_output_duration_us", withinInfer, 0)
}

var notInLabelName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// modelLabels mends what a label cannot hold: a folder's name need not be UTF-8, and a tag's key can be any text.
func modelLabels(model *repository.Model, tags map[string]string) prometheus.Labels {
	labels := prometheus.Labels{"model": strings.ToValidUTF8(model.Name(), "?"), "version": strconv.FormatInt(model.Version(), 10)}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		// Prometheus keeps names that begin with two underscores for itself.
		name := "_" + strings.TrimLeft(notInLabelName.ReplaceAllString(key, "_"), "_")
		labels[name] = strings.ToValidUTF8(tags[key], "?")
	}
	return labels
}
