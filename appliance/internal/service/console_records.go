package service

import (
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/console/records"
)

// openRecords serves the stored events, and the tags with their values.
func (s *service) openRecords() {
	records.New(records.Source{
		Feed: s.plant.feed, Evidence: s.plant.evidence, Publisher: s.plant.publisher.Load, Node: s.plant.node.Load,
		Config: func() *config.Config {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.config
		},
	}).Routes(s.servers.Handle)
}
