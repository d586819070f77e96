package service

import (
	"context"
	"errors"
	"strings"
	"time"

	"gantry/appliance/internal/console/editor"
	"gantry/appliance/internal/daemon"
)

var errStopping = editor.ErrStopping

// reloads is the record of the attempts so far.
type reloads struct {
	taken, refused uint64
	// last is zero before the first, and err is its outcome.
	last time.Time
	err  error
	// inForce is when the running config was read.
	inForce time.Time
	// refusedModels has a sentence for each camera's model whose newest version the last rescan did not take.
	refusedModels []string
}

// reloadRequest hands a reload to the one goroutine that may change the service.
type reloadRequest func()

// Reload reads the config file and the model repository again, and returns what changed. After an error the old
// config runs. Reloads take turns, and wait for the start to end. If ctx ends, one that has not begun to switch is given up.
func (s *service) Reload(ctx context.Context, by string) (changes []string, err error) {
	done := make(chan struct{})
	select {
	case s.requests <- func() {
		defer close(done)
		changes, err = s.reloadAndTell(ctx, by)
	}:
		<-done
		return changes, err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.stopping:
		return nil, errStopping
	}
}

// serveReloads returns when ctx ends. Signals that come during a reload or the start make one more, as s.hangups holds one.
func (s *service) serveReloads(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-s.hangups:
			_, _ = s.reloadAndTell(ctx, "SIGHUP") // the log, the metrics and the overview have the outcome
		case reload := <-s.requests:
			reload()
		}
	}
}

func (s *service) reloadAndTell(caller context.Context, by string) ([]string, error) {
	ctx, cancel := s.work.child()
	defer cancel()
	defer context.AfterFunc(caller, cancel)()
	defer daemon.Notifier{Log: s.log}.Reloading()()
	s.log.Info("reloading", "by", by, "file", s.config.Path)
	changes, err := s.reload(ctx)
	switch {
	case err != nil && s.work.ending():
		s.log.Info("reload given up, as the service is stopping", "by", by)
		return nil, errStopping
	case errors.Is(err, context.Canceled):
		err = errors.New("whoever asked stopped waiting before the new config was ready; reload again")
	}
	s.noteReload(err)
	if err != nil {
		s.log.Info("administrative act", "by", by, "act", "reload", "outcome", "refused")
		s.log.Error("reload refused; the old config keeps running", "by", by, "err", err)
		return nil, err
	}
	s.log.Info("administrative act", "by", by, "act", "reload", "outcome", "taken")
	s.log.Info("reloaded", "by", by, "changes", summary(changes))
	return changes, nil
}

func summary(changes []string) string {
	if len(changes) == 0 {
		return "none"
	}
	return strings.Join(changes, "; ")
}

func (s *service) noteReload(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &s.reloads
	r.last, r.err = time.Now(), err
	if err == nil {
		r.taken, r.inForce = r.taken+1, r.last
	} else {
		r.refused++
	}
}

func (s *service) writeReloads(to samples) {
	s.mu.Lock()
	r := s.reloads
	s.mu.Unlock()
	seconds := func(at time.Time) float64 { return float64(at.UnixMilli()) / 1000 }
	to.flag("config_last_reload_successful", "0 if the last reload was refused.", r.err == nil)
	to.gauge("config_last_reload_success_timestamp_seconds", "When the running config was taken, at the start or by a reload.", seconds(r.inForce))
	to.gauge("config_model_versions_refused", "Cameras' models that keep an old version, as a reload refused the newest.", float64(len(r.refusedModels)))
	if !r.last.IsZero() {
		to.gauge("config_last_reload_timestamp_seconds", "When the last reload ended, taken or not.", seconds(r.last))
	}
	to.with("outcome", "taken").counter("config_reloads_total", "Reloads by outcome.", r.taken)
	to.with("outcome", "refused").counter("config_reloads_total", "Reloads by outcome.", r.refused)
}
