package service

import "gantry/appliance/internal/console/live"

// openLive must come before the first camera is made.
func (s *service) openLive() {
	s.live = live.New(s.log)
	s.live.Routes(s.servers.Handle)
	s.servers.Metrics.MustRegister(s.live)
}

// closeLive ends the viewers, whose connections the HTTP server no longer knows, and frees the pictures that wait for them.
func (s *service) closeLive() {
	if s.live != nil {
		s.live.Close()
	}
}
