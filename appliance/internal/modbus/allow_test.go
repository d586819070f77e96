package modbus

import (
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"gantry/appliance/internal/testbroker"
)

func TestAllowList(t *testing.T) {
	var networks []netip.Prefix
	for _, text := range []string{"192.0.2.5/32", "198.51.100.9/24", "::ffff:203.0.113.0/120", "fe80::/64"} {
		networks = append(networks, netip.MustParsePrefix(text))
	}
	for client, want := range map[string]bool{
		"192.0.2.5:1": true, "[::ffff:192.0.2.5]:1": true, "192.0.2.6:1": false, "[::ffff:192.0.2.6]:1": false,
		"198.51.100.200:1": true, "203.0.113.7:1": true, "[::ffff:203.0.113.7]:1": true, "[fe80::1%eth0]:1": true,
		"[2001:db8::1]:1": false, "127.0.0.1:1": false,
	} {
		address := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(client))
		if got := newAllowList(networks).has(address); got != want || !newAllowList(nil).has(address) {
			t.Errorf("%s is allowed: %v, want %v", client, got, want)
		}
	}
}

func TestStrangersAreRefusedAndDisplaceNoPLC(t *testing.T) {
	f, _ := startOnFeed(t, *dock())
	var log testbroker.Log
	config := Config{Listen: "127.0.0.1:0", Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}}
	s, err := Start(config, f, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	plc := dialFrom(t, "127.0.0.2", s)
	for range maxClients + 1 {
		dialFrom(t, "127.0.0.3", s).awaitHangUp()
	}
	plc.send("0001 0000 0006 01 03 0065 0001")
	plc.expect("0001 0000 0005 01 03 02 0003")
	if refused := testutil.ToFloat64(s.metrics.drops.WithLabelValues(dropNotAllowed)); refused != maxClients+1 ||
		strings.Count(log.String(), "modbus.allow") != 1 || !strings.Contains(log.String(), "client=127.0.0.3:") {
		t.Errorf("%v were refused, and the log has: %s", refused, &log)
	}
}

func TestAFoldedWarningSaysHowOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		for range 5 {
			r.warn("refused")
		}
		time.Sleep(warnInterval)
		r.warn("refused")
		if log := r.log.String(); strings.Count(log, "\n") != 2 || !strings.HasSuffix(log, "times=5\n") {
			t.Error(log)
		}
	})
}

func dialFrom(t *testing.T, host string, s *Server) client {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(host)}}).Dial("tcp", s.listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return client{conn, t}
}
