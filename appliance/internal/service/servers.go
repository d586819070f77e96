package service

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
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

func certificatesOf(server config.Server) digest {
	files := server.Access.TLS
	return digestOf(files.CertFile, files.KeyFile, files.ClientCAFile)
}

// followServer never leaves a port open that both configs lock: locks come before a move, and go after it.
func (s *service) followServer(next config.Server) error {
	s.serverTouched = true
	defer s.sessions.Sweep()
	certificates := certificatesOf(next)
	steps := []func() error{
		func() error { return s.guard.Update(next.Access) },
		func() error { return s.servers.Move(ports(next)) },
	}
	if len(next.Access.Tokens) == 0 {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	s.certificates = certificates
	return nil
}

// restoreServer does not read the certificates again unless it must: a refused reload takes nothing new.
func (s *service) restoreServer() error {
	if !s.serverTouched {
		return nil
	}
	return s.followServer(s.config.Server)
}

// listeners are a config's addresses, by key.
func listeners(c *config.Config) map[string]string {
	addresses := map[string]string{"server.http": c.Server.HTTP, "server.grpc": c.Server.GRPC, "server.metrics": c.Server.Metrics}
	if c.Modbus != nil {
		addresses["modbus.listen"] = c.Modbus.Listen
	}
	return addresses
}

// checkPorts binds each new port for a moment. One that this process holds can be tried only in the switch.
func checkPorts(old, next *config.Config) error {
	number := func(address string) string {
		_, port, _ := net.SplitHostPort(address) // empty for a server that is off
		return port
	}
	held := map[string]bool{"": true}
	for _, address := range listeners(old) {
		held[number(address)] = true
	}
	var failures []error
	wanted := listeners(next)
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		if held[number(wanted[key])] {
			continue
		}
		listener, err := net.Listen("tcp", wanted[key])
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w; set it to a free port of this machine that this user may have", key, err))
			continue
		}
		listener.Close()
	}
	return errors.Join(failures...)
}

// defaultModel is the first camera's first.
func defaultModel(c *config.Config) string {
	for _, camera := range c.Cameras {
		if len(camera.Models) > 0 {
			return camera.Models[0]
		}
	}
	return ""
}

func (s *service) serveModels() {
	s.api = kserve.New(s.repository, kserve.Options{
		Log: s.log, Metrics: s.servers.Metrics, Guard: s.guard, DefaultModel: defaultModel(s.config), BesideCameras: len(s.config.Cameras) > 0,
		Canaries: s.canaries,
	})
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
