package publish

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"syscall"
	"testing"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/testbroker"
)

func TestBrokerRestartGetsEverythingRetainedAndNoOldDetections(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	p, log := run(t, setup{config: configFor(broker)})
	p.online()
	broker.Subscribe().Await(status, has("online", true))

	broker.Kill()
	log.Await(t, "cannot connect")
	p.feed.State(good(1))
	p.feed.State(good(4))
	p.Detections(result(1, 1))
	testbroker.Eventually(t, "the feed", func() bool { return p.feed.Cameras()[0].State.Counts["person"] == 4 })
	broker.Restart()

	client := broker.Subscribe()
	client.Await(status, has("online", true))
	if got := client.Await(dockState, nil); !strings.Contains(string(got.Payload), `"person":4`) {
		t.Errorf("after the restart: %s, want the latest state", got.Payload)
	}
	p.Detections(result(2, 1))
	if got := client.Await(dockBoxes, nil); got.Fields["frame"] != 2.0 {
		t.Errorf("a result from the outage was stored: %s", got.Payload)
	}
	if stats := p.Stats(); stats.DetectionsOffline != 1 || stats.Connections != 2 || !stats.Connected {
		t.Errorf("stats: %+v", stats)
	}
}

func TestTheNextBrokerTakesOver(t *testing.T) {
	t.Parallel()
	first, second := testbroker.Start(t, testbroker.Options{}), testbroker.Start(t, testbroker.Options{})
	p, _ := run(t, setup{config: configFor(first, second)})
	p.online()
	first.Subscribe().Await(status, has("online", true))
	standby := second.Subscribe()
	if len(standby.All(status)) > 0 {
		t.Error("the second broker was used while the first one ran")
	}
	first.Kill()
	standby.Await(status, has("online", true))
}

func TestAStalledBrokerBlocksNeitherCamerasNorTheStop(t *testing.T) {
	t.Parallel()
	broker := testbroker.Start(t, testbroker.Options{})
	client := broker.Subscribe()
	p, log := run(t, setup{config: configFor(broker)})
	p.online()
	client.Await(status, has("online", true))

	broker.Signal(syscall.SIGSTOP)
	const results = 3 * resultQueueSize
	large := result(1, 300)
	for range results {
		p.Detections(large)
	}
	for people := range 3 * unsentLimit {
		p.feed.State(good(people))
	}
	p.shutDown()
	stats := p.Stats()
	if stats.DetectionsBehind == 0 || stats.DetectionsSent+stats.DetectionsBehind+stats.DetectionsOffline != results {
		t.Errorf("each of %d results should be counted once, and some as dropped: %+v", results, stats)
	}
	if stats.StatesBehind == 0 {
		t.Errorf("states were queued without bound: %+v", stats)
	}
	log.Await(t, "without a clean stop")

	broker.Signal(syscall.SIGCONT)
	client.Await(status, has("online", false)) // the will
}

func TestLoginAndTLS(t *testing.T) {
	t.Parallel()
	const password = "p@ss#word 007"
	certificates := testbroker.NewCertificates(t)
	authority, err := os.ReadFile(certificates.CA)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	identity, err := tls.LoadX509KeyPair(certificates.Cert, certificates.Key)
	if err != nil {
		t.Fatal(err)
	}
	trusting := &tls.Config{RootCAs: roots}
	login := testbroker.Options{Username: "box", Password: password}
	secured := testbroker.Options{Certificates: certificates}
	mutual := testbroker.Options{Certificates: certificates, ClientCertificate: true}

	for name, test := range map[string]struct {
		server testbroker.Options
		client broker.Broker
		tls    *tls.Config
		advice string // empty if it should connect
	}{
		"login":                 {server: login, client: broker.Broker{Username: "box", Password: password}},
		"wrong password":        {server: login, client: broker.Broker{Username: "box", Password: password + "x"}, advice: "mqtt.username"},
		"no login":              {server: login, advice: "mqtt.username"},
		"TLS":                   {server: secured, client: broker.Broker{TLS: true}, tls: trusting},
		"unknown authority":     {server: secured, client: broker.Broker{TLS: true}, advice: "mqtt.tls.ca"},
		"plain to a TLS port":   {server: secured, advice: "mqtts://"},
		"TLS to a plain port":   {client: broker.Broker{TLS: true}, advice: "tcp://"},
		"no client certificate": {server: mutual, client: broker.Broker{TLS: true}, tls: trusting, advice: "mqtt.tls.cert"},
		"client certificate": {server: mutual, client: broker.Broker{TLS: true},
			tls: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}}},
	} {
		t.Run(name, func(t *testing.T) {
			server := testbroker.Start(t, test.server)
			config := configFor()
			test.client.Address = server.Address
			config.Brokers, config.TLS = []broker.Broker{test.client}, test.tls
			p, log := run(t, setup{config: config})
			if test.advice == "" {
				server.Subscribe().Await(dockState, nil)
			} else if log.Await(t, test.advice); p.Stats().Connections > 0 {
				t.Error("it connected")
			}
			if strings.Contains(log.String(), password) {
				t.Error("the log holds the password")
			}
		})
	}
}
