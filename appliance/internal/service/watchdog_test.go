package service

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/testbroker"
)

// notifySocket is systemd's end of a unit with a watchdog of a second.
type notifySocket struct {
	net.PacketConn
	t *testing.T
}

func listenAsSystemd(t *testing.T) notifySocket {
	t.Helper()
	dir, err := os.MkdirTemp("", "notify") //nolint:usetesting // a test's own folder is too long for a socket's address
	if err != nil {
		t.Fatal(err)
	}
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "n"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		socket.Close()
		os.RemoveAll(dir)
	})
	t.Setenv("NOTIFY_SOCKET", socket.LocalAddr().String())
	t.Setenv("WATCHDOG_USEC", "1000000")
	return notifySocket{socket, t}
}

// hears reads until a message holds every one of the texts.
func (n notifySocket) hears(within time.Duration, texts ...string) bool {
	if err := n.SetReadDeadline(time.Now().Add(within)); err != nil {
		n.t.Fatal(err)
	}
	for buffer := make([]byte, 4096); ; {
		size, _, err := n.ReadFrom(buffer)
		if err != nil {
			return false
		}
		all := true
		for _, text := range texts {
			all = all && strings.Contains(string(buffer[:size]), text)
		}
		if all {
			return true
		}
	}
}

func (n notifySocket) await(texts ...string) {
	n.t.Helper()
	if !n.hears(time.Minute, texts...) {
		n.t.Fatalf("systemd was never told %q", texts)
	}
}

func TestTheWatchdogIsFedWhileCamerasAndTheBrokerAreDownButNotWhileInferenceHangs(t *testing.T) {
	systemd := listenAsSystemd(t)
	r := newRig(t, "dock", "yard")
	r.config.Cameras[1].Source.URL = "rtsp://" + testbroker.FreeAddress(t) + "/yard"
	r.config.MQTT.Brokers = []broker.Broker{{Address: testbroker.FreeAddress(t)}}
	ctx, stop := context.WithCancel(t.Context())
	ended := r.start(ctx)
	systemd.await("READY=1")
	systemd.await("STATUS=1 of 2 cameras good (yard offline); engine cpu", "broker not connected")
	for range 3 {
		systemd.await("WATCHDOG=1")
	}

	entered, release := make(chan struct{}), make(chan struct{})
	r.engines.beforeBatch.Store(new(func() error { //nolint:unparam // the hook's type
		r.engines.beforeBatch.Store(nil)
		close(entered)
		<-release
		return nil
	}))
	<-entered
	for systemd.hears(1500*time.Millisecond, "WATCHDOG=1") {
		if r.stuckModel(10*time.Second) != "" {
			t.Error("the watchdog is still fed after ten times its limit")
			break
		}
	}
	close(release)
	systemd.await("WATCHDOG=1")

	stop()
	systemd.await("STOPPING=1")
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
