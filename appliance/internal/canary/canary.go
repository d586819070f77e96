// Package canary tries a held-back version of a model beside the one that serves: on a share of the API's requests, or
// in a camera's shadow. It promotes that version when told to, and rolls it back when told to or when it does badly.
//
// A version is out of service for as long as it has a hold file, and a trial lives only in this process. So a rollback
// needs no write to be safe, and the one write that matters is the promotion's removal of that file.
package canary

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gantry/pipeline/infer/repository"
)

// listPeriod is how often the repository is searched for held versions.
const listPeriod = 5 * time.Second

// Options are a Manager's settings.
type Options struct {
	Log *slog.Logger
	// Cameras, unless nil, names those that follow a model's serving version.
	Cameras func(model string) []string
	// Pinning, unless nil, names those that pin a version.
	Pinning func(model string, version int64) []string
	// Mirrors are the repositories that are only copies, in which a promotion would not last.
	Mirrors []string
}

// Manager has the canaries of one repository, at most one for each model. A nil Manager has none.
type Manager struct {
	repo    *repository.Repository
	options Options
	life    context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
	// trials is replaced, never edited, under mu. It includes those that have ended and still finish sequences.
	trials atomic.Pointer[[]*trial]

	listing sync.Mutex // keeps an older reading of the disk from replacing a newer one

	mu        sync.Mutex
	held      []heldVersion
	last      map[string]*trial // by model
	rollbacks map[rollbackKey]uint64
}

type heldVersion struct {
	repository.Held
	Outcome
}

type rollbackKey struct{ model, cause string }

// New starts no trial, whatever ran before: a canary that took the process down must not get a second chance unasked.
func New(repo *repository.Repository, options Options) *Manager {
	options.Log = cmp.Or(options.Log, slog.Default())
	m := &Manager{repo: repo, options: options, last: map[string]*trial{}, rollbacks: map[rollbackKey]uint64{}}
	m.life, m.stop = context.WithCancel(context.Background())
	m.trials.Store(new([]*trial))
	for _, h := range m.list() {
		options.Log.Info("version held back", "model", h.Name, "version", h.Version, "state", h.State, "reason", h.Reason)
	}
	m.tasks.Go(func() {
		for ticks := time.Tick(listPeriod); ; m.list() {
			select {
			case <-ticks:
			case <-m.life.Done():
				return
			}
		}
	})
	return m
}

// Close ends the trials, whose versions stay held. It comes before the repository's.
func (m *Manager) Close() {
	if m == nil {
		return
	}
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.tasks.Wait()
}

// list reads the hold files.
func (m *Manager) list() (held []heldVersion) {
	m.listing.Lock()
	defer m.listing.Unlock()
	for _, h := range m.repo.Held() {
		held = append(held, heldVersion{h, readRecord(h.File)})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = held
	return held
}

func (m *Manager) current() []*trial {
	if m == nil {
		return nil
	}
	return *m.trials.Load()
}

// running returns the model's trial that has not been settled, or nil.
func (m *Manager) running(model string) *trial {
	for _, t := range m.current() {
		if t.Name == model && !isClosed(t.settled) {
			return t
		}
	}
	return nil
}

func (m *Manager) forget(t *trial) {
	m.mu.Lock()
	defer m.mu.Unlock()
	left := slices.DeleteFunc(slices.Clone(m.current()), func(other *trial) bool { return other == t })
	m.trials.Store(&left)
}

func (m *Manager) noteOutcome(h repository.Held, o Outcome) {
	log := m.options.Log.With("model", h.Name, "version", h.Version)
	switch o.State {
	case Promoted:
		log.Info("canary promoted")
		return
	case RolledBack:
		level := slog.LevelError
		if o.Cause == causeCommand {
			level = slog.LevelInfo
		}
		log.Log(context.Background(), level, "canary rolled back", "cause", o.Cause, "reason", o.Reason)
		m.mu.Lock()
		m.rollbacks[rollbackKey{h.Name, o.Cause}]++
		m.mu.Unlock()
	default:
		log.Info("canary ended", "reason", o.Reason)
	}
	if err := writeRecord(h.File, o); err != nil {
		log.Warn("the canary's outcome is not recorded", "err", err)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
