package control

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/overview"
	"gantry/appliance/internal/testbroker"
)

// reloader is a Service whose reloads the test does.
type reloader func(ctx context.Context, by string) ([]string, error)

func (reloader) Overview() overview.Report { return overview.Report{Node: "line3"} }

func (reloader) Canaries() *canary.Manager { return nil }

func (r reloader) Reload(ctx context.Context, by string) ([]string, error) { return r(ctx, by) }

func serveWith(t *testing.T, service Service) (dir string, server *Server, f *feed.Feed, log *testbroker.Log) {
	dir, log = t.TempDir(), &testbroker.Log{}
	server, f = listen(t, dir)
	server.Close()
	server, err := Listen(dir, f, service, slog.New(slog.NewTextHandler(log, nil)))
	check(t, err)
	t.Cleanup(server.Close)
	return dir, server, f, log
}

func TestActsAreAnsweredAndLoggedWithTheUID(t *testing.T) {
	faults := strings.Repeat("gantry.yaml:3: unknown key\n", 5000)
	refuse := make(chan error, 2)
	refuse <- nil
	refuse <- errors.New(faults)
	dir, _, _, log := serveWith(t, reloader(func(_ context.Context, by string) ([]string, error) { return []string{by}, <-refuse }))
	by := fmt.Sprint("uid ", os.Getuid())
	if changes, err := Reload(t.Context(), dir); err != nil || !slices.Equal(changes, []string{by}) {
		t.Errorf("got %q, %v", changes, err)
	}
	if _, err := Reload(t.Context(), dir); err == nil || err.Error() != faults {
		t.Errorf("got %.80v", err)
	}
	check(t, Send(t.Context(), dir, reset))
	check(t, Snapshot(t.Context(), dir, io.Discard))
	expectError(t, Send(t.Context(), dir, feed.Command{Name: "reboot"}), "bad command")
	for _, act := range []string{"snapshot outcome=done", "reboot outcome=failed", "reset_totals camera=dock outcome=done"} {
		if want := fmt.Sprintf(`msg="administrative act" by=%q act=%s`, by, act); !strings.Contains(log.String(), want) {
			t.Errorf("no %s in\n%s", want, log)
		}
	}
}

func TestSlowReloadsHoldUpNeitherStatusNorAStop(t *testing.T) {
	const waiting = 6
	begun := make(chan struct{})
	dir, server, _, _ := serveWith(t, reloader(func(ctx context.Context, _ string) ([]string, error) {
		begun <- struct{}{}
		<-ctx.Done()
		return nil, errors.New("stopping")
	}))
	var reloads sync.WaitGroup
	for range waiting {
		reloads.Go(func() {
			_, err := Reload(t.Context(), dir)
			expectError(t, err, "stopping")
		})
		<-begun
	}
	if report, err := Status(t.Context(), dir); err != nil || report.Node != "line3" {
		t.Errorf("got %+v, %v", report, err)
	}
	server.Close()
	reloads.Wait()
	if _, err := Status(t.Context(), dir); !errors.Is(err, ErrNotRunning) {
		t.Errorf("got %v", err)
	}
}

func TestASnapshotIsAStore(t *testing.T) {
	dir, _, f, _ := serveWith(t, nil)
	check(t, f.SetNumber(strings.Repeat("n", 3*chunkSize), 1))
	check(t, f.SetNumber("last", 7))
	var copied bytes.Buffer
	check(t, Snapshot(t.Context(), dir, &copied))
	elsewhere := t.TempDir()
	check(t, os.WriteFile(filepath.Join(elsewhere, "store.db"), copied.Bytes(), 0o600))
	if _, other := listen(t, elsewhere); other.Epoch() != f.Epoch() || other.Number("last") != 7 {
		t.Errorf("the copy has the epoch %s and the number %d", other.Epoch(), other.Number("last"))
	}
}
