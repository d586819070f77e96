package live

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/testbroker"
)

type server struct {
	rig
	*httptest.Server
}

func newServer(t *testing.T) server {
	t.Parallel()
	r, mux := newRig(t, 0), http.NewServeMux()
	r.Routes(func(pattern string, _ access.Role, h http.Handler) { mux.Handle(pattern, h) })
	s := server{r, httptest.NewTLSServer(mux)}
	t.Cleanup(s.Close)
	return s
}

type client struct {
	*websocket.Conn
	t        *testing.T
	ctx      context.Context
	received int
}

// dial returns a nil client with the status of a refusal.
func (s server) dial() (*client, int) {
	ctx, cancel := context.WithTimeout(context.Background(), testbroker.Patience)
	s.t.Cleanup(cancel)
	conn, response, err := websocket.Dial(ctx, s.URL+"/v1/console/live", &websocket.DialOptions{HTTPClient: s.Client()})
	if response == nil {
		s.t.Fatal(err)
	}
	if err != nil {
		response.Body.Close()
		return nil, response.StatusCode
	}
	s.t.Cleanup(func() { _ = conn.CloseNow() })
	return &client{Conn: conn, t: s.t, ctx: ctx}, response.StatusCode
}

// watching returns once the hub has the list.
func (s server) watching(names ...string) *client {
	c, _ := s.dial()
	watchers := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.channels[names[0]].streams[full].viewers)
	}
	before, list := watchers(), map[string]string{}
	for _, name := range names {
		list[name] = "full"
	}
	check(s.t, wsjson.Write(c.ctx, c.Conn, request{Watch: list}))
	testbroker.Eventually(s.t, "the list", func() bool { return watchers() > before })
	return c
}

func (s server) awaitViewers(want int) {
	s.t.Helper()
	testbroker.Eventually(s.t, fmt.Sprint(want, " viewers"), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.viewers == want
	})
}

func (c *client) picture() seen {
	c.t.Helper()
	for {
		kind, message, err := c.Read(c.ctx)
		if check(c.t, err); kind == websocket.MessageBinary {
			c.received++
			check(c.t, wsjson.Write(c.ctx, c.Conn, map[string]int{"ack": c.received}))
			return parse(c.t, message)
		}
	}
}

// expectEnd returns how many more pictures came first.
func (c *client) expectEnd(status websocket.StatusCode, text string) (pictures int) {
	c.t.Helper()
	for {
		kind, _, err := c.Read(c.ctx)
		if err != nil {
			if websocket.CloseStatus(err) != status || !strings.Contains(err.Error(), text) {
				c.t.Errorf("it ended with %v, want %v and %q", err, status, text)
			}
			return pictures
		}
		if kind == websocket.MessageBinary {
			pictures++
		}
	}
}

func TestThirtyTwoCamerasShareASocketBesideAStalledViewer(t *testing.T) {
	s := newServer(t)
	var cameras []*camera
	var names []string
	for i := range 32 {
		names = append(names, fmt.Sprintf(`<b>"%d"</b>`, i))
		cameras = append(cameras, s.start(names[i]))
	}
	quick, stuck := s.watching(names...), s.watching(names...)
	for round := uint64(1); round <= 3; round++ {
		for _, c := range cameras {
			testbroker.Eventually(t, "a picture to be due", func() bool { return time.Duration(c.due.Load()) <= s.now() })
			c.analyse()
		}
		got := map[string]bool{}
		for range cameras {
			next := quick.picture()
			if got[next.Camera] || next.Frame != round {
				t.Fatalf("round %d brought frame %d of %s, after %v", round, next.Frame, next.Camera, got)
			}
			got[next.Camera] = true
		}
	}
	testbroker.Eventually(t, "every buffer", func() bool { return s.pool.Outstanding() == 0 })
	s.expectCount(s.metrics.encoded, "full", 3*32)
	s.Hub.Close() // neither answers the close
	s.expectCount(s.metrics.ended, "stopping", 2)
	if s.viewers != 0 {
		t.Errorf("%d viewers outlived the hub", s.viewers)
	}
	if pictures := stuck.expectEnd(websocket.StatusGoingAway, "stopping"); pictures != window {
		t.Errorf("the stalled viewer was sent %d pictures", pictures)
	}
	if _, status := s.dial(); status != http.StatusServiceUnavailable {
		t.Errorf("a closed hub answers %d", status)
	}
	problems, err := testutil.CollectAndLint(s.Hub)
	if err != nil || len(problems) > 0 {
		t.Errorf("metrics: %v, %v", problems, err)
	}
}

func TestAStalledViewerIsDroppedAndAnIdleOneIsNot(t *testing.T) {
	s := newServer(t)
	s.stallLimit = 600 * time.Millisecond
	dock, yard := s.start("dock"), s.start("yard")
	idle, stuck := s.watching("yard"), s.watching("dock")
	dock.analyse()
	stuck.expectEnd(websocket.StatusTryAgainLater, "not acknowledged")
	s.awaitViewers(1)
	s.expectCount(s.metrics.ended, "stalled", 1)
	if kind, _, err := idle.Read(idle.ctx); err != nil || kind != websocket.MessageText {
		t.Errorf("want a beat, got %v and %v", kind, err)
	}
	yard.analyse()
	idle.picture()
}

func TestABadMessageEndsItsSocketWithTheReason(t *testing.T) {
	s := newServer(t)
	var many []string
	for i := range maxCameras + 1 {
		many = append(many, fmt.Sprintf(`"%d": "tile"`, i))
	}
	cases := map[string]string{
		`watch`: "must be {", `{"wacth": {}}`: "must be {", `{"ack": -1}`: "must be {", `{} {}`: "must be {",
		`{"ack": 1}`: "more pictures", `{"watch": {"dock": "huge"}}`: `a size must be`, `{"watch": {` + strings.Join(many, ",") + `}}`: "limit is 1024",
		strings.Repeat(" ", maxRequestBytes) + "{}": "read limited",
	}
	for message, want := range cases {
		c, _ := s.dial()
		check(t, c.Write(c.ctx, websocket.MessageText, []byte(message)))
		if len(message) > maxRequestBytes {
			c.expectEnd(websocket.StatusMessageTooBig, want)
		} else {
			c.expectEnd(websocket.StatusUnsupportedData, want)
		}
	}
	s.awaitViewers(0)
	s.expectCount(s.metrics.ended, "bad_message", len(cases))
}

func TestViewersAreLimited(t *testing.T) {
	s := newServer(t)
	for range maxViewers - 1 {
		t.Cleanup(s.admit().leave)
	}
	last, _ := s.dial()
	if _, status := s.dial(); status != http.StatusServiceUnavailable {
		t.Errorf("one too many got %d", status)
	}
	if refused := testutil.ToFloat64(s.metrics.refused); refused != 1 {
		t.Errorf("%v refusals were counted", refused)
	}
	check(t, last.Close(websocket.StatusNormalClosure, ""))
	s.awaitViewers(maxViewers - 1)
	if _, status := s.dial(); status != http.StatusSwitchingProtocols {
		t.Errorf("with room again: %d", status)
	}
}

func TestAViewerWhoseNetworkIsFullIsDropped(t *testing.T) {
	s := newServer(t)
	s.stallLimit = 300 * time.Millisecond
	dock := s.start("dock")
	s.watching("dock")
	// No socket's buffers take this much.
	(&encoder{Hub: s.Hub}).publish(dock.Tap, full, &frame{time: time.Now(), header: []byte(`{"frame":1}`), jpeg: make([]byte, 64<<20)})
	s.awaitViewers(0)
	s.expectCount(s.metrics.ended, "stalled", 1)
	if sent := testutil.ToFloat64(s.metrics.sent); sent != 0 {
		t.Errorf("%v pictures count as sent", sent)
	}
}
