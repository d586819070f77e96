package bench

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/publish"
)

const (
	brokerTimeout = 5 * time.Second
	// topicRoot keeps the simulated cameras out of the topics that a plant's own boxes use.
	topicRoot           = "gantry-bench/"
	mqtt311             = 4
	subscriptionRefused = 0x80
	disconnectMs        = 250
)

// relay is the real feed and publisher, and a subscriber that tells each camera which of its results came through the broker.
type relay struct {
	site       *site
	prefix     string
	stateDir   string
	log        *slog.Logger
	subscriber mqtt.Client
	feed       *feed.Feed
	topics     []publish.Topic
	publisher  *publish.Publisher
}

// startRelay returns when both clients are connected.
func startRelay(ctx context.Context, server broker.Broker, s *site, labels []string, log *slog.Logger) (*relay, error) {
	id := strings.ToLower(rand.Text()[:8])
	r := &relay{site: s, prefix: topicRoot + id, log: log}
	err := r.subscribe(server, "gantry-bench-s"+id)
	if err == nil {
		err = r.startPublisher(ctx, server, "gantry-bench-p"+id, labels)
	}
	if err != nil {
		r.close()
		return nil, fmt.Errorf("--mqtt %s: %w", server.Address, err)
	}
	return r, nil
}

func (r *relay) subscribe(server broker.Broker, clientID string) error {
	options := mqtt.NewClientOptions().SetClientID(clientID).SetUsername(server.Username).SetPassword(server.Password).
		SetProtocolVersion(mqtt311).SetAutoReconnect(false).SetConnectTimeout(brokerTimeout).SetWriteTimeout(brokerTimeout)
	options.Servers = []*url.URL{{Scheme: "tcp", Host: server.Address}}
	if server.TLS {
		options.Servers[0].Scheme = "tls"
	}
	client := mqtt.NewClient(options)
	connecting := client.Connect()
	if <-connecting.Done(); connecting.Error() != nil {
		return fmt.Errorf("%w; check that a broker runs there, and the login in the URL", connecting.Error())
	}
	r.subscriber = client
	topic := r.prefix + "/cameras/+/detections"
	subscribing := client.Subscribe(topic, 0, r.receive)
	if err := await(subscribing); err != nil {
		return err
	}
	if subscribing.(*mqtt.SubscribeToken).Result()[topic] == subscriptionRefused {
		return fmt.Errorf("the broker refuses a subscription; let this user read and write %s#", topicRoot)
	}
	return nil
}

func (r *relay) startPublisher(ctx context.Context, server broker.Broker, clientID string, labels []string) (err error) {
	if r.stateDir, err = os.MkdirTemp("", "gantry-bench-"); err != nil {
		return err
	}
	labels = slices.DeleteFunc(labels, func(label string) bool { return label == "" })
	part := func(name string) []feed.Part {
		return []feed.Part{{Name: name, Labels: labels, ModbusAddress: feed.NoAddress}}
	}
	var cameras []feed.Camera
	for _, c := range r.site.cameras {
		cameras = append(cameras, feed.Camera{
			Name: c.name, Labels: labels, ModbusAddress: feed.NoAddress,
			Zones: part(usualCounting.Zones[0].Name), Lines: part(usualCounting.Lines[0].Name),
		})
	}
	if r.feed, err = feed.Open(feed.Config{Dir: r.stateDir, Cameras: cameras, Readers: []string{publish.Reader}, Log: r.log}); err != nil {
		return err
	}
	config := publish.Config{Brokers: []broker.Broker{server}, Prefix: r.prefix, ClientID: clientID, Detections: true}
	r.topics = publish.Topics(config, cameras)
	if r.publisher, err = publish.Start(config, r.stateDir, r.feed, r.log); err != nil {
		return err
	}
	if !poll(ctx, brokerTimeout, func() bool { return r.publisher.Stats().Connected }) {
		return errors.Join(ctx.Err(), errors.New("the publisher did not connect; see the log"))
	}
	return nil
}

func (r *relay) receive(_ mqtt.Client, message mqtt.Message) {
	now := time.Now()
	var body struct {
		Camera string `json:"camera"`
		Frame  uint64 `json:"frame"`
	}
	if json.Unmarshal(message.Payload(), &body) == nil && r.site.byName[body.Camera] != nil {
		r.site.byName[body.Camera].deliver(body.Frame, now)
	}
}

// close leaves no retained topic on the broker. Stop the cameras first.
func (r *relay) close() {
	if r.publisher != nil {
		r.feed.Stop()
		r.publisher.Close()
		if err := r.clear(); err != nil {
			r.log.Warn("retained topics are left on the broker", "prefix", r.prefix, "err", err)
		}
	}
	if r.feed != nil {
		r.feed.Close() // its folder is removed, so a failure to save loses nothing
	}
	if r.subscriber != nil {
		r.subscriber.Disconnect(disconnectMs)
	}
	os.RemoveAll(r.stateDir)
}

func (r *relay) clear() error {
	for _, topic := range r.topics {
		if !topic.Retained {
			continue
		}
		if err := await(r.subscriber.Publish(topic.Name, 1, true, "")); err != nil {
			return err
		}
	}
	return nil
}

func await(token mqtt.Token) error {
	if !token.WaitTimeout(brokerTimeout) {
		return fmt.Errorf("the broker did not answer in %v", brokerTimeout)
	}
	return token.Error()
}
