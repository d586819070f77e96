package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/engines"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/version"
	"gantry/pipeline/infer/repository"
)

const watchPeriod = 250 * time.Millisecond

// networks leaves out ensembles and built-in steps.
func networks(models []*repository.Model) []*repository.Model {
	return slices.DeleteFunc(slices.Clone(models), func(model *repository.Model) bool {
		return model.Description().Engine == "" || len(model.Steps()) > 0
	})
}

// describe names every engine in use, so that one model's fall back to the CPU shows.
func describe(models []*repository.Model, choices []engines.Choice) feed.Status {
	var used, precisions []string
	for _, model := range networks(models) {
		used, precisions = append(used, model.Description().Engine), append(precisions, model.Description().Precision)
	}
	join := func(names []string) string {
		slices.Sort(names)
		return cmp.Or(strings.Join(slices.Compact(names), ","), "none")
	}
	status := feed.Status{Version: version.Version, Engine: join(used), Precision: join(precisions)}
	for _, choice := range choices {
		for _, other := range choice.PassedOver {
			status.PassedOver = append(status.PassedOver, feed.PassedOver{Model: choice.Model, Engine: other.Engine, Reason: other.Reason})
		}
	}
	return status
}

// watchModels finds the lost devices and hung engines that only API calls have met. It returns nil when ctx ends.
func watchModels(ctx context.Context, models []*repository.Model, limit time.Duration) error {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		for _, model := range models {
			if err := model.Statistics().DeviceLost; err != nil {
				return fmt.Errorf("model %s: %w", model.Name(), err)
			}
			if running := model.RunningFor(); running > limit {
				return fmt.Errorf("model %s has hung: one batch has run for %v", model.Name(), running.Round(time.Second))
			}
		}
	}
}
