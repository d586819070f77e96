package service

import (
	"maps"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/version"
	"gantry/pipeline"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer/repository"
)

// samples writes one scrape's values, with its labels on each.
type samples struct {
	to     chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s samples) with(label, value string) samples {
	labels := prometheus.Labels{label: value}
	maps.Copy(labels, s.labels)
	return samples{s.to, labels}
}

func (s samples) write(kind prometheus.ValueType, name, help string, value float64) {
	desc := prometheus.NewDesc("gantry_"+name, help, nil, s.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.to <- metric
}

func (s samples) counter(name, help string, value uint64) {
	s.write(prometheus.CounterValue, name, help, float64(value))
}

func (s samples) gauge(name, help string, value float64) {
	s.write(prometheus.GaugeValue, name, help, value)
}

func (s samples) flag(name, help string, set bool) {
	if set {
		s.gauge(name, help, 1)
	} else {
		s.gauge(name, help, 0)
	}
}

// collector reads its values at each scrape. It describes none in advance, as some come and go with quality.
type collector func(samples)

func (collector) Describe(chan<- *prometheus.Desc)      {}
func (c collector) Collect(to chan<- prometheus.Metric) { c(samples{to: to}) }

func cameraCollector(cameras func() []camera) collector {
	return func(s samples) {
		for _, camera := range cameras() {
			writeCameraStats(s.with("camera", camera.name), camera.Stats())
			writeCameraState(s.with("camera", camera.name), camera.State())
		}
	}
}

func writeCameraStats(s samples, stats pipeline.Stats) {
	s.counter("camera_frames_received_total", "Compressed pictures that arrived.", stats.Received)
	s.counter("camera_received_bytes_total", "Size of the pictures that arrived.", stats.ReceivedBytes)
	s.counter("camera_frames_analysed_total", "Pictures that gave a result.", stats.Analysed)
	for cause, count := range map[string]uint64{
		"skipped": stats.Skipped, "shed": stats.Shed, "expired": stats.Expired, "overflow": stats.Overflowed,
		"no_keyframe": stats.Unreferenced, "decode_error": stats.DecodeErrors, "detect_error": stats.DetectErrors,
	} {
		s.with("cause", cause).counter("camera_frames_dropped_total", "Pictures that gave no result.", count)
	}
	s.counter("camera_frames_unchanged_total", "Results for which the motion gate spared the models.", stats.Unchanged)
	s.flag("camera_shedding", "1 if a picture was shed, expired or overflowed in the last 10 s.", stats.Shedding)
	s.counter("camera_gaps_total", "Losses within a connection.", stats.Gaps)
	s.counter("camera_disconnects_total", "Connections that ended or failed.", stats.Disconnects)
	if !stats.LastResult.IsZero() {
		s.gauge("camera_last_result_timestamp_seconds", "When the newest analysed picture arrived.",
			float64(stats.LastResult.UnixMilli())/1000)
	}
}

func writeCameraState(s samples, state pipeline.State) {
	for _, quality := range []pipeline.Quality{pipeline.Good, pipeline.Stale, pipeline.Bad} {
		s.with("quality", string(quality)).flag("camera_quality", "1 for the camera's present quality.", state.Quality == quality)
	}
	s.gauge("camera_reason_code", "The reason_code of the camera's state.", float64(state.Reason.Code()))
	s.write(prometheus.CounterValue, "camera_blind_seconds_total", "Time with another quality than good.", state.Blind.Seconds())
}

func mqttCollector(publisher *publish.Publisher) collector {
	return func(s samples) {
		const sent, dropped = "Messages that a broker took.", "Messages given up."
		stats := publisher.Stats()
		detections, states := s.with("topic", "detections"), s.with("topic", "state")
		s.flag("mqtt_connected", "1 while a broker is connected.", stats.Connected)
		s.counter("mqtt_connections_total", "Connections made to a broker.", stats.Connections)
		detections.counter("mqtt_published_total", sent, stats.DetectionsSent)
		states.counter("mqtt_published_total", sent, stats.StatesSent)
		detections.with("cause", "offline").counter("mqtt_dropped_total", dropped, stats.DetectionsOffline)
		detections.with("cause", "slow_broker").counter("mqtt_dropped_total", dropped, stats.DetectionsBehind)
		states.with("cause", "slow_broker").counter("mqtt_dropped_total", dropped, stats.StatesBehind)
	}
}

func engineCollector(models func() []*repository.Model) collector {
	return func(s samples) {
		s.with("version", version.Version).gauge("build_info", "1, labelled with this build.", 1)
		for _, model := range networks(models()) {
			d := model.Description()
			s.with("model", model.Name()).with("version", strconv.FormatInt(model.Version(), 10)).
				with("engine", d.Engine).with("precision", d.Precision).gauge("engine_info", "1, labelled with what runs a network.", 1)
		}
	}
}

// decoderCollector shows a fall back to the CPU. Without a GPU everything is decoded there, and nothing is counted.
func decoderCollector(gpu *decode.GPU) collector {
	return func(s samples) {
		s.flag("gpu_decoding", "1 if pictures are offered to the GPU's decoders.", gpu != nil)
		if gpu != nil {
			writeDecoderStats(s, gpu.Stats())
		}
	}
}

func writeDecoderStats(s samples, stats decode.GPUStats) {
	count := func(kind, decoder string, pictures uint64) {
		s.with("kind", kind).with("decoder", decoder).counter("decoded_pictures_total", "Pictures by what decoded them.", pictures)
	}
	count("video", "nvdec", stats.VideoOnGPU)
	count("video", "cpu", stats.VideoOnCPU)
	count("jpeg", "nvjpeg", stats.JPEGsOnGPU)
	count("jpeg", "cpu", stats.JPEGsOnCPU)
}
