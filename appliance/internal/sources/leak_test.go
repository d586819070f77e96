package sources

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"net/textproto"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"gantry/capture"
)

// fickle serves the nth connection: it hangs up, talks nonsense, falls silent or sends a picture, at any step.
func fickle(conn net.Conn, n int) {
	defer conn.Close()
	const sdp = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
	lines := textproto.NewReader(bufio.NewReader(conn))
	for step := 0; ; step++ {
		line, err := lines.ReadLine()
		if err != nil {
			return
		}
		header, _ := lines.ReadMIMEHeader()
		method, _, _ := strings.Cut(line, " ")
		switch {
		case step == n/3%5 && n%3 == 0:
			return
		case step == n/3%5 && n%3 == 1:
			fmt.Fprint(conn, "RTSP/1.0 500 Oops\r\n\r\n")
		case step == n/3%5:
		case method == "GET":
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Type: multipart/x\r\n\r\n\xff\xd8\xff\xc0\x00\x02\xff\xda\x00\x02scan\xff\xd9")
		case method == "DESCRIBE":
			fmt.Fprintf(conn, "RTSP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(sdp), sdp)
		case method == "PLAY":
			fmt.Fprint(conn, "RTSP/1.0 200 OK\r\n\r\n$\x00\x00\x10\x80\xe0\x00\x01\x00\x00\x00\x00\x00\x00\x00\x01\x65\x88\x84i")
		default:
			fmt.Fprintf(conn, "RTSP/1.0 200 OK\r\nSession: 1\r\nTransport: %s\r\n\r\n", header.Get("Transport"))
		}
	}
}

type holdings struct{ goroutines, descriptors, heap int }

func holding() holdings {
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&memory)
	open, _ := os.ReadDir("/proc/self/fd")
	return holdings{runtime.NumGoroutine(), len(open), int(memory.HeapAlloc)}
}

// GANTRY_RECONNECTS sets how many there are for each kind of camera.
func TestReconnectsLeakNothing(t *testing.T) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("GANTRY_RECONNECTS"), "45"))
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	server.Go(func() {
		for n := 0; ; n++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			server.Go(func() { fickle(conn, n) })
		}
	})
	defer server.Wait()
	defer listener.Close()
	address := "://" + listener.Addr().String() + "/live"
	for _, config := range []Config{{URL: "http" + address}, {URL: "rtsp" + address}, {URL: "rtsp" + address, Transport: "udp"}} {
		source, err := Open(config, nil)
		if err != nil {
			t.Fatal(err)
		}
		before := holding()
		for range count {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			capture.Supervise(ctx, source, capture.Options{PictureTimeout: 2 * time.Millisecond, Deliver: func(capture.Packet) { cancel() }})
			cancel()
		}
		grown := func(now holdings) bool {
			return now.goroutines > before.goroutines || now.descriptors > before.descriptors || now.heap > before.heap+(512<<10)
		}
		after := holding()
		for limit := time.Now().Add(20 * time.Second); grown(after) && time.Now().Before(limit); after = holding() {
			time.Sleep(20 * time.Millisecond)
		}
		if t.Logf("%s %s: from %+v to %+v", config.URL, config.Transport, before, after); grown(after) {
			t.Fail()
		}
	}
}
