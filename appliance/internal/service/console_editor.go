package service

import (
	"context"

	"gantry/appliance/internal/config"
)

// Config is the one in force.
func (s *service) Config() *config.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config
}

// BetweenReloads runs work in the turn of a reload, so that no other reads the file while work writes it.
// Once work has begun, only the service's stop ends its reloads.
func (s *service) BetweenReloads(ctx context.Context, by string, work func(reload func() ([]string, error))) error {
	done := make(chan struct{})
	select {
	case s.requests <- func() {
		defer close(done)
		work(func() ([]string, error) { return s.reloadAndTell(context.Background(), by) })
	}:
		<-done
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.stopping:
		return errStopping
	}
}
