package daemon

import (
	"context"
	"fmt"
	"time"

	"gantry/pipeline/infer/repository"
)

const watchPeriod = 250 * time.Millisecond

// WatchModels finds the lost devices and hung engines that only API calls have met. It returns nil when ctx ends.
// It asks for the models each time, as they come and go.
func WatchModels(ctx context.Context, models func() []*repository.Model, limit time.Duration) error {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		for _, model := range models() {
			if err := model.Statistics().DeviceLost; err != nil {
				return fmt.Errorf("model %s: %w", model.Name(), err)
			}
			if running := model.RunningFor(); running > limit && !model.OnTrial() { // a canary is rolled back instead
				return fmt.Errorf("model %s has hung: one batch has run for %v", model.Name(), running.Round(time.Second))
			}
		}
	}
}
