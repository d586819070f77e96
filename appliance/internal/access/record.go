package access

import (
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	foldPeriod = 5 * time.Minute
	// maxFolds bounds the lines of a period, however many clients knock. The rest share one for each message.
	maxFolds = 32
)

// record is the log and the metrics of who came and who was turned away.
type record struct {
	log                  *slog.Logger
	refusals, handshakes *prometheus.CounterVec

	mu     sync.Mutex
	folds  map[string]*fold
	warned map[string]time.Time
}

// fold is a line that was written, and its repeats since.
type fold struct {
	message string
	latest  []any
	logged  time.Time
	repeats int
}

func newRecord(log *slog.Logger) *record {
	counter := func(name, help string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"server", "reason"})
	}
	return &record{
		log: log, folds: map[string]*fold{}, warned: map[string]time.Time{},
		refusals:   counter("gantry_access_refusals_total", "Calls that were refused for their token or site, or ended for their token."),
		handshakes: counter("gantry_tls_handshake_failures_total", "Connections that did not complete TLS."),
	}
}

func (c *call) attributes() []any {
	attributes := []any{"token", c.caller.Name, "address", c.address, "act", clip(c.act)}
	if subject := c.subject.Load(); subject != nil {
		attributes = append(attributes, "subject", clip(*subject))
	}
	return attributes
}

// act is never folded: each administrative act has its own line.
func (r *record) act(c *call, outcome string) {
	r.log.Info("administrative act", append(c.attributes(), "outcome", outcome)...)
}

func (r *record) refusal(c *call, refused *refusal) {
	r.refusals.WithLabelValues(c.server, refused.reason).Inc()
	causes := []string{c.server, refused.reason, hostOf(c.address), c.caller.Name}
	if refused.forbidden {
		causes = append(causes, clip(c.act))
	}
	r.warn("access refused", causes, append(c.attributes(), "port", c.server, "reason", refused.reason))
}

func (r *record) handshake(server, address, reason string, err error) {
	r.handshakes.WithLabelValues(server, reason).Inc()
	if reason != "hung_up" { // which is how monitors see whether a port is open
		r.warn("TLS handshake failed", []string{server, reason, hostOf(address)}, []any{"address", address, "port", server, "err", clip(err.Error())})
	}
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // without one, all such clients fold together
	return host
}

// warn logs the first line with these causes, and leaves the count of the others to flush.
func (r *record) warn(message string, causes []string, attributes []any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := message + strings.Join(causes, "\x00")
	if r.folds[key] == nil && len(r.folds) >= maxFolds {
		key = message
	}
	if f := r.folds[key]; f != nil {
		f.latest = attributes
		f.repeats++
		return
	}
	r.folds[key] = &fold{message: message, logged: time.Now()}
	r.log.Warn(message, attributes...)
}

func (r *record) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, f := range r.folds {
		switch {
		case time.Since(f.logged) < foldPeriod:
		case f.repeats == 0:
			delete(r.folds, key)
		default:
			r.log.Warn(f.message, slices.Concat(f.latest, []any{"times", f.repeats})...)
			f.logged, f.repeats = time.Now(), 0
		}
	}
}

// daily warns of a lasting state once a day.
func (r *record) daily(key, message string, attributes ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.warned, func(_ string, at time.Time) bool { return time.Since(at) >= 24*time.Hour })
	if _, recent := r.warned[key]; !recent {
		r.warned[key] = time.Now()
		r.log.Warn(message, attributes...)
	}
}

var expiryMetric = prometheus.NewDesc("gantry_tls_certificate_expiry_timestamp_seconds", "When the server's certificate expires, in Unix time.", nil, nil)

// Describe makes a Guard a prometheus.Collector.
func (g *Guard) Describe(descriptions chan<- *prometheus.Desc) {
	g.record.refusals.Describe(descriptions)
	g.record.handshakes.Describe(descriptions)
	descriptions <- expiryMetric
}

// Collect gives the refusals, the failed handshakes and the certificate's expiry.
func (g *Guard) Collect(metrics chan<- prometheus.Metric) {
	g.record.refusals.Collect(metrics)
	g.record.handshakes.Collect(metrics)
	if c := g.policy.Load().certificates; c != nil {
		metrics <- prometheus.MustNewConstMetric(expiryMetric, prometheus.GaugeValue, float64(c.expiry().Unix()))
	}
}
