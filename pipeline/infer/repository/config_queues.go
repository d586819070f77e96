package repository

import (
	"fmt"
	"slices"
	"time"

	"gantry/internal/tritonpb/configpb"
	"gantry/pipeline/infer"
)

// longestTime stands for "never", and keeps a Duration, or a time plus one, from overflowing.
const longestTime = 100 * 365 * 24 * time.Hour

func microseconds(count uint64) time.Duration {
	return time.Duration(min(count, uint64(longestTime.Microseconds()))) * time.Microsecond
}

// checkQueues repeats checks of the batcher's, to give their lines before any weights are loaded.
func (c *config) checkQueues() error {
	batching := c.GetDynamicBatching()
	levels := batching.GetPriorityLevels()
	if level := batching.GetDefaultPriorityLevel(); levels > 0 && (level == 0 || level > levels) {
		return c.at("dynamic_batching", "default_priority_level").errorf(
			"default_priority_level is %d; set it to one of the priority_levels, 1 to %d", level, levels)
	}
	for _, level := range sortedKeys(batching.GetPriorityQueuePolicy()) {
		if levels > 0 && (level == 0 || level > levels) {
			return c.at("dynamic_batching", "priority_queue_policy", fmt.Sprint(level)).errorf(
				"priority_queue_policy has the key %d; use one of the priority_levels, 1 to %d", level, levels)
		}
	}
	if batching.GetPreserveOrdering() && levels > 1 {
		return c.at("dynamic_batching", "preserve_ordering").errorf("preserve_ordering does not go with %d priority_levels; remove one of them", levels)
	}
	return nil
}

// preferredSizes waits for the completed max_batch_size.
func (c *config) preferredSizes(sizes []int32, at place) (preferred []int, err error) {
	for _, size := range sizes {
		if size < 1 || size > c.GetMaxBatchSize() {
			return nil, at.errorf("preferred_batch_size %d is outside 1 to max_batch_size, which is %d; change one of them", size, c.GetMaxBatchSize())
		}
		preferred = append(preferred, int(size))
	}
	return preferred, nil
}

func (b *builder) newBatcher(executor infer.Executor, s serving) (built, error) {
	config, err := b.batcherConfig(s)
	if err != nil {
		return built{}, err
	}
	b.warnOfUnreachedSizes(config.PreferredSizes, executor, b.at("dynamic_batching", "preferred_batch_size"))
	batcher, err := infer.NewBatcher(executor, config)
	if err != nil {
		return built{}, b.schedulerPlace("dynamic_batching", err).errorf("%w", err)
	}
	return built{scheduler: batcher, close: batcher.Close}, nil
}

func (b *builder) warnOfUnreachedSizes(preferred []int, executor infer.Executor, at place) {
	if useful := executor.Describe().UsefulBatchSize; useful > 0 && len(preferred) > 0 && slices.Max(preferred) > useful {
		b.warn(at, "preferred_batch_size above %d, as the engine joins no more items of this model", useful)
	}
}

func (b *builder) batcherConfig(s serving) (infer.BatcherConfig, error) {
	batching := b.GetDynamicBatching()
	preferred, err := b.preferredSizes(batching.GetPreferredBatchSize(), b.at("dynamic_batching", "preferred_batch_size"))
	config := infer.BatcherConfig{
		Name: b.GetName(), MaxBatchSize: int(b.GetMaxBatchSize()), Log: b.log,
		Inputs: s.inputs, Outputs: s.outputs, MaxInstances: s.instances, Rate: s.rate,
		Dynamic: batching != nil, MaxQueueDelay: microseconds(batching.GetMaxQueueDelayMicroseconds()), PreferredSizes: preferred,
		Queue: queuePolicy(batching.GetDefaultQueuePolicy()), PreserveOrder: batching.GetPreserveOrdering(),
	}
	if config.PriorityLevels = batching.GetPriorityLevels(); config.PriorityLevels > 0 {
		config.DefaultPriority, config.LevelQueues = batching.GetDefaultPriorityLevel(), map[uint64]infer.QueuePolicy{}
		for level, policy := range batching.GetPriorityQueuePolicy() {
			config.LevelQueues[level] = queuePolicy(policy)
		}
	}
	if config.MaxQueueDelay > 0 && config.MaxBatchSize == 0 {
		b.warn(b.at("dynamic_batching", "max_queue_delay_microseconds"), "max_queue_delay_microseconds, as max_batch_size is 0")
	}
	return config, err
}

func queuePolicy(policy *configpb.ModelQueuePolicy) infer.QueuePolicy {
	return infer.QueuePolicy{
		MaxSize: int(policy.GetMaxQueueSize()), Timeout: microseconds(policy.GetDefaultTimeoutMicroseconds()),
		AllowOverride: policy.GetAllowTimeoutOverride(), Delay: policy.GetTimeoutAction() == configpb.ModelQueuePolicy_DELAY,
	}
}
