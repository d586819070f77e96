package service

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/remote"
	"gantry/appliance/internal/version"
	"gantry/pipeline/infer/repository"
)

// firstModels are all of them: explicit control adds the API's calls, and must not leave the cameras without theirs.
func (s *service) firstModels() []string {
	if s.config.Models.Control == repository.Explicit {
		return []string{"*"}
	}
	return nil
}

// followEngines keeps the status true while models come and go, as a new version may fall back to the CPU.
func (s *service) followEngines(ctx context.Context, shown feed.Status) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if status := s.status(); !reflect.DeepEqual(status, shown) {
			shown = status
			s.plant.feed.SetStatus(&status)
		}
	}
}

func (s *service) remotes() *remote.Backend { return remote.Among(s.engines.Backends()) }

func (s *service) status() feed.Status {
	return describe(s.repository.Models(), s.engines.Choices(), s.remotes().Outages())
}

// networks leaves out ensembles, built-in steps and canaries.
func networks(models []*repository.Model) []*repository.Model {
	return slices.DeleteFunc(slices.Clone(models), func(model *repository.Model) bool {
		return model.Description().Engine == "" || len(model.Steps()) > 0 || model.OnTrial()
	})
}

// describe names every engine in use, so that one model's fall back to the CPU shows.
func describe(models []*repository.Model, choices []engines.Choice, outages []remote.Outage) feed.Status {
	var used, precisions []string
	var unserved, passedOver []feed.PassedOver
	for _, model := range networks(models) {
		engine, precision := model.Description().Engine, model.Description().Precision
		for _, outage := range outages {
			if outage.Model == model.Name() && outage.Version == model.Version() {
				engine, precision = cmp.Or(outage.Engine, engine), cmp.Or(outage.Precision, precision)
				unserved = append(unserved, feed.PassedOver{Model: outage.Model, Engine: remote.Name, Reason: outage.Reason})
			}
		}
		used, precisions = append(used, engine), append(precisions, precision)
		for _, choice := range choices {
			// The choice of a remote model is its fallback's, or that of the local model which it replaced.
			if choice.Model != model.Name() || choice.Version != model.Version() || engine == remote.Name {
				continue
			}
			for _, other := range choice.PassedOver {
				if passed := (feed.PassedOver{Model: choice.Model, Engine: other.Engine, Reason: other.Reason}); !slices.Contains(passedOver, passed) {
					passedOver = append(passedOver, passed)
				}
			}
		}
	}
	join := func(names []string) string {
		slices.Sort(names)
		return cmp.Or(strings.Join(slices.Compact(names), ","), "none")
	}
	return feed.Status{Version: version.Version, Engine: join(used), Precision: join(precisions), PassedOver: append(unserved, passedOver...)}
}
