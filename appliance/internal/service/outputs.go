package service

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
)

// output is one reader of the feed, which is off while it has no settings. Any goroutine may collect its metrics.
type output[C any] struct {
	start func(C) (end func(), metrics prometheus.Collector, err error)

	settings *C
	end      func()
	metrics  atomic.Pointer[prometheus.Collector]
}

func (o *output[C]) differs(next *C) bool {
	return !same(o.settings, next)
}

// closeUnless leaves it running if these are its settings.
func (o *output[C]) closeUnless(next *C) {
	if o.settings != nil && o.differs(next) {
		o.metrics.Store(nil)
		o.end()
		o.settings, o.end = nil, nil
	}
}

// open does nothing if it runs already, or is to stay off.
func (o *output[C]) open(next *C) error {
	if o.settings != nil || next == nil {
		return nil
	}
	end, metrics, err := o.start(*next)
	if err == nil {
		o.settings, o.end = next, end
		o.metrics.Store(&metrics)
	}
	return err
}

// change words what closeUnless and open will do, or is empty.
func (o *output[C]) change(next *C) string {
	switch {
	case !o.differs(next):
		return ""
	case o.settings == nil:
		return "started"
	case next == nil:
		return "stopped"
	}
	return "restarted"
}

func (*output[C]) Describe(chan<- *prometheus.Desc) {}

func (o *output[C]) Collect(to chan<- prometheus.Metric) {
	if metrics := o.metrics.Load(); metrics != nil {
		(*metrics).Collect(to)
	}
}

func (p *plant) defineOutputs(stateDir string) {
	p.modbus.start = func(settings modbus.Config) (func(), prometheus.Collector, error) {
		server, err := modbus.Start(settings, p.feed, p.log)
		if err != nil {
			return nil, nil, err
		}
		return server.Close, server.Collector(), nil
	}
	p.mqtt.start = func(settings publish.Config) (func(), prometheus.Collector, error) {
		publisher, err := publish.Start(settings, stateDir, p.feed, p.log)
		if err != nil {
			return nil, nil, err
		}
		p.publisher.Store(publisher)
		return func() {
			p.publisher.Store(nil)
			publisher.Close()
		}, mqttCollector(publisher), nil
	}
	p.sparkplug.start = func(settings sparkplug.Config) (func(), prometheus.Collector, error) {
		node := sparkplug.Start(settings, p.feed, p.log)
		p.node.Store(node)
		return func() {
			p.node.Store(nil)
			node.Close()
		}, node.Collector(), nil
	}
}

// openOutputs binds first, so that a start that fails on a port says nothing to a broker.
func (p *plant) openOutputs(c *config.Config) error {
	if err := p.modbus.open(c.Modbus); err != nil {
		return err
	}
	if err := p.mqtt.open(c.MQTT); err != nil {
		return err
	}
	return p.sparkplug.open(c.Sparkplug)
}

// closeOutputs ends those that this config does not have as they are. Each may wait for its broker.
func (p *plant) closeOutputs(c *config.Config) {
	var closing sync.WaitGroup
	closing.Go(func() { p.modbus.closeUnless(c.Modbus) })
	closing.Go(func() { p.mqtt.closeUnless(c.MQTT) })
	closing.Go(func() { p.sparkplug.closeUnless(c.Sparkplug) })
	closing.Wait()
}
