// Package publish tells an MQTT broker what the cameras see, and whether that can be believed.
package publish

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"gantry/pipeline"
)

const (
	heartbeatPeriod = 5 * time.Second
	// stateValidity lets a reader miss two heartbeats before it distrusts a state.
	stateValidity = 3 * heartbeatPeriod
	// resultQueueSize is half a second of the fastest GPU's results.
	resultQueueSize = 4096
	// stopTimeout is how long Close waits for the broker to acknowledge the last states.
	stopTimeout = 2 * time.Second
)

// Broker is one MQTT server.
type Broker struct {
	Address            string // host:port
	TLS                bool
	Username, Password string
}

// Config says where to publish.
type Config struct {
	// Brokers are tried in order, and one is used at a time.
	Brokers          []Broker
	Prefix, ClientID string
	// TLS serves the brokers that use it. Nil trusts the system's authorities.
	TLS *tls.Config
	// Detections is false to publish states only.
	Detections bool
}

// Camera names a camera whose topics this box owns.
type Camera struct{ Name, Title string }

// Status describes a box that is online.
type Status struct {
	Version, Engine, Precision string
	PassedOver                 []PassedOver
}

// PassedOver says why a model does not run on an engine.
type PassedOver struct {
	Model  string `json:"model"`
	Engine string `json:"engine"`
	Reason string `json:"reason"`
}

// Stats counts a Publisher's work. Every counter only rises.
type Stats struct {
	Connected                           bool
	Connections                         uint64
	DetectionsSent, StatesSent          uint64
	DetectionsOffline, DetectionsBehind uint64 // dropped for want of a broker, or because it was too slow
	StatesBehind                        uint64 // changes overtaken by newer ones before the broker took them
}

// Publisher keeps one broker up to date. It is a pipeline.Sink for any number of cameras, and never blocks one.
type Publisher struct {
	config    Config
	log       *slog.Logger
	store     *store
	board     *board
	results   chan pipeline.Result
	heartbeat time.Duration

	connected                                             atomic.Bool
	connections, detectionsSent, statesSent, offline, lag atomic.Uint64

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start connects in the background, and keeps doing so until Close. Every camera begins as bad and starting,
// and the box as offline until Online is called.
func Start(config Config, stateDir string, cameras []Camera, log *slog.Logger) (*Publisher, error) {
	return start(config, stateDir, cameras, log, heartbeatPeriod)
}

func start(config Config, stateDir string, cameras []Camera, log *slog.Logger, heartbeat time.Duration) (*Publisher, error) {
	store, err := openStore(stateDir, config, cameras, log)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Publisher{
		config: config, log: log, store: store, heartbeat: heartbeat, stop: stop,
		board:   newBoard(config.Prefix, store.Epoch, cameras),
		results: make(chan pipeline.Result, resultQueueSize),
	}
	p.running.Go(func() { p.keepConnected(ctx) })
	return p, nil
}

// Online announces the box.
func (p *Publisher) Online(status Status) { p.board.setStatus(&status) }

// State publishes a camera's new state.
func (p *Publisher) State(state pipeline.State) { p.board.setState(state) }

// Detections queues a result. It is dropped if there is no broker, and the oldest is dropped if the queue is full.
func (p *Publisher) Detections(result pipeline.Result) {
	if !p.config.Detections {
		return
	}
	if !p.connected.Load() {
		p.offline.Add(1)
		return
	}
	for {
		select {
		case p.results <- result:
			return
		default:
		}
		select {
		case <-p.results:
			p.lag.Add(1)
		default:
		}
	}
}

// Stats returns the counters.
func (p *Publisher) Stats() Stats {
	return Stats{
		Connected: p.connected.Load(), Connections: p.connections.Load(),
		DetectionsSent: p.detectionsSent.Load(), StatesSent: p.statesSent.Load(),
		DetectionsOffline: p.offline.Load(), DetectionsBehind: p.lag.Load(), StatesBehind: p.board.overtaken.Load(),
	}
}

// Close publishes every camera as stopped and the box as offline, and disconnects. Stop the cameras first.
func (p *Publisher) Close() {
	p.stop()
	p.running.Wait()
	p.store.close()
}
