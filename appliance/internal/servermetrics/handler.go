package servermetrics

import (
	"bytes"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

// Handler answers in Prometheus's text format, with no exponent in any value: perf_analyzer reads 8.5e+10 as 8.5.
func Handler(metrics prometheus.Gatherer, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		families, err := metrics.Gather()
		if err != nil {
			log.Warn("some metrics are left out", "err", err)
		}
		var text bytes.Buffer
		for _, family := range families {
			if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
		}
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		_, _ = w.Write(plainDecimals(text.Bytes())) // the client has gone
	})
}

func plainDecimals(text []byte) []byte {
	plain := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		start := bytes.LastIndexByte(line, ' ') + 1
		value, err := strconv.ParseFloat(string(bytes.TrimSpace(line[start:])), 64)
		if line[0] == '#' || err != nil {
			plain = append(plain, line...)
			continue
		}
		plain = append(strconv.AppendFloat(append(plain, line[:start]...), value, 'f', -1, 64), '\n')
	}
	return plain
}
