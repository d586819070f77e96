package engines

import (
	"context"
	"fmt"
	"log/slog"

	"gantry/pipeline/infer"
)

type engine struct {
	name    string
	backend infer.Backend
}

// chain is a backend that gives each model to the first engine that can run it.
type chain struct {
	engines []engine
	log     *slog.Logger
	loaded  *ledger
}

func (c chain) Load(ctx context.Context, spec infer.Spec) (executor infer.Executor, err error) {
	var passedOver []PassedOver
	for i, engine := range c.engines {
		if i > 0 {
			c.log.Warn("model moves on to a slower engine", "model", spec.Name, "engine", engine.name, "reason", err)
		}
		if executor, err = engine.backend.Load(ctx, spec); err == nil {
			c.loaded.record(spec.Name, executor, passedOver)
			return executor, nil
		}
		passedOver = append(passedOver, PassedOver{engine.name, err.Error()})
		if err = fmt.Errorf("engine %s: %w", engine.name, err); ctx.Err() != nil {
			break
		}
	}
	return nil, err
}
