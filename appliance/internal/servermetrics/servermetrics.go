// Package servermetrics gives the models' and the machine's figures under Triton's metric names.
package servermetrics

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/box"
	"gantry/pipeline/infer/repository"
)

// Options choose the figures. The zero value has them all.
type Options struct {
	NoGPU, NoCPU, NoLatencies bool
	// Interval is how long a reading of the machine is reused. The default is 2 s.
	Interval time.Duration
}

type collector struct {
	repo    *repository.Repository
	options Options
	machine machine
}

// New returns a collector that reads at each scrape. The models' counts cover cameras and API calls alike.
func New(repo *repository.Repository, options Options) prometheus.Collector {
	c := &collector{repo: repo, options: options}
	c.machine.interval = cmp.Or(options.Interval, 2*time.Second)
	if !options.NoGPU {
		c.machine.readCards = box.NewCards().Read
	}
	if !options.NoCPU {
		c.machine.watchCPU("/proc")
	}
	return c
}

// Describe names nothing in advance, as models come and go, each with its own labels.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(to chan<- prometheus.Metric) {
	for _, model := range c.repo.Models() {
		c.writeModel(to, model)
	}
	c.machine.write(to)
}

// series writes values that share their labels.
type series struct {
	to     chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) write(kind prometheus.ValueType, name, help string, value float64) {
	desc := prometheus.NewDesc(name, help, nil, s.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.to <- metric
}

func (s series) count(name, help string, value uint64) {
	s.write(prometheus.CounterValue, name, help, float64(value))
}

func (s series) microseconds(name, help string, value time.Duration) {
	s.count(name, help, uint64(value.Microseconds()))
}

func (s series) gauge(name, help string, value float64) {
	s.write(prometheus.GaugeValue, name, help, value)
}

// known leaves out a reading that could not be taken: a zero would pass for an idle machine.
func (s series) known(kind prometheus.ValueType, name, help string, value *float64) {
	if value != nil {
		s.write(kind, name, help, *value)
	}
}
