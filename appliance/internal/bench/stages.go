package bench

import (
	"maps"
	"strings"
	"time"

	"gantry/capture"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
)

// counters are totals since the start of the process.
type counters struct {
	models  map[string]infer.Statistics
	decoded decode.GPUStats
}

func (b *Bench) count() counters {
	c := counters{models: map[string]infer.Statistics{}, decoded: b.Engines.Decoders().Stats()}
	for _, model := range append(b.ensemble.Steps(), b.ensemble) {
		c.models[model.Name()] = model.Statistics()
	}
	return c
}

// usage is what a model did in a window. The times are mean milliseconds for a request.
type usage struct {
	requests              uint64
	whole, queue, compute float64
	batch                 float64
}

func (w *window) usage(model string) usage {
	before, after := w.before.models[model], w.after.models[model]
	requests := after.Succeeded - before.Succeeded
	mean := func(sum time.Duration) float64 { return ratio(milliseconds(sum), float64(requests)) }
	return usage{
		requests: requests, whole: mean(after.RequestTime - before.RequestTime),
		queue: mean(after.QueueTime - before.QueueTime), compute: mean(after.ComputeTime - before.ComputeTime),
		batch: ratio(float64(after.Items-before.Items), float64(after.Batches-before.Batches)),
	}
}

// addSteps appends a stage for each step of the ensemble that ran, and one for the network's queue.
func (b *Bench) addSteps(r *Report, w *window) {
	last := ""
	for _, step := range b.ensemble.Steps() {
		used := w.usage(step.Name())
		name := strings.TrimPrefix(step.Name(), b.Model+"_")
		switch {
		case used.requests == 0 || used.queue+used.compute == 0 && step != b.network: // a fused step is counted, with no time
			continue
		case step == b.network:
			r.MeanBatch = used.batch
			r.Stages = append(r.Stages, Stage{"queue", used.queue}, Stage{"network", used.compute})
		default:
			r.Stages = append(r.Stages, Stage{name + "_queue", used.queue}, Stage{name, used.compute})
		}
		last = step.Name()
	}
	r.Fused = last == b.Model
}

// addRest appends the time that no stage has claimed. The means are of slightly different pictures at the window's
// edges, so a rest of nothing can come out below zero.
func (r *Report) addRest() {
	rest := r.Latency.Mean
	for _, stage := range r.Stages {
		rest -= stage.Milliseconds
	}
	r.Stages = append(r.Stages, Stage{"other", max(rest, 0)})
}

// setOutsideNetwork is for pictures that went one at a time, so that none spent time waiting for another.
func (r *Report) setOutsideNetwork() {
	var network, all float64
	for _, stage := range r.Stages {
		if all += stage.Milliseconds; stage.Name == "network" {
			network = stage.Milliseconds
		}
	}
	if !r.Fused && network > 0 {
		r.OutsideNetwork = new(1 - network/all)
	}
}

// setDecoders says what decoded the window's pictures. Without a GPU nothing counts them, so the caller does.
func (b *Bench) setDecoders(r *Report, w *window, codec capture.Codec, pictures uint64) {
	before, after := w.before.decoded, w.after.decoded
	switch {
	case b.Engines.Decoders() != nil:
	case codec == capture.JPEG:
		after.JPEGsOnCPU = pictures
	default:
		after.VideoOnCPU = pictures
	}
	r.Decoders = map[string]uint64{
		"NVDEC": after.VideoOnGPU - before.VideoOnGPU, "libavcodec": after.VideoOnCPU - before.VideoOnCPU,
		"nvJPEG": after.JPEGsOnGPU - before.JPEGsOnGPU, "libjpeg-turbo": after.JPEGsOnCPU - before.JPEGsOnCPU,
	}
	maps.DeleteFunc(r.Decoders, func(_ string, count uint64) bool { return count == 0 })
}
