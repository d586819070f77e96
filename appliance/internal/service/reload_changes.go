package service

import (
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/feed"
)

// changes words what a switch to the config and its prepared cameras will do. It decides nothing.
func (s *service) changes(next *config.Config, cameras []camera) []string {
	old := s.config
	changes := cameraChanges(old, next, byName(cameras))
	changed := func(is bool) string {
		if is {
			return "changed"
		}
		return ""
	}
	was, now := old.Server, next.Server
	for _, part := range []struct{ name, change string }{
		{"node", changed(old.Node != next.Node)},
		{"mqtt", s.plant.mqtt.change(next.MQTT)},
		{"sparkplug", s.plant.sparkplug.change(next.Sparkplug)},
		{"modbus", s.plant.modbus.change(next.Modbus)},
		{"shifts", changed(!same(old.Shifts, next.Shifts))},
		{"store", changed(old.StoreBytes != next.StoreBytes)},
		{"evidence", changed(!same(old.Evidence, next.Evidence))},
		{"server.http", changed(was.HTTP != now.HTTP)},
		{"server.grpc", changed(was.GRPC != now.GRPC)},
		{"server.metrics", changed(was.Metrics != now.Metrics)},
		{"server.open", changed(was.Access.Open != now.Access.Open)},
		{"server.hosts", changed(!same(was.Access.Hosts, now.Access.Hosts))},
		{"server.tokens", changed(!same(was.Access.Tokens, now.Access.Tokens))},
		{"server.tls", changed(was.Access.TLS != now.Access.TLS || s.certificates != certificatesOf(now))},
	} {
		if part.change != "" {
			changes = append(changes, part.name+" "+part.change)
		}
	}
	return changes
}

func cameraChanges(old, next *config.Config, prepared map[string]camera) (changes []string) {
	described := map[string]feed.Camera{}
	for _, c := range old.Cameras {
		described[c.Name] = c.Feed
		if _, stays := prepared[c.Name]; !stays {
			changes = append(changes, "camera "+c.Name+" removed")
		}
	}
	for _, c := range next.Cameras {
		switch was, known := described[c.Name]; {
		case !known:
			changes = append(changes, "camera "+c.Name+" added")
		case !prepared[c.Name].started():
			changes = append(changes, "camera "+c.Name+" restarted")
		case !same(was, c.Feed):
			changes = append(changes, "camera "+c.Name+" updated")
		}
	}
	if len(changes) == 0 && !same(old.FeedCameras(), next.FeedCameras()) {
		return []string{"cameras reordered"}
	}
	return changes
}
