// Package sparkplug publishes the feed as a Sparkplug B 3.0 edge node, with a device for each camera.
package sparkplug

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/sparkplug/payloadpb"
)

const (
	namespace = "spBv1.0"
	// Reader names the node's cursor, which the feed must be opened with.
	Reader = "sparkplug"
	// bdSeqKey is the feed's number that holds the bdSeq of the next CONNECT.
	bdSeqKey = "bdSeq"
)

// Config says where and as what the box appears.
type Config struct {
	Brokers []broker.Broker
	TLS     *tls.Config
	// ClientID must differ from that of the JSON publisher, as a connection has only one will.
	ClientID    string
	Group, Node string
	// PrimaryHost, unless empty, is the host without which nothing is published.
	PrimaryHost string
	// Commands lets a host reset totals and accept a view.
	Commands bool
}

// pace holds the waits that tests change.
type pace struct {
	// rebirth is the least time between two births of one connection.
	rebirth time.Duration
	// host is how long one of several brokers may take to show the primary host online.
	host time.Duration
	// drift is how often values that change all the time are reported by themselves.
	drift time.Duration
	// linger is how long a lost camera's DDEATH waits for its last events.
	linger time.Duration
}

var defaultPace = pace{rebirth: time.Second, host: 5 * time.Second, drift: time.Minute, linger: 500 * time.Millisecond}

// Node is the running edge node.
type Node struct {
	config Config
	pace   pace
	feed   *feed.Feed
	events *feed.Reader
	log    *slog.Logger
	stats  stats
	last   lastValues
	// writes holds the hosts' commands that wait for the store.
	writes chan feed.Command

	// Only the goroutine that connects uses these.
	bdSeq, nextBdSeq uint8
	bdSeqUnstored    bool
	// twins have been warned of.
	twins         [][2]string
	rebirthsAsked int64

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start connects in the background, and keeps a connection until Close.
func Start(config Config, source *feed.Feed, log *slog.Logger) *Node {
	return start(config, defaultPace, source, log)
}

func start(config Config, pace pace, source *feed.Feed, log *slog.Logger) *Node {
	ctx, stop := context.WithCancel(context.Background())
	n := &Node{
		config: config, pace: pace, feed: source, events: source.Reader(Reader), log: log.With("output", "sparkplug"),
		writes: make(chan feed.Command, maxWaitingWrites), nextBdSeq: uint8(source.Number(bdSeqKey)), stop: stop,
	}
	n.warnOfTwins()
	options := broker.Options{TLS: config.TLS, ClientID: config.ClientID, Will: n.nextWill}
	n.running.Go(func() {
		broker.Keep(ctx, config.Brokers, options, n.log, func(conn *broker.Conn) error { return n.serve(ctx, conn) })
	})
	n.running.Go(func() { n.obey(ctx) })
	return n
}

// Close publishes the last changes and the deaths, and disconnects. Another Node may follow on the same feed.
// At the box's end, stop the feed first, and close it afterwards.
func (n *Node) Close() {
	n.stop()
	n.running.Wait()
}

// nextWill takes a bdSeq for the CONNECT that is about to be sent. A failing disk must not keep the node off the air.
func (n *Node) nextWill() (broker.Message, error) {
	n.bdSeq = n.nextBdSeq
	n.nextBdSeq++
	err := n.feed.SetNumber(bdSeqKey, uint64(n.nextBdSeq))
	if err != nil && !n.bdSeqUnstored {
		n.log.Warn("cannot store bdSeq, so a restart may repeat one", "err", err)
	}
	n.bdSeqUnstored = err != nil
	return n.death(nil)
}

// death is the NDEATH of the current connection. A will has no timestamp, as nobody knows when it will be sent.
func (n *Node) death(timestamp *uint64) (broker.Message, error) {
	payload, err := proto.Marshal(&payloadpb.Payload{Timestamp: timestamp, Metrics: []*payloadpb.Metric{{
		Name: new(bdSeqMetric), Timestamp: timestamp, Datatype: new(typeInt64),
		Value: &payloadpb.Metric_LongValue{LongValue: uint64(n.bdSeq)},
	}}})
	return broker.Message{Topic: n.config.topic("NDEATH", ""), Payload: payload, QoS: 1}, err
}

// topic is the node's own if device is empty.
func (c Config) topic(kind, device string) string {
	topic := namespace + "/" + c.Group + "/" + kind + "/" + c.Node
	if device != "" {
		topic += "/" + device
	}
	return topic
}
