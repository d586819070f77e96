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
	"strings"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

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

// relay is the real publisher, and a subscriber that tells each camera which of its results came through the broker.
type relay struct {
	site       *site
	prefix     string
	stateDir   string
	log        *slog.Logger
	subscriber mqtt.Client
	publisher  *publish.Publisher
}

// startRelay returns when both clients are connected.
func startRelay(ctx context.Context, broker publish.Broker, s *site, log *slog.Logger) (*relay, error) {
	id := strings.ToLower(rand.Text()[:8])
	r := &relay{site: s, prefix: topicRoot + id, log: log}
	err := r.subscribe(broker, "gantry-bench-s"+id)
	if err == nil {
		err = r.startPublisher(ctx, broker, "gantry-bench-p"+id)
	}
	if err != nil {
		r.close()
		return nil, fmt.Errorf("--mqtt %s: %w", broker.Address, err)
	}
	return r, nil
}

func (r *relay) subscribe(broker publish.Broker, clientID string) error {
	options := mqtt.NewClientOptions().SetClientID(clientID).SetUsername(broker.Username).SetPassword(broker.Password).
		SetProtocolVersion(mqtt311).SetAutoReconnect(false).SetConnectTimeout(brokerTimeout).SetWriteTimeout(brokerTimeout)
	options.Servers = []*url.URL{{Scheme: "tcp", Host: broker.Address}}
	if broker.TLS {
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

func (r *relay) startPublisher(ctx context.Context, broker publish.Broker, clientID string) (err error) {
	if r.stateDir, err = os.MkdirTemp("", "gantry-bench-"); err != nil {
		return err
	}
	var cameras []publish.Camera
	for _, c := range r.site.cameras {
		cameras = append(cameras, publish.Camera{Name: c.name})
	}
	config := publish.Config{Brokers: []publish.Broker{broker}, Prefix: r.prefix, ClientID: clientID, Detections: true}
	if r.publisher, err = publish.Start(config, r.stateDir, cameras, r.log); err != nil {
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
		r.publisher.Close()
		if err := r.clear(); err != nil {
			r.log.Warn("retained topics are left on the broker", "prefix", r.prefix, "err", err)
		}
	}
	if r.subscriber != nil {
		r.subscriber.Disconnect(disconnectMs)
	}
	os.RemoveAll(r.stateDir)
}

func (r *relay) clear() error {
	topics := []string{r.prefix + "/status"}
	for _, c := range r.site.cameras {
		topics = append(topics, r.prefix+"/cameras/"+c.name+"/state")
	}
	for _, topic := range topics {
		if err := await(r.subscriber.Publish(topic, 1, true, "")); err != nil {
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
