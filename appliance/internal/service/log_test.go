package service

import (
	"context"
	"log/slog"
	"strings"
	"testing"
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
	go func() { ended <- Run(ctx, r.config, nil, slog.New(slog.NewTextHandler(terminal, nil))) }()
	r.client.Await("box/cameras/dock/state", has("quality", "good"))
	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
	r.client.Await("box/cameras/dock/state", has("reason", "stopped"))
}
