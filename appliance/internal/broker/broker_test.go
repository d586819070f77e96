package broker

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"go.uber.org/goleak"

	"gantry/appliance/internal/testbroker"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestALargePayloadIsCutAndTheConnectionGoesOn(t *testing.T) {
	server := testbroker.Start(t, testbroker.Options{})
	conn, err := Connect(t.Context(), Broker{Address: server.Address}, Options{ClientID: "a"})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	received := make(chan Message, 1)
	if err := conn.Subscribe("#", 1, func(m Message) { received <- m }); err != nil {
		t.Fatal(err)
	}
	for _, topic := range []string{"t", strings.Repeat("t", 65535)} {
		for _, size := range []int{0, 127, MaxIncoming, MaxIncoming + 1, 4 << 20, 1} {
			payload := bytes.Repeat([]byte{0x30}, size)
			if err := conn.Send(Message{Topic: topic, Payload: payload, QoS: 1}); err != nil {
				t.Fatal(err)
			}
			got := (<-received).Payload
			if !bytes.HasPrefix(payload, got) || len(got) < min(size, MaxIncoming+1) || len(got) > maxPacket {
				t.Errorf("%d bytes arrived as %d", size, len(got))
			}
		}
	}
}

func TestACallThatPahoHoldsEndsWithTheConnection(t *testing.T) {
	conn, err := Connect(t.Context(), Broker{Address: testbroker.Start(t, testbroker.Options{}).Address}, Options{ClientID: "a"})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	pending := conn.handOver(func() mqtt.Token {
		conn.Abort(errStopTimeout)
		<-t.Context().Done()
		return nil
	})
	if err := conn.Wait(pending); !errors.Is(err, errStopTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestKeepMovesOnWithAGoodbyeAndFailsWithTheWill(t *testing.T) {
	first, second := testbroker.Start(t, testbroker.Options{}), testbroker.Start(t, testbroker.Options{})
	witnesses := []*testbroker.Subscriber{first.Subscribe(), second.Subscribe()}
	brokers := []Broker{{Address: testbroker.FreeAddress(t)}, {Address: first.Address}, {Address: second.Address}}
	var wills byte
	options := Options{ClientID: "a", Will: func() (Message, error) {
		wills++
		return Message{Topic: "will", Payload: []byte{wills}}, nil
	}}
	outcomes := []error{ErrNext, errNoAcknowledgement, nil}
	var served []Broker
	Keep(t.Context(), brokers, options, slog.New(slog.DiscardHandler), func(conn *Conn) error {
		served = append(served, conn.Broker())
		return outcomes[len(served)-1]
	})
	if will := witnesses[1].Await("will", nil); will.Payload[0] != 2 || wills != 3 || !slices.Equal(served, []Broker{brokers[1], brokers[2], brokers[1]}) {
		t.Errorf("served %v with %d wills, of which %d fired", served, wills, will.Payload[0])
	}
	if witnesses[0].Sync(); len(witnesses[0].All("will")) > 0 {
		t.Error("a will fired after a goodbye")
	}
}
