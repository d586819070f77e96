package doctor

import (
	"context"
	"log/slog"
	"strings"
	"sync"

	"gantry/appliance/internal/engines"
	"gantry/pipeline"
	"gantry/pipeline/infer/repository"
)

// The outcomes of a self-test.
const (
	selfTestPassed  = "passed"
	selfTestFailed  = "failed"
	selfTestSkipped = "skipped"
	selfTestNone    = "none" // the cpu engine's answer is the one that the others are tested against
)

func tryEngine(ctx context.Context, q question) (Status, *Trial) {
	var listener selfTestListener
	log := slog.New(&listener)
	set, err := engines.Open(ctx, q.Engine, log)
	if err != nil {
		// The name and the advice to choose another engine are for those who asked for this one.
		reason, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "engine "+q.Engine.Engine+": "), "; choose the engine ")
		return Status{Reason: reason}, nil
	}
	defer set.Close()
	if q.Repository == "" {
		return statusOf(nil), nil
	}
	precision, err := tryModel(ctx, set, q.Repository, log)
	trial := &Trial{Status: statusOf(err), Precision: precision, SelfTest: listener.heard()}
	switch {
	case strings.Contains(trial.Reason, "failed its self-test"):
		trial.SelfTest = selfTestFailed
	case trial.OK && q.Engine.Engine == engines.CPU:
		trial.SelfTest = selfTestNone
	}
	return statusOf(nil), trial
}

// tryModel loads the model as the appliance would, self-test included, and sends one picture through it.
func tryModel(ctx context.Context, set *engines.Set, dir string, log *slog.Logger) (precision string, err error) {
	repo, err := repository.Open(ctx, repository.Options{Dirs: []string{dir}, Backends: set.Backends(), Log: log})
	if err != nil {
		return "", err
	}
	defer repo.Close()
	detector, err := pipeline.NewDetector(ctx, repo, modelName)
	if err != nil {
		return "", err
	}
	picture, err := samplePicture(set.Pool())
	if err != nil {
		return "", err
	}
	defer picture.Release()
	_, err = detector.Detect(ctx, picture, pipeline.Thresholds{})
	return detector.Precision(), err
}

// selfTestListener is a log handler that keeps only what the engines say of their self-test.
type selfTestListener struct {
	mu      sync.Mutex
	outcome string
}

func (l *selfTestListener) Enabled(context.Context, slog.Level) bool { return true }
func (l *selfTestListener) WithAttrs([]slog.Attr) slog.Handler       { return l }
func (l *selfTestListener) WithGroup(string) slog.Handler            { return l }

func (l *selfTestListener) Handle(_ context.Context, record slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, outcome := range []string{selfTestPassed, selfTestSkipped} {
		if strings.HasPrefix(record.Message, "self-test "+outcome) {
			l.outcome = outcome
		}
	}
	return nil
}

func (l *selfTestListener) heard() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.outcome
}
