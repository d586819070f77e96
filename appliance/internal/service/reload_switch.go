package service

import (
	"context"
	"errors"
	"slices"

	"gantry/appliance/internal/cameramodels"
	"gantry/appliance/internal/config"
)

// reload does all that can fail before it touches what runs. Should the switch fail even so, it switches back.
func (s *service) reload(ctx context.Context) ([]string, error) {
	next, draft, err := s.readConfig()
	if err != nil {
		return nil, err
	}
	s.serverTouched = false
	before := s.takeStock()
	var cameras []camera
	var changes []string
	if next, err = s.takeModels(ctx, next, draft); err == nil {
		cameras, err = s.prepareCameras(ctx, next)
	}
	if err == nil {
		changes = s.changes(next, cameras)
		err = s.switchTo(next, cameras)
	}
	if err != nil {
		discard(cameras)
		return nil, errors.Join(err, s.restore())
	}
	s.mu.Lock()
	s.config = next
	s.mu.Unlock()
	s.models.Keep(s.claims())
	_ = s.repository.Prune(s.work.ctx, cameramodels.Followed(next.Cameras)) // fails only at a stop
	return slices.Concat(changes, modelChanges(before, s.takeStock()), s.reloads.refusedModels), nil
}

// check is what can be known of a config at once.
func (s *service) check(next *config.Config) error {
	if err := checkFixed(s.config, next); err != nil {
		return err
	}
	if err := next.Server.Access.TLS.Check(); err != nil {
		return err
	}
	return checkPorts(s.config, next)
}

// switchTo changes whatever runs otherwise than the config says.
func (s *service) switchTo(next *config.Config, cameras []camera) error {
	if err := s.followServer(next.Server); err != nil {
		return err
	}
	// The last port is bound before any camera ends, so that its failure disturbs none.
	s.plant.modbus.closeUnless(next.Modbus)
	if err := s.plant.modbus.open(next.Modbus); err != nil {
		return err
	}
	staying := byName(cameras)
	s.stopCameras(func(c camera) bool { return staying[c.name].Camera != c.Camera })
	if err := s.plant.follow(next); err != nil {
		return err
	}
	s.startCameras(cameras)
	s.api.SetCameras(defaultModel(next), len(cameras) > 0)
	return nil
}

// restore puts back what a reload changed before it failed, which is mostly nothing.
func (s *service) restore() error {
	if s.work.ending() {
		return nil
	}
	running := byName(s.runningCameras())
	var cameras []camera
	var failures []error
	for _, c := range s.config.Cameras {
		old, ok := running[c.Name]
		if !ok {
			var err error
			if old, err = s.newCamera(s.work.ctx, c, identify(c)); err != nil {
				failures = append(failures, err)
				continue
			}
		}
		cameras = append(cameras, old)
	}
	// Each part is tried, so that a port that cannot be had again does not keep the cameras down.
	failures = append(failures, s.restoreServer(), s.plant.follow(s.config))
	s.startCameras(cameras)
	s.models.Keep(s.claims())
	if err := errors.Join(failures...); err != nil {
		return errors.Join(errors.New("part of the old config could not be put back; mend the cause and reload, or restart"), err)
	}
	return nil
}
