package service

import (
	"cmp"
	"time"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/daemon"
	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/servermetrics"
)

// drainTimeout is how long a stop waits for the requests in flight.
const drainTimeout = 3 * time.Second

func ports(addresses config.Server) daemon.Ports {
	port := func(key, address string) daemon.Port {
		return daemon.Port{Address: address, AddressSetting: "server." + key, PortSetting: "server." + key}
	}
	return daemon.Ports{HTTP: port("http", addresses.HTTP), GRPC: port("grpc", addresses.GRPC), Metrics: port("metrics", addresses.Metrics)}
}

func (s *service) serveModels() {
	options := kserve.Options{Log: s.log, Metrics: s.servers.Metrics, BesideCameras: len(s.cameras) > 0}
	for _, camera := range s.config.Cameras {
		if len(camera.Models) > 0 {
			options.DefaultModel = cmp.Or(options.DefaultModel, camera.Models[0])
		}
	}
	s.api = kserve.New(s.repository, options)
	s.servers.Metrics.MustRegister(servermetrics.New(s.repository, servermetrics.Options{}))
	s.servers.ServeModels(s.api.HTTP(), s.api.GRPC())
}

// stopServers drains first, or a client's idle stream would hold the stop for all of drainTimeout.
func (s *service) stopServers() {
	if s.api != nil {
		s.api.Drain()
		defer s.api.Close()
	}
	if s.servers != nil {
		s.servers.Stop(drainTimeout)
	}
}
