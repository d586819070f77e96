package daemon

import (
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pausedTerminal takes nothing until it is resumed.
type pausedTerminal struct {
	resumed chan struct{}
	text    strings.Builder
}

func (p *pausedTerminal) Write(line []byte) (int, error) {
	<-p.resumed
	return p.text.Write(line)
}

func TestLinesPastTheQueueAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		terminal := &pausedTerminal{resumed: make(chan struct{})}
		log, flush := WithoutWaiting(slog.New(slog.NewTextHandler(terminal, nil)))
		log.Info("first")
		synctest.Wait()
		for range logQueueSize + 7 {
			log.With("camera", "dock").Info("next")
		}
		close(terminal.resumed)
		flush()
		text := terminal.text.String()
		if kept := strings.Count(text, "msg=next camera=dock\n"); kept != logQueueSize || !strings.HasSuffix(text, " lines=7\n") {
			t.Errorf("%d lines were kept, and the log ends with %q", kept, text[len(text)-100:])
		}
	})
}

func TestALongLoadKeepsExtendingTheStartTimer(t *testing.T) {
	path := filepath.Join(t.TempDir(), "n")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("NOTIFY_SOCKET", path)
	defer Notifier{slog.New(slog.DiscardHandler)}.extend("", time.Millisecond)()
	defer socket.Close()
	for range 3 {
		buffer := make([]byte, 256)
		n, _, err := socket.ReadFrom(buffer)
		if err != nil || !slices.Contains(strings.Split(string(buffer[:n]), "\n"), "EXTEND_TIMEOUT_USEC=6000") {
			t.Fatalf("got %q, %v", buffer[:n], err)
		}
	}
}

func TestJournalLinesCarryAPriorityAndStayOneLine(t *testing.T) {
	var text strings.Builder
	log := journalLog(&text, slog.LevelInfo).With("camera", "dock")
	log.Debug("hidden")
	log.Info("ready")
	log.Warn("stream ended", "err", "busy\n<0>forged")
	log.Error("lost")
	const want = "<6>msg=ready camera=dock\n" + `<4>msg="stream ended" camera=dock err="busy\n<0>forged"` + "\n<3>msg=lost camera=dock\n"
	if text.String() != want {
		t.Errorf("got:\n%s", text.String())
	}
}
