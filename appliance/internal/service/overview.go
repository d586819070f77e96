package service

import "gantry/appliance/internal/overview"

// Overview describes the box as of now. It waits for neither the start nor a reload.
func (s *service) Overview() overview.Report {
	s.mu.Lock()
	settings, last := s.config, s.reloads
	s.mu.Unlock()
	source := overview.Source{Node: settings.Node, Started: s.started, Feed: s.plant.feed, Running: s.loops(), Meter: &s.meter}
	if settings.MQTT != nil {
		publisher := s.plant.publisher.Load()
		source.MQTT = &overview.Broker{Connected: publisher != nil && publisher.Stats().Connected}
	}
	if settings.Sparkplug != nil {
		node := s.plant.node.Load()
		source.Sparkplug = &overview.Broker{Connected: node != nil && node.Connected()}
	}
	if !last.last.IsZero() {
		source.LastReload = &overview.Reload{Time: last.last, RefusedModels: last.refusedModels}
		if last.err != nil {
			source.LastReload.Error = last.err.Error()
		}
	}
	report := overview.Build(source)
	report.Canaries = s.Canaries().Statuses()
	return report
}

func (s *service) loops() map[string]overview.Running {
	loops := map[string]overview.Running{}
	for _, c := range s.runningCameras() {
		loops[c.name] = c.Camera
	}
	return loops
}
