package canary

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"gantry/pipeline/infer/repository"
)

// servingMeant returns the model that serves if a rollback means that one: because it is named, or because its
// promotion was the last act and no later version waits.
func (m *Manager) servingMeant(name string, version int64) *repository.Model {
	name = m.networkOf(name)
	serving, err := m.repo.Model(name, 0)
	if err != nil || version != 0 && version != serving.Version() {
		return nil
	}
	if version != 0 {
		return serving
	}
	for _, h := range m.list() {
		if h.Name == name && h.Version > serving.Version() && h.State != RolledBack {
			return nil
		}
	}
	m.mu.Lock()
	t := m.last[name]
	m.mu.Unlock()
	if t == nil || t.Version != serving.Version() || t.outcome().State != Promoted {
		return nil
	}
	return serving
}

// networkOf takes the name of the ensemble around a network for the network's own.
func (m *Manager) networkOf(name string) string {
	network := strings.TrimSuffix(name, ensembleSuffix)
	if _, err := m.repo.Model(network+"_decode", 0); err == nil {
		return network
	}
	return name
}

// demote holds back the version that serves, and returns to the one before it.
func (m *Manager) demote(ctx context.Context, serving *repository.Model) (Status, error) {
	h := repository.Held{Name: serving.Name(), Version: serving.Version(), File: filepath.Join(serving.Dir(), repository.HoldFile)}
	done := make(chan error, 1)
	m.mu.Lock()
	if m.life.Err() != nil {
		done <- errStopping
	} else {
		m.tasks.Go(func() { done <- m.goBack(h) })
	}
	m.mu.Unlock()
	select {
	case err := <-done:
		if err != nil {
			return Status{}, invalid("version %d of %s is not rolled back: %s", h.Version, h.Name, err.Error())
		}
		return m.statusOf(heldVersion{h, readRecord(h.File)}), nil
	case <-ctx.Done():
		return Status{}, ctx.Err()
	}
}

func (m *Manager) goBack(h repository.Held) error {
	if m.isMirrored(h) {
		return errors.New("it is in S3, where Gantry cannot record that; remove the version from the bucket")
	}
	if m.options.Pinning != nil {
		if cameras := m.options.Pinning(h.Name, h.Version); len(cameras) > 0 {
			return errors.New("these cameras pin it: " + strings.Join(cameras, ", ") + "; first give them another version, and reload")
		}
	}
	// A native load cannot be cancelled, and a stop must not wait for it. The repository's Close does.
	result := make(chan error, 1)
	go func() { result <- m.repo.Demote(m.life, h) }()
	select {
	case err := <-result:
		if errors.Is(err, os.ErrPermission) {
			return invalid("%w; let the user that Gantry runs as write to that folder", err)
		} else if err != nil {
			return err
		}
	case <-m.life.Done():
		return errStopping
	}
	m.noteRejection(h)
	return nil
}
