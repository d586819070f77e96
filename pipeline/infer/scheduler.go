package infer

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"
)

// HangLimit is the RunningFor past which an engine counts as hung. It is far beyond any batch, even the first
// of a shape, for which a GPU engine chooses its kernels.
const HangLimit = 2 * time.Minute

// Scheduler is a Model that an ensemble can use as a step: a Batcher, or another Ensemble.
type Scheduler interface {
	Model
	Description() Description
	// MaxBatchSize is 0 for a model that has no batch axis.
	MaxBatchSize() int
	Statistics() Statistics
	// RunningFor is the age of the oldest batch still inside Execute, or 0 if there is none.
	// Waiting in a queue does not count, so a watchdog can tell a hung engine from a busy one.
	RunningFor() time.Duration
}

// Statistics are a model's totals since it was loaded.
type Statistics struct {
	// Each finished request counts as one of these five. Rejected is a full queue, Invalid the caller's mistake.
	Succeeded, Rejected, Cancelled, Invalid, Failed uint64
	// TimedOut is the part of Rejected that waited past a queue's timeout.
	TimedOut uint64
	// Items is the sum of the batch sizes of the requests that succeeded.
	Items uint64
	// Batches counts the runs of the model in which a request succeeded.
	Batches uint64
	// Pending is the number of requests that wait in the queue now.
	Pending int
	// The times are summed over the requests that succeeded. An ensemble has no queue of its own.
	RequestTime, QueueTime, ComputeTime time.Duration
	// FailTime is summed over the requests that did not succeed.
	FailTime time.Duration
	// Last is when the latest request that reached the model finished, or zero.
	Last time.Time
	// The response cache's lookups, and the time that they took.
	CacheHits, CacheMisses      uint64
	CacheHitTime, CacheMissTime time.Duration
	// BySize divides Batches by their size, smallest first. A snapshot has its own copy.
	BySize []BatchStatistics
	// DeviceLost is the last failure that was an ErrDeviceLost, for a watchdog that sees no requests itself.
	DeviceLost error
}

// BatchStatistics are the runs of one batch size, and the time that they took in all.
type BatchStatistics struct {
	Size  int
	Count uint64
	Time  time.Duration
}

// snapshot returns a copy that later counts leave alone.
func (s *Statistics) snapshot() Statistics {
	copied := *s
	copied.BySize = slices.Clone(s.BySize)
	return copied
}

// countBatch counts a run of the model in which a request succeeded.
func (s *Statistics) countBatch(size int, took time.Duration) {
	at := sort.Search(len(s.BySize), func(i int) bool { return s.BySize[i].Size >= size })
	if at == len(s.BySize) || s.BySize[at].Size != size {
		s.BySize = slices.Insert(s.BySize, at, BatchStatistics{Size: size})
	}
	s.Batches++
	s.BySize[at].Count++
	s.BySize[at].Time += took
}

func (s *Statistics) countFailure(err error) {
	if errors.Is(err, errTimedOut) {
		s.TimedOut++
	}
	if errors.Is(err, ErrDeviceLost) {
		s.DeviceLost = err
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		s.Cancelled++
	case errors.Is(err, ErrUnavailable):
		s.Rejected++
	case errors.Is(err, ErrInvalid):
		s.Invalid++
	default:
		s.Failed++
	}
}

func (s *Statistics) countSuccess(items int, queued, computed time.Duration) {
	s.Succeeded++
	s.Items += uint64(items)
	s.RequestTime += queued + computed
	s.QueueTime += queued
	s.ComputeTime += computed
}
