package service

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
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

func TestALogThatNobodyReadsStopsNoCamera(t *testing.T) {
	r, terminal := newRig(t, "dock"), &pausedTerminal{resumed: make(chan struct{})}
	defer close(terminal.resumed)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, r.config, slog.New(slog.NewTextHandler(terminal, nil))) }()
	r.client.Await("box/cameras/dock/state", has("quality", "good"))
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
	r.client.Await("box/cameras/dock/state", has("reason", "stopped"))
}

func TestLinesPastTheQueueAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		terminal := &pausedTerminal{resumed: make(chan struct{})}
		log, flush := withoutWaiting(slog.New(slog.NewTextHandler(terminal, nil)))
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
