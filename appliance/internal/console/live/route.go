package live

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/console/reply"
)

// Routes adds the WebSocket. handle must put it behind an access.Guard, whose check of Origin replaces the library's:
// that one refuses the page's own requests behind some proxies.
func (h *Hub) Routes(handle func(pattern string, needs access.Role, h http.Handler)) {
	handle("GET /v1/console/live", access.View, http.HandlerFunc(h.serve))
}

func (h *Hub) serve(w http.ResponseWriter, r *http.Request) {
	v := h.admit()
	if v == nil && h.open.Err() != nil {
		reply.Error(w, http.StatusServiceUnavailable, stopping.text)
		return
	}
	if v == nil {
		h.metrics.refused.Inc()
		reply.Error(w, http.StatusServiceUnavailable, fmt.Sprintf("%d pages show live pictures, which is the limit; close one", maxViewers))
		return
	}
	defer v.leave()
	taken := &hijacker{ResponseWriter: w}
	conn, err := websocket.Accept(taken, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return // it has answered
	}
	(&socket{viewer: v, conn: conn, raw: taken.raw}).run(r.Context())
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
