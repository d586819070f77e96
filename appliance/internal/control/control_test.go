package control

import (
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"gantry/appliance/internal/feed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	silent = slog.New(slog.DiscardHandler)
	reset  = feed.Command{Name: feed.ResetTotals, Camera: "dock", Line: "gate"}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func listen(t *testing.T, dir string) (*Server, *feed.Feed) {
	t.Helper()
	f, err := feed.Open(feed.Config{
		Dir: dir, Log: silent, Readers: []string{"test"}, Cameras: []feed.Camera{{Name: "dock", Lines: []feed.Part{{Name: "gate"}}}},
	})
	check(t, err)
	server, err := Listen(dir, f, nil, silent)
	check(t, err)
	t.Cleanup(func() {
		server.Close()
		f.Stop()
		check(t, f.Close())
	})
	return server, f
}

func dial(t *testing.T, dir string) net.Conn {
	t.Helper()
	conn, err := atSocket(dir, func(address string) (net.Conn, error) { return net.Dial("unix", address) })
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestCommandsAtAnyLengthOfPath(t *testing.T) {
	root := t.TempDir()
	fits := max(1, longestPath-len(root)-len("//"+socketFile))
	for _, length := range []int{1, fits, fits + 1, 250} {
		dir := filepath.Join(root, strings.Repeat("d", length))
		t.Run("", func(t *testing.T) {
			server, f := listen(t, dir)
			check(t, Send(t.Context(), dir, reset))
			events, err := f.Reader("test").Next(t.Context(), 9)
			if err != nil || events[len(events)-1].Kind != feed.TotalsReset || events[len(events)-1].By != "local" {
				t.Errorf("got %+v, %v", events, err)
			}
			if info, err := os.Stat(server.path); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("the socket: %v, %v", info, err)
			}
			server.Close()
			if _, err := os.Stat(server.path); err == nil {
				t.Error("the socket is left")
			}
			expectError(t, Send(t.Context(), dir, reset), "no gantry takes commands")
		})
	}
}

func TestASocketLeftByACrash(t *testing.T) {
	dir := t.TempDir()
	left, err := atSocket(dir, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
	check(t, err)
	left.SetUnlinkOnClose(false)
	left.Close()
	expectError(t, Send(t.Context(), dir, reset), "no gantry takes commands")
	listen(t, dir)
	check(t, Send(t.Context(), dir, reset))
}

func TestBadRequestsAreRefusedAndCounted(t *testing.T) {
	dir := t.TempDir()
	server, f := listen(t, dir)
	dial(t, dir) // a client that says nothing holds up neither the others nor the stop
	expectError(t, Send(t.Context(), dir, feed.Command{Name: feed.ResetTotals, Camera: "yard"}), "yard")
	for text, want := range map[string]string{
		"reset\n":       "not a JSON object",
		`{"version":2}`: "another version",
		`{"camera":"` + strings.Repeat("x", maxMessage): "at most",
	} {
		conn := dial(t, dir)
		_, err := conn.Write([]byte(text))
		check(t, err)
		var answer reply
		if err := json.NewDecoder(conn).Decode(&answer); err != nil || answer.Done || !strings.Contains(answer.Error, want) {
			t.Errorf("%.20s: got %+v, %v", text, answer, err)
		}
	}
	if bad := f.Box().BadCommands; bad != 4 {
		t.Errorf("%d bad commands were counted", bad)
	}
	server.Close()
}
