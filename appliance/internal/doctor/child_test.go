package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func TestAnAnswerCountsWhateverElseTheChildDoes(t *testing.T) {
	pidFile := filepath.Join(t.TempDir(), "pid")
	script := `echo $$ >"` + pidFile + `"; echo chatter; head -c 200000 /dev/zero >&2; echo '{"Loaded":["x"]}' >&3; exec sleep 1000`
	found, err := askChild(t.Context(), shell(script), question{}, time.Minute)
	if err != nil || len(found.Loaded) != 1 {
		t.Fatalf("%+v, %v", found, err)
	}
	text, _ := os.ReadFile(pidFile)
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err != nil || syscall.Kill(pid, 0) == nil {
		t.Errorf("child %s is still there (%v)", text, err)
	}
}

func TestAChildWithNoAnswer(t *testing.T) {
	for script, want := range map[string]string{
		`kill -BUS $$`: "crashed (signal: bus error",
		`echo 'Unable to load any of {a, b}' >&2; echo more >&2; exit 1`: "crashed (Unable to load any of {a, b})",
		`printf '{"Loaded":' >&3; kill -ABRT $$`:                         "crashed (signal: aborted",
	} {
		_, err := askChild(t.Context(), shell(script), question{}, time.Minute)
		mentions(t, fmt.Sprint(err), want)
	}
	if _, err := askChild(t.Context(), shell(`trap '' TERM; exec sleep 1000`), question{}, 50*time.Millisecond); !errors.Is(err, errHung) {
		t.Errorf("a hang gives %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := askChild(ctx, shell(`exec sleep 1000`), question{}, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupt gives %v", err)
	}
}
