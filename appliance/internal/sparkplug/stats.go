package sparkplug

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

type stats struct {
	online, births, messages, events, historical, ignoredCommands, ignoredStates atomic.Int64
}

// Connected reports whether the node is born on a broker.
func (n *Node) Connected() bool { return n.stats.online.Load() == 1 }

// Collector exports the node's counters.
func (n *Node) Collector() prometheus.Collector {
	const prefix = "gantry_sparkplug_"
	read := func(value *atomic.Int64) func() float64 {
		return func() float64 { return float64(value.Load()) }
	}
	counter := func(name, help string, value *atomic.Int64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: prefix + name, Help: help}, read(value))
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + "online", Help: "1 between NBIRTH and NDEATH."}, read(&n.stats.online)),
		counter("births_total", "NBIRTH messages sent.", &n.stats.births),
		counter("messages_total", "Numbered messages sent.", &n.stats.messages),
		counter("events_total", "Events sent, repeats included.", &n.stats.events),
		counter("historical_events_total", "Events sent as historical.", &n.stats.historical),
		counter("ignored_commands_total", "NCMD and DCMD messages that were malformed, retained or not allowed.", &n.stats.ignoredCommands),
		counter("ignored_states_total", "STATE messages that were malformed or outdated.", &n.stats.ignoredStates),
	)
	return registry
}
