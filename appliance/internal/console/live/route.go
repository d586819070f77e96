package live

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console/reply"
)

// Routes adds the WebSocket.
func (h *Hub) Routes(handle func(pattern string, needs access.Role, h http.Handler)) {
	handle("GET /v1/console/live", access.View, http.HandlerFunc(h.serve))
}

func (h *Hub) serve(w http.ResponseWriter, r *http.Request) {
	if !ownOrigin(r) {
		h.metrics.refused.WithLabelValues("cross_origin").Inc()
		reply.Error(w, http.StatusForbidden, "a page of another site may not watch the cameras; a proxy must pass on the Host header")
		return
	}
	v := h.admit()
	if v == nil && h.open.Err() != nil {
		reply.Error(w, http.StatusServiceUnavailable, stopping.text)
		return
	}
	if v == nil {
		h.metrics.refused.WithLabelValues("full").Inc()
		reply.Error(w, http.StatusServiceUnavailable, fmt.Sprintf("%d pages show live pictures, which is the limit; close one", maxViewers))
		return
	}
	defer v.leave()
	taken := &hijacker{ResponseWriter: w}
	conn, err := websocket.Accept(taken, r, nil)
	if err != nil {
		return // it has answered
	}
	(&socket{viewer: v, conn: conn, raw: taken.raw}).run(r.Context())
}

// ownOrigin matters because a browser lets any site open a WebSocket, and adds the visitor's cookie.
// The library checks the same, but would not count it or answer in JSON.
func ownOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin == "" || err == nil && strings.EqualFold(parsed.Host, r.Host)
}

// hijacker keeps the connection under the WebSocket and its TLS. Each of those waits seconds for a dead peer as it closes.
type hijacker struct {
	http.ResponseWriter
	raw net.Conn
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	h.raw = conn
	if encrypted, ok := conn.(*tls.Conn); ok {
		h.raw = encrypted.NetConn()
	}
	return conn, buffered, err
}
