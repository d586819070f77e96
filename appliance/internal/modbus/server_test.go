package modbus

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"pgregory.net/rapid"

	"gantry/appliance/internal/feed"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

func TestRepliesAndExceptions(t *testing.T) {
	c := newRig(t, busyDock).connect()
	for _, exchange := range []struct{ what, request, reply string }{
		{"holding", "01 03 007a 0002", "01 03 04 1234 5678"},
		{"input, unit 255", "ff 04 007a 0002", "ff 04 04 1234 5678"},
		{"low word alone, unit 0", "00 03 007b 0001", "00 03 02 5678"},
		{"the most registers, over a gap", "01 03 0086 007d", "01 03 fa" + strings.Repeat("ffff", 125)},
		{"too many", "01 03 0064 007e", "01 83 03"},
		{"none", "01 03 0064 0000", "01 83 03"},
		{"short", "01 03 0064", "01 83 03"},
		{"long", "01 04 0064 0001 00", "01 84 03"},
		{"no block", "01 03 0000 0064", "01 83 02"},
		{"past the end", "01 03 ffff 0002", "01 83 02"},
		{"coils", "01 01 0064 0001", "01 81 01"},
		{"write a coil", "01 05 0064 ff00", "01 85 01"},
		{"write a register", "01 06 007a 0000", "01 86 01"},
		{"write the most registers", "01 10 0064 007b f6" + strings.Repeat("0000", 123), "01 90 01"},
		{"read and write", "01 17 0064 0001 007a 0001 02 0000", "01 97 01"},
		{"a function alone", "01 11", "01 91 01"},
		{"unchanged by writes", "01 03 007a 0002", "01 03 04 1234 5678"},
	} {
		t.Log(exchange.what)
		c.send(fmt.Sprintf("beef 0000 %04x %s", len(unhex(exchange.request)), exchange.request))
		c.expect(fmt.Sprintf("beef 0000 %04x %s", len(unhex(exchange.reply)), exchange.reply))
	}
}

func TestAnyFrameGetsAWellFormedReply(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.OneOf(rapid.SliceOfN(rapid.Byte(), 4, 4), rapid.SliceOfN(rapid.Byte(), 0, 252)).Draw(t, "data")
		function := rapid.OneOf(rapid.ByteRange(3, 4), rapid.Byte()).Draw(t, "function")
		reply, _ := answer(append([]byte{1, 2, 0, 0, 0, byte(2 + len(data)), 9, function}, data...), busyDock)
		if len(reply) > maxFrameBytes || int(binary.BigEndian.Uint16(reply[4:])) != len(reply)-6 || reply[7]|0x80 != function|0x80 {
			t.Fatalf("% x", reply)
		}
	})
}

func TestRequestsMayBeSplitOrJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newRig(t, busyDock).connect()
		for _, piece := range []string{"00", "01 0000 00", "06 01 03 006b", "0001 0002 0000 0006 01 03 006c 0001"} {
			time.Sleep(time.Second)
			c.send(piece)
		}
		c.expect("0001 0000 0005 01 03 02 0001 0002 0000 0005 01 03 02 0004")
	})
}

func TestOneReadIsOneSnapshot(t *testing.T) {
	total := uint64(0xfffe)
	c := newRig(t, func() Snapshot {
		total++
		s := busyDock()
		s.Cameras[0].Lines["gate"] = feed.LineTotals{Totals: feed.Totals{In: total, Out: total}}
		return s
	}).connect()
	for _, want := range []string{"0000ffff", "00010000"} {
		c.send("0001 0000 0006 01 03 007a 0004")
		c.expect("0001 0000 000b 01 03 08" + want + want)
	}
}

func TestJunkCostsOnlyItsOwnConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, busyDock)
		plc := r.connect()
		junk := map[string]time.Duration{
			hex.EncodeToString([]byte("GET / HTTP/1.1\r\n\r\n")): 0,
			"01 03 0064 0001 c5d5":                               0, // RTU
			"0001 0000 0001 01":                                  0,
			"0001 0000 00ff 01":                                  0,
			"0001 00":                                            frameTimeout,
			"0001 0000 0006 01 03":                               frameTimeout,
		}
		for text, want := range junk {
			c := r.connect()
			c.send(text)
			if took := c.awaitHangUp(); took != want {
				t.Errorf("%s: dropped after %v, want %v", text, took, want)
			}
			plc.poll()
		}
		counted, logged := testutil.ToFloat64(r.metrics.drops.WithLabelValues(dropMalformed)), strings.Count(r.log.String(), "\n")
		if int(counted) != len(junk) || logged != 1 {
			t.Errorf("%v counted, and logged:\n%s", counted, &r.log)
		}
	})
}

func TestSilentAndDeafClientsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, busyDock)
		deaf, slow := r.connect(), r.connect()
		deaf.send("0007 0000 0006 01 03 006c 0001")
		slow.poll()
		time.Sleep(frameTimeout + time.Second)
		deaf.awaitHangUp()
		for range 2 {
			slow.poll()
			time.Sleep(idleTimeout - time.Second)
		}
		if took := slow.awaitHangUp(); took > 2*time.Second {
			t.Errorf("an idle client stayed %v too long", took)
		}
	})
}

func TestARebootingPLCIsNeverLockedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, busyDock)
		steady := r.connect()
		for range 3 * maxClients {
			r.connect().poll() // and never closed
			steady.poll()
			time.Sleep(10 * time.Millisecond)
		}
		if open := testutil.ToFloat64(r.metrics.clients); open != maxClients {
			t.Errorf("%v connections are open", open)
		}
	})
}

func TestSilentConnectionsDoNotDisplaceAPLC(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, busyDock)
		plc := r.connect()
		plc.poll()
		for range 3 * maxClients {
			time.Sleep(time.Millisecond)
			r.connect()
		}
		plc.poll()
	})
}

func TestAClientWithNoPauseIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := newRig(t, busyDock).connect(), time.Now()
		for range 101 {
			c.poll()
		}
		if took := time.Since(start); took != 100*requestSpacing {
			t.Errorf("took %v", took)
		}
	})
}

func TestAFailedAcceptIsNotTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, busyDock)
		r.arrivals <- nil
		r.connect().poll()
	})
}

func startOnFeed(t testing.TB, cameras ...feed.Camera) (*feed.Feed, *Server) {
	log := slog.New(slog.DiscardHandler)
	f, err := feed.Open(feed.Config{Dir: t.TempDir(), Cameras: cameras, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	s, err := Start(Config{Listen: "127.0.0.1:0"}, f, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		f.Stop()
		s.Close()
		f.Close()
	})
	return f, s
}

func TestServesARealFeedOverTCP(t *testing.T) {
	f, s := startOnFeed(t, *dock())
	address := s.listener.Addr().String()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	c := client{conn, t}
	c.send("0001 0000 0006 01 03 0065 0002")
	c.expect("0001 0000 0007 01 03 04 0003 0001") // bad, starting

	f.Record("dock", time.Now(), count.Event{Kind: count.LineCrossed, Line: "gate", Direction: "out", Label: "dog"}, feed.Evidence{})
	f.State(pipeline.State{Camera: "dock", Time: time.Now(), Quality: pipeline.Good, Counts: map[string]int{"person": 4}})
	f.Stop()
	c.send("0002 0000 0006 01 03 0079 0005")
	c.expect("0002 0000 000d 01 03 0a 0003 00000000 00000001")

	if _, err := Start(Config{Listen: address}, f, s.log); err == nil || !strings.Contains(err.Error(), "modbus.listen: "+address+" is already in use") {
		t.Errorf("a port in use gave %v", err)
	}
	if problems, err := testutil.CollectAndLint(s.Collector()); err != nil || len(problems) > 0 {
		t.Error(problems, err)
	}
	s.Close()
	c.awaitHangUp()
}

func BenchmarkRead(b *testing.B) {
	cameras := make([]feed.Camera, 64)
	for i := range cameras {
		c := dock()
		c.Name, c.ModbusAddress = fmt.Sprint("dock", i), 100*i
		c.Zones[0].ModbusAddress, c.Lines[0].ModbusAddress, c.Rules[0].ModbusAddress = 100*i+10, 100*i+20, 100*i+30
		cameras[i] = *c
	}
	_, s := startOnFeed(b, cameras...)
	request := unhex("0001 0000 0006 01 03 0064 007d")
	for b.Loop() {
		if _, refusal := answer(request, s.snapshot); refusal != noException {
			b.Fatal(refusal)
		}
	}
}
