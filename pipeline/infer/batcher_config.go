package infer

import (
	"fmt"
	"log/slog"
	"time"
)

// BatcherConfig says how a Batcher queues and joins requests. The zero value runs each request alone.
type BatcherConfig struct {
	// Name is the model's name in messages.
	Name string
	// MaxBatchSize is 0 for a model that has no batch axis.
	MaxBatchSize int
	// Dynamic joins waiting requests into one batch, of up to MaxBatchSize items.
	Dynamic bool
	// MaxQueueDelay is how long a request may wait for others while an instance is free.
	MaxQueueDelay time.Duration
	// PreferredSizes are the batch sizes that run at once. Empty means the largest possible.
	PreferredSizes []int
	// PriorityLevels, unless it is 0, gives the queue levels from 1 to that. DefaultPriority must be one of them.
	PriorityLevels, DefaultPriority uint64
	// Queue is the policy of each level that has none in LevelQueues.
	Queue       QueuePolicy
	LevelQueues map[uint64]QueuePolicy
	// PreserveOrder answers requests in the order of their arrival, whichever instance finishes first.
	PreserveOrder bool
	// Rate, unless nil, makes each batch wait for its resources.
	Rate *RateClaim
	// MaxInstances, unless it is 0, runs fewer batches at once than the executor allows.
	MaxInstances int
	// Inputs and Outputs, unless nil, replace the executor's own: to fix a free size, or to hide an output.
	Inputs, Outputs []TensorInfo
	// Log gets the stack of an executor that panics. Nil means slog's default.
	Log *slog.Logger
}

// QueuePolicy limits one priority level of a queue.
type QueuePolicy struct {
	// MaxSize is how many requests may wait; the next gets ErrUnavailable. 0 means 4096.
	MaxSize int
	// Timeout, unless it is 0, is how long a request may wait.
	Timeout time.Duration
	// AllowOverride lets a request's own Timeout shorten that.
	AllowOverride bool
	// Delay serves a request that is past its timeout after the level's others, where it would get ErrUnavailable.
	Delay bool
}

func (c *BatcherConfig) check() error {
	if c.MaxBatchSize < 0 || c.MaxQueueDelay < 0 {
		return fmt.Errorf("max_batch_size %d and queue delay %s cannot be negative", c.MaxBatchSize, c.MaxQueueDelay)
	}
	for _, size := range c.PreferredSizes {
		if size < 1 || size > c.MaxBatchSize {
			return fmt.Errorf("preferred_batch_size %d is outside 1 to max_batch_size, which is %d", size, c.MaxBatchSize)
		}
	}
	if c.PriorityLevels > 0 && (c.DefaultPriority < 1 || c.DefaultPriority > c.PriorityLevels) {
		return fmt.Errorf("default_priority_level %d is outside 1 to priority_levels, which is %d", c.DefaultPriority, c.PriorityLevels)
	}
	if c.PreserveOrder && c.PriorityLevels > 1 {
		return fmt.Errorf("preserve_ordering allows one priority level, but priority_levels is %d; remove one of them", c.PriorityLevels)
	}
	for number, queue := range c.LevelQueues {
		if c.PriorityLevels > 0 && (number < 1 || number > c.PriorityLevels) {
			return fmt.Errorf("priority_queue_policy has level %d, which is outside 1 to priority_levels, which is %d", number, c.PriorityLevels)
		}
		if err := queue.check(c.PreserveOrder); err != nil {
			return err
		}
	}
	return c.Queue.check(c.PreserveOrder)
}

func (p QueuePolicy) check(preserveOrder bool) error {
	if p.MaxSize < 0 || p.Timeout < 0 {
		return fmt.Errorf("max_queue_size %d and queue timeout %s cannot be negative", p.MaxSize, p.Timeout)
	}
	if preserveOrder && p.Delay && p.Timeout > 0 {
		return fmt.Errorf("preserve_ordering cannot go with timeout_action DELAY and a timeout of %s; remove one of them", p.Timeout)
	}
	return nil
}

// timeoutFor is how long a request that asks for a timeout may wait. 0 is no limit.
func (p QueuePolicy) timeoutFor(asked time.Duration) time.Duration {
	if p.AllowOverride && asked > 0 {
		return min(asked, p.Timeout)
	}
	return p.Timeout
}
