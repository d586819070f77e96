// Package publish gives the feed to an MQTT broker as JSON, and takes commands from it.
package publish

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/pipeline"
)

// Reader is the name of the feed's reader whose events go to the broker. The feed must be opened with it.
const Reader = "mqtt"

const (
	heartbeatPeriod = 5 * time.Second
	// stateValidity lets a reader miss two heartbeats before it distrusts a state.
	stateValidity = 3 * heartbeatPeriod
	// resultQueueSize is half a second of the fastest GPU's results.
	resultQueueSize = 4096
	// drainTime is how long Close goes on sending stored events, and stopTimeout how long it waits for the broker in all.
	drainTime   = 2 * time.Second
	stopTimeout = 3 * time.Second
)

// Config says where to publish.
type Config struct {
	// Brokers are tried in order, and one is used at a time.
	Brokers          []broker.Broker
	Prefix, ClientID string
	// TLS serves the brokers that use it. Nil trusts the system's authorities.
	TLS *tls.Config
	// Detections is false to leave out each frame's boxes.
	Detections bool
	// CommandToken is what a command must carry. Without one, every command is refused.
	CommandToken string
}

// Stats counts a Publisher's work. Every counter only rises.
type Stats struct {
	Connected                           bool
	Connections                         uint64
	DetectionsSent, StatesSent          uint64
	EventsSent                          uint64 // acknowledged by a broker
	DetectionsOffline, DetectionsBehind uint64 // dropped for want of a broker, or because it was too slow
	StatesBehind                        uint64 // changes overtaken by newer ones before the broker took them
}

// Publisher keeps one broker up to date, and never blocks a camera.
type Publisher struct {
	config   Config
	log      *slog.Logger
	feed     *feed.Feed
	events   *feed.Reader
	store    *store
	states   *states
	commands *commands
	results  chan pipeline.Result
	last     lastMessages

	connected                                             atomic.Bool
	connections, detectionsSent, eventsSent, offline, lag atomic.Uint64

	// signedOff is set once a broker has the last states. Only the goroutine that connects uses it.
	signedOff bool

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start connects in the background, and keeps doing so until Close. stateDir is the folder that the feed has locked.
func Start(config Config, stateDir string, f *feed.Feed, log *slog.Logger) (*Publisher, error) {
	return start(config, stateDir, f, log, heartbeatPeriod)
}

func start(config Config, stateDir string, f *feed.Feed, log *slog.Logger, heartbeat time.Duration) (*Publisher, error) {
	var cameras []string
	for _, view := range f.Cameras() {
		cameras = append(cameras, view.Camera.Name)
	}
	store, err := openStore(stateDir, config, cameras, log)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Publisher{
		config: config, log: log, feed: f, events: f.Reader(Reader), store: store, stop: stop,
		states:   &states{prefix: config.Prefix, feed: f, store: store, period: heartbeat, heartbeats: map[string]uint64{}},
		commands: newCommands(config, f, store, log),
		results:  make(chan pipeline.Result, resultQueueSize),
		last:     lastMessages{byTopic: map[string][]byte{}},
	}
	options := broker.Options{TLS: config.TLS, ClientID: config.ClientID, Published: p.last.note, Will: func() (broker.Message, error) {
		return retained(statusTopic(config.Prefix), newStatusBody(nil))
	}}
	p.running.Go(func() {
		broker.Keep(ctx, config.Brokers, options, log.With("prefix", config.Prefix), func(conn *broker.Conn) error { return p.serve(ctx, conn) })
		if !p.signedOff && !f.Stopped() {
			store.setInterrupted()
		}
	})
	return p, nil
}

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
		DetectionsSent: p.detectionsSent.Load(), StatesSent: p.states.sent.Load(), EventsSent: p.eventsSent.Load(),
		DetectionsOffline: p.offline.Load(), DetectionsBehind: p.lag.Load(), StatesBehind: p.states.overtaken.Load(),
	}
}

// Close publishes the last states and events, and disconnects. Cameras that still run are left as stopped, so another
// Publisher may follow on the same feed. At the box's end, stop the feed before it, and close the feed after.
func (p *Publisher) Close() {
	p.stop()
	p.running.Wait()
}
