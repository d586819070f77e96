package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
	"gantry/pipeline/internal/steps"
	"gantry/pipeline/vision"
)

// ensembleSuffix is how `gantry model add` names the ensemble around a network.
const ensembleSuffix = "_pipeline"

// watchedModel is a model that can tell a hung engine from a busy one.
type watchedModel interface {
	infer.Model
	RunningFor() time.Duration
}

// edition is one loaded copy of an ensemble, with what its files say.
type edition struct {
	ensemble watchedModel
	network  infer.Description
	maxBatch int
	labels   []string
	fit      decode.Fit
	// confidence is that of a detector's config, or 0 if its ensemble chooses boxes by a step that is not ours.
	confidence float32
	// boxSpace is nil unless the ensemble gives its boxes in the pixels of this network's input.
	boxSpace *builtin.Network
	// turns are those of the edition before, unless this one runs elsewhere or takes another number of pictures at once.
	turns *turns
}

// served is a model as cameras use it: they take turns at it, and follow it when the repository replaces it.
type served struct {
	name   string
	latest atomic.Pointer[edition]

	// repo is nil for a pinned version, which is held for good.
	repo *repository.Repository
	read func(*repository.Model) (*edition, error)

	mu    sync.Mutex
	inUse []string // labels that cameras report
}

func newServed(name string, first *edition) *served {
	s := &served{name: name}
	s.adopt(first)
	return s
}

func (e *edition) capacity() int {
	batch := max(e.maxBatch, 1)
	if e.network.UsefulBatchSize > 0 {
		batch = min(batch, e.network.UsefulBatchSize)
	}
	return max(e.network.Instances, 1) * batch
}

// adopt makes an edition the latest. A camera that has asked for a turn at the one before still takes that.
func (s *served) adopt(e *edition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.latest.Load(); last != nil && last.capacity() == e.capacity() && last.network.Cores == e.network.Cores {
		e.turns = last.turns
	} else if e.turns = (&turns{processor: processorOf(e.network.Cores), free: e.capacity()}); e.network.Cores != nil {
		e.turns.crowded = e.capacity()
	}
	s.latest.Store(e)
}

func (s *served) turns() *turns { return s.latest.Load().turns }

func openServed(ctx context.Context, repo *repository.Repository, model string, read func(*repository.Model) (*edition, error)) (*served, error) {
	ensemble, pinned, err := findEnsemble(ctx, repo, model)
	if err != nil {
		return nil, err
	}
	first, err := read(ensemble)
	if err != nil || !pinned {
		ensemble.Release()
	}
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", model, err)
	}
	s := newServed(model, first)
	if !pinned {
		s.repo, s.read = repo, read
	}
	return s, nil
}

func findEnsemble(ctx context.Context, repo *repository.Repository, model string) (ensemble *repository.Model, pinned bool, err error) {
	name, number, pinned := strings.Cut(model, ":")
	var version int64
	if pinned {
		if version, err = strconv.ParseInt(number, 10, 64); err != nil || version < 1 {
			return nil, false, fmt.Errorf("model %s: the version must be a whole number from 1, as in %s:2", model, name)
		}
	}
	ensemble, err = repo.Pin(ctx, name+ensembleSuffix, version)
	switch bare, suffixed := strings.CutSuffix(name, ensembleSuffix); {
	case errors.Is(err, infer.ErrNotFound) && suffixed:
		err = infer.Errorf(infer.ErrNotFound, "model %s: name the network, %s, and not its ensemble", name, bare)
	case errors.Is(err, infer.ErrNotFound) && repo.Err() == nil: // one that failed to load is not found either
		err = fmt.Errorf("model %s: %w; add it with `gantry model add`", name, err)
	}
	return ensemble, pinned, err
}

// readNetwork takes everything from the ensemble's own steps, which its config may hold at an older version.
func readNetwork(ensemble *repository.Model) (*edition, *repository.Model, error) {
	if ensemble.Description().Decoupled {
		return nil, nil, fmt.Errorf("%s is decoupled, and a camera needs one answer to each picture; remove model_transaction_policy from its steps", ensemble.Name())
	}
	members := ensemble.Steps()
	at := slices.IndexFunc(members, func(step *repository.Model) bool { return step.Description().Engine != "" })
	if at < 0 {
		return nil, nil, fmt.Errorf("%s is not an ensemble with a network among its steps; add the model with `gantry model add`", ensemble.Name())
	}
	network := members[at]
	if strings.Join(ensemble.Labels(), "") == "" {
		return nil, nil, fmt.Errorf("it has no labels; put a labels.txt, with a name on each line, in %s", network.Dir())
	}
	return &edition{ensemble: ensemble, network: network.Description(), maxBatch: network.MaxBatchSize(), labels: ensemble.Labels()}, network, nil
}

// infer runs the newest edition on a picture. live marks a camera's own request.
func (s *served) infer(ctx context.Context, picture *vision.Picture, parameters map[string]any, live bool) (infer.Tensors, *edition, error) {
	e := s.latest.Load()
	if s.repo != nil {
		ensemble, err := s.repo.Acquire(s.name+ensembleSuffix, 0)
		if err != nil {
			return nil, nil, err
		}
		defer ensemble.Release()
		if e.ensemble != watchedModel(ensemble) {
			if e, err = s.successor(ensemble); err != nil {
				return nil, nil, err
			}
			s.adopt(e)
		}
	}
	inputs, err := steps.PictureInputs(picture)
	if err != nil {
		return nil, nil, err
	}
	defer inputs.Release()
	outputs, err := e.ensemble.Infer(ctx, &infer.Request{Inputs: inputs, Parameters: parameters, Live: live})
	return outputs, e, err
}

// successor refuses an edition that lacks a label in use, which would read as never there.
func (s *served) successor(ensemble *repository.Model) (*edition, error) {
	e, err := s.read(ensemble)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", s.name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, label := range s.inUse {
		if !slices.Contains(e.labels, label) {
			return nil, fmt.Errorf("model %s: version %d has no label %q, which a camera reports; "+
				"give the camera classes without it, or pin its version", s.name, ensemble.Version(), label)
		}
	}
	return e, nil
}

// use notes that a camera reports the label, if this model has it.
func (s *served) use(label string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.latest.Load().labels, label) && !slices.Contains(s.inUse, label) {
		s.inUse = append(s.inUse, label)
	}
}

// Admit returns an error if the model would replace this one, and its cameras could not go on with it.
// It suits repository.Options.Admit.
func (s *served) Admit(model *repository.Model) error {
	if s.repo == nil || model.Name() != s.name+ensembleSuffix || model.Version() < s.version() && !s.heldBack() {
		return nil
	}
	_, err := s.successor(model)
	return err
}

func (s *served) version() int64 { return s.latest.Load().ensemble.(*repository.Model).Version() }

// heldBack reports whether the version that runs is on its way out, so that an earlier one is loaded for no mere pin.
func (s *served) heldBack() bool {
	return slices.ContainsFunc(s.repo.Held(), func(h repository.Held) bool { return h.Name == s.name && h.Version == s.version() })
}

// Labels are the names of the model's classes, by class id. An id that stands for nothing has an empty one.
func (s *served) Labels() []string { return slices.Clone(s.latest.Load().labels) }

// hung returns an error if the engine has been inside one batch for too long.
func (s *served) hung() error {
	if running := s.latest.Load().ensemble.RunningFor(); running > infer.HangLimit {
		return fmt.Errorf("model %s has hung: one batch has run for %s; restart the program", s.name, running.Round(time.Second))
	}
	return nil
}
