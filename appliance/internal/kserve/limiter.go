package kserve

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/pipeline/infer"
)

const (
	defaultMaxRequestBytes = 64 << 20
	defaultMaxRequests     = 4096
	smallResponse          = 64 << 10
	// stallTimeout is how long a client may take over each piece of a request or a response.
	stallTimeout = 30 * time.Second
)

// limiter bounds the inference requests in flight and their memory. It refuses the newcomer, and never makes it wait.
type limiter struct {
	maxRequestBytes, maxTotalBytes int64
	maxRequests                    int
	refused                        prometheus.Counter
	memory                         *memory

	mu       sync.Mutex
	requests int
	bytes    int64
}

func newLimiter(options Options, protocol string, memory *memory) *limiter {
	l := &limiter{
		memory:          memory,
		maxRequestBytes: cmp.Or(options.MaxRequestBytes, defaultMaxRequestBytes),
		maxTotalBytes:   cmp.Or(options.MaxTotalBytes, max(defaultMaxTotalBytes(), 2*options.MaxRequestBytes)),
		maxRequests:     cmp.Or(options.MaxRequests, defaultMaxRequests),
		refused: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "gantry_kserve_refused_total", Help: "Inference requests refused because too many were in flight.",
			ConstLabels: prometheus.Labels{"protocol": protocol},
		}),
	}
	if options.Metrics != nil {
		options.Metrics.MustRegister(l.refused)
	}
	return l
}

// defaultMaxTotalBytes is an eighth of the machine's memory, or of the container's, from 512 MiB to 2 GiB.
func defaultMaxTotalBytes() int64 {
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info) // zeros give the smallest limit
	memory := int64(info.Totalram) * int64(info.Unit)
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // absent, or "max", where there is no limit
	if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
		memory = min(memory, limit)
	}
	return min(max(memory/8, 512<<20), 2<<30)
}

// ticket is one request's share of the limits.
type ticket struct {
	limiter *limiter
	bytes   int64
}

func (l *limiter) admit() (*ticket, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.requests >= l.maxRequests {
		l.refused.Inc()
		return nil, infer.Errorf(infer.ErrUnavailable, "the server is busy with %d requests, its limit; try again later", l.requests)
	}
	l.requests++
	return &ticket{limiter: l}, nil
}

// checkSize refuses a part of a request that is larger than a whole one may be.
func (l *limiter) checkSize(what string, size int64) error {
	if size > l.maxRequestBytes {
		return invalid("%s has %d bytes or more, and a request is limited to %d; send a smaller one", what, size, l.maxRequestBytes)
	}
	return nil
}

// reserve must be called before the memory is taken.
func (t *ticket) reserve(size int64) error {
	l := t.limiter
	if size > l.maxTotalBytes-t.bytes {
		return invalid("this request and its response take over %d bytes of memory, the server's limit; send its tensors in binary, or fewer of them",
			l.maxTotalBytes)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes+size > l.maxTotalBytes {
		l.refused.Inc()
		return infer.Errorf(infer.ErrUnavailable, "the server is busy with requests that hold %d bytes, of %d allowed; try again later",
			l.bytes, l.maxTotalBytes)
	}
	l.bytes, t.bytes = l.bytes+size, t.bytes+size
	return nil
}

// reserveResponse counts only a response that is much larger than its request, such as a decoded picture.
// To refuse the others would throw their work away, and save little.
func (t *ticket) reserveResponse(size int64) error {
	if size <= t.bytes+smallResponse {
		return nil
	}
	return t.reserve(size)
}

// shrinkTo gives back what was reserved beyond size, such as for a response that has left.
func (t *ticket) shrinkTo(size int64) {
	t.limiter.mu.Lock()
	defer t.limiter.mu.Unlock()
	t.limiter.bytes, t.bytes = t.limiter.bytes-(t.bytes-size), size
}

func (t *ticket) release() {
	t.limiter.mu.Lock()
	defer t.limiter.mu.Unlock()
	if t.limiter.bytes >= burstBytes {
		t.limiter.memory.noteBurst()
	}
	t.limiter.requests--
	t.limiter.bytes -= t.bytes
}

func (l *limiter) inFlight() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests
}
