package infer

import (
	"context"
	"errors"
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
	// Items is the sum of the batch sizes of the requests that succeeded.
	Items uint64
	// Batches counts the runs of the model in which a request succeeded.
	Batches uint64
	// Pending is the number of requests that wait in the queue now.
	Pending int
	// The times are summed over the requests that succeeded. An ensemble has no queue of its own.
	RequestTime, QueueTime, ComputeTime time.Duration
	// DeviceLost is the last failure that was an ErrDeviceLost, for a watchdog that sees no requests itself.
	DeviceLost error
}

func (s *Statistics) countFailure(err error) {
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
