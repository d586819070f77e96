package service

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"gantry/appliance/internal/testbroker"
)

type viewer struct {
	*websocket.Conn
	t        *testing.T
	ctx      context.Context
	received int
}

// view watches the dock and the yard. It returns nil with the status of a refusal.
func (s *site) view(header http.Header) (*viewer, int) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*testbroker.Patience)
	s.t.Cleanup(cancel)
	conn, response, err := websocket.Dial(ctx, "ws://"+s.http+"/v1/console/live", &websocket.DialOptions{HTTPHeader: header})
	if response == nil {
		s.t.Fatal(err)
	}
	if err != nil {
		response.Body.Close()
		return nil, response.StatusCode
	}
	s.t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	if err := wsjson.Write(ctx, conn, json.RawMessage(`{"watch": {"dock": "full", "yard": "tile"}}`)); err != nil {
		s.t.Fatal(err)
	}
	return &viewer{Conn: conn, t: s.t, ctx: ctx}, response.StatusCode
}

// until reads up to a picture of the camera, or the socket's end.
func (v *viewer) until(camera string) error {
	for {
		kind, message, err := v.Read(v.ctx)
		if err != nil {
			return err
		}
		if kind != websocket.MessageBinary {
			continue
		}
		var header struct{ Camera string }
		if err := json.Unmarshal(message[4:4+binary.BigEndian.Uint32(message)], &header); err != nil {
			return err
		}
		v.received++
		_ = wsjson.Write(v.ctx, v.Conn, map[string]int{"ack": v.received}) // the next read gives the reason
		if header.Camera == camera {
			return nil
		}
	}
}

func (v *viewer) sees(camera string) {
	v.t.Helper()
	if err := v.until(camera); err != nil {
		v.t.Fatalf("waiting for %s: %v", camera, err)
	}
}

func (v *viewer) endsWith(status websocket.StatusCode) {
	v.t.Helper()
	if err := v.until(""); websocket.CloseStatus(err) != status || v.ctx.Err() != nil {
		v.t.Errorf("the socket ended with %v, want %v", err, status)
	}
}

func TestLivePicturesFollowReloadsAndEndWithTheirTokenPortOrBox(t *testing.T) {
	const locked = "\nmqtt: none\nserver: {PORTS, tokens: [{name: shift, role: view, token_file: shift.token}]}"
	const first, second = "the-first-token-of-a-viewer", "the-second-token-of-a-viewer"
	bearer := func(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }
	s := newSite(t, dockAlone+"\nmqtt: none")
	s.up("dock")
	if _, status := s.view(http.Header{"Origin": {"http://127.0.0.1:1"}}); status != http.StatusForbidden {
		t.Errorf("another site's page got %d", status)
	}
	v, _ := s.view(http.Header{"Origin": {"http://" + s.http}})
	v.sees("dock")
	s.expectMetric(`gantry_preview_streams{size="full"} 1`, true)

	s.takes("cameras: [{name: yard}]\nmqtt: none", "camera dock removed", "camera yard added")
	v.sees("yard")
	s.expectMetric(`gantry_preview_streams{size="full"} 0`, true)
	s.takes(dockAlone+"\nmqtt: none", "camera yard removed", "camera dock added")
	v.sees("dock")

	s.write("shift.token", first)
	s.takes(dockAlone+locked, "server.tokens changed")
	v.endsWith(websocket.StatusPolicyViolation)
	if _, status := s.view(nil); status != http.StatusUnauthorized {
		t.Errorf("without a token: %d", status)
	}
	v, _ = s.view(bearer(first))
	v.sees("dock")
	s.write("shift.token", second)
	s.takes(dockAlone+locked, "server.tokens changed")
	v.endsWith(websocket.StatusPolicyViolation)

	v, _ = s.view(bearer(second))
	v.sees("dock")
	s.http = testbroker.FreeAddress(t)
	s.takes(dockAlone+locked, "server.http changed")
	v.endsWith(-1) // cut, as is every connection of that port

	v, _ = s.view(bearer(second))
	v.sees("dock")
	s.stop()
	v.endsWith(websocket.StatusGoingAway)
}
