package kserve_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"gantry/appliance/internal/kserve"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

// withOnePlace runs a test against a server that takes one request at a time, over connections in memory
// and on a fake clock. start sends the header of a raw request.
func withOnePlace(t *testing.T, before func([]*infer.Request), test func(t *testing.T, start func(length int, headers string) net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1 << 16)
		web := &http.Server{Handler: kserve.New(openEchoes(t, repository.Options{}, before), kserve.Options{MaxRequests: 1}).HTTP()}
		go func() { _ = web.Serve(listener) }()
		defer time.Sleep(time.Minute) // lets the server finish with its connections
		defer web.Close()
		test(t, func(length int, headers string) net.Conn {
			connection, err := listener.Dial()
			succeed(t, err)
			t.Cleanup(func() { connection.Close() })
			fmt.Fprintf(connection, "POST /v2/models/list/infer HTTP/1.1\r\nHost: gantry\r\n%s%s: 0\r\nContent-Length: %d\r\n\r\n", headers, headerLength, length)
			return connection
		})
	})
}

// expectAfter sends the text, and checks the response and how long that took.
func expectAfter(t *testing.T, connection net.Conn, text string, wait time.Duration, status int, want string) {
	t.Helper()
	started := time.Now()
	fmt.Fprint(connection, text)
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	succeed(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if (reply{t, response.StatusCode, response.Header, string(body)}).expect(status, want); time.Since(started) != wait {
		t.Errorf("status %d came after %s, want %s", status, time.Since(started), wait)
	}
}

func TestHTTPDeadlineCoversTheBodyButNotTheModel(t *testing.T) {
	withOnePlace(t, func([]*infer.Request) { time.Sleep(time.Hour) }, func(t *testing.T, start func(int, string) net.Conn) {
		expectAfter(t, start(4, ""), "ab", 30*time.Second, 400, "too slowly")
		expectAfter(t, start(4, ""), "abcd", time.Hour, 200, "abcd")
		deflated := packed("deflate", "abcd")
		expectAfter(t, start(len(deflated), "Content-Encoding: deflate\r\n"), deflated, time.Hour, 200, "abcd")
	})
}

func TestAnOversizeBodyIsRefusedBeforeItComes(t *testing.T) {
	withOnePlace(t, nil, func(t *testing.T, start func(int, string) net.Conn) {
		expectAfter(t, start(1<<30, ""), "", 0, 400, "limited to")
		expectAfter(t, start(1<<30, "Expect: 100-continue\r\n"), "", 0, 400, "limited to")
		expectAfter(t, start(4, ""), "abcd", 0, 200, "abcd")
	})
}

func TestATricklingClientLosesItsPlace(t *testing.T) {
	withOnePlace(t, nil, func(t *testing.T, start func(int, string) net.Conn) {
		connection := start(8<<20, "")
		for range 4 {
			time.Sleep(25 * time.Second)
			fmt.Fprint(connection, strings.Repeat("a", 256<<10))
		}
		expectAfter(t, start(4, ""), "abcd", 0, 503, "busy")
		expectAfter(t, connection, "", 20*time.Second, 400, "too slowly")
		expectAfter(t, start(4, ""), "abcd", 0, 200, "abcd")
	})
}

func TestAClientThatDoesNotReadLosesItsPlace(t *testing.T) {
	withOnePlace(t, nil, func(t *testing.T, start func(int, string) net.Conn) {
		fmt.Fprint(start(1<<20, ""), strings.Repeat("a", 1<<20))
		time.Sleep(29 * time.Second)
		expectAfter(t, start(4, ""), "abcd", 0, 503, "busy")
		time.Sleep(2 * time.Second)
		expectAfter(t, start(4, ""), "abcd", 0, 200, "abcd")
	})
}
