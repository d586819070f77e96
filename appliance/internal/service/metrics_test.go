package service

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"gantry/pipeline/decode"
)

func TestMetricsShowWhatDecodes(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(decoderCollector(nil), collector(func(s samples) {
		writeDecoderStats(s, decode.GPUStats{VideoOnGPU: 1, VideoOnCPU: 2, JPEGsOnGPU: 3, JPEGsOnCPU: 4})
	}))
	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest("GET", "/metrics", nil))
	for _, line := range []string{
		"gantry_gpu_decoding 0",
		`gantry_decoded_pictures_total{decoder="nvdec",kind="video"} 1`, `gantry_decoded_pictures_total{decoder="cpu",kind="video"} 2`,
		`gantry_decoded_pictures_total{decoder="nvjpeg",kind="jpeg"} 3`, `gantry_decoded_pictures_total{decoder="cpu",kind="jpeg"} 4`,
	} {
		if !strings.Contains(scrape.Body.String(), "\n"+line+"\n") {
			t.Errorf("no line %s in\n%s", line, scrape.Body)
		}
	}
}
