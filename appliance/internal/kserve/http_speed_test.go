package kserve_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"gantry/appliance/internal/kserve"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// watchedListener shows the server's reads and writes at the socket.
type watchedListener struct {
	net.Listener
	read, wrote func([]byte)
}

type watchedConnection struct {
	net.Conn
	listener watchedListener
}

func (l watchedListener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	return &watchedConnection{connection, l}, err
}

func (c watchedConnection) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.listener.read(data[:n])
	return n, err
}

func (c watchedConnection) Write(data []byte) (int, error) {
	c.listener.wrote(data)
	return c.Conn.Write(data)
}

// connect returns a function that posts ready-made bytes over one connection, so that the client allocates next to nothing.
func connect(t testing.TB, web *httptest.Server) func(request []byte) {
	connection, err := net.Dial("tcp", web.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { connection.Close() })
	reader := bufio.NewReader(connection)
	return func(request []byte) {
		if _, err := connection.Write(request); err != nil {
			t.Fatal(err)
		}
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response.Status, err)
		}
	}
}

func wireRequest(model, heading string, size int) []byte {
	return fmt.Appendf(nil, "POST /v2/models/%s/infer HTTP/1.1\r\nHost: gantry\r\n%s: %d\r\nContent-Length: %d\r\n\r\n%s%s",
		model, headerLength, len(heading), len(heading)+size, heading, strings.Repeat("a", size))
}

const pictureBytes = 3 * 640 * 640 * 4

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func TestALargeTensorGoesFromTheSocketToTheModel(t *testing.T) {
	var address atomic.Uintptr
	var direct atomic.Int64
	repo := openEchoes(t, repository.Options{}, func(batch []*infer.Request) { address.Store(addressOf(batch[0].Inputs["images"].Bytes())) })
	web := httptest.NewUnstartedServer(kserve.New(repo, kserve.Options{}).HTTP())
	web.Listener = watchedListener{web.Listener, func(data []byte) {
		if addressOf(data)-address.Load() < pictureBytes {
			direct.Add(int64(len(data)))
		}
	}, func([]byte) {}}
	web.Start()
	defer web.Close()
	post, heading := connect(t, web), binaryHeading("images", "[1,3,640,640]", pictureBytes)
	// A second request on the connection starts only when the first has let go of its buffers.
	settle := []byte("GET /v2/health/live HTTP/1.1\r\nHost: gantry\r\n\r\n")
	post(wireRequest("yolo", heading, pictureBytes))
	for padding := range 4 {
		request := wireRequest("yolo", heading+strings.Repeat(" ", padding), pictureBytes)
		post(settle)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		direct.Store(0)
		post(request)
		runtime.ReadMemStats(&after)
		// Only the first and last few kilobytes pass through the server's own buffer.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > pictureBytes/10 || address.Load()%64 != 0 || direct.Load() < pictureBytes-16<<10 {
			t.Errorf("with %d bytes of JSON: %d bytes allocated, and %d read straight into the model's input at %#x",
				len(heading)+padding, allocated, direct.Load(), address.Load())
		}
	}
}

func TestASmallResponseIsOneWrite(t *testing.T) {
	var writes atomic.Int64
	web := httptest.NewUnstartedServer(kserve.New(openEchoes(t, repository.Options{}, nil), kserve.Options{}).HTTP())
	web.Listener = watchedListener{web.Listener, func([]byte) {}, func([]byte) { writes.Add(1) }}
	web.Start()
	defer web.Close()
	if connect(t, web)(wireRequest("list", binaryHeading("x", "[16]", 64), 64)); writes.Load() != 1 {
		t.Errorf("the response took %d writes", writes.Load())
	}
}

func TestACancelledRequestLeavesItsInputToTheModel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	gone, seen := make(chan struct{}), make(chan string, 1)
	repo := openEchoes(t, repository.Options{}, func(batch []*infer.Request) {
		if x := batch[0].Inputs["x"]; len(x.Shape) == 1 {
			cancel()
			<-gone
			seen <- string(x.Bytes())
		}
	})
	handler := kserve.New(repo, kserve.Options{}).HTTP()
	post := func(ctx context.Context, model, heading, data string) {
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v2/models/"+model+"/infer", strings.NewReader(heading+data))
		request.Header.Set(headerLength, strconv.Itoa(len(heading)))
		handler.ServeHTTP(httptest.NewRecorder(), request)
	}
	post(ctx, "list", binaryHeading("x", "[1]", 4), "mine")
	post(t.Context(), "matrix", binaryHeading("x", "[1,1]", 4), "next")
	close(gone)
	if got := <-seen; got != "mine" {
		t.Errorf("the model saw %q", got)
	}
}

func BenchmarkHTTP(b *testing.B) {
	const elements = 100_000
	numbers := oneInput("FP32", fmt.Sprintf("[%d]", elements), "["+string(bytes.Repeat([]byte("0.12345678,"), elements-1))+"1]")
	for name, request := range map[string][]byte{
		"small":   wireRequest("list", binaryHeading("x", "[16]", 64), 64),
		"picture": wireRequest("yolo", binaryHeading("images", "[1,3,640,640]", pictureBytes), pictureBytes),
		"json":    wireRequest("list", numbers, 0),
	} {
		b.Run(name, func(b *testing.B) {
			web := httptest.NewServer(kserve.New(openEchoes(b, repository.Options{}, nil), kserve.Options{}).HTTP())
			defer web.Close()
			post := connect(b, web)
			b.ReportAllocs()
			for b.Loop() {
				post(request)
			}
		})
	}
}
