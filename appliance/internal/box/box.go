// Package box takes the box's own readings: disk, GPU temperature and clock.
package box

import (
	"context"
	"sync"
	"time"
)

const (
	interval = 5 * time.Second
	// patience is how long a reading may take before it counts as unknown.
	patience = 2 * time.Second
)

// Report is one round of readings. A nil field is unknown.
type Report struct {
	// DiskFreeBytes is what an unprivileged process may still write.
	DiskFreeBytes *int64
	// GPUTemperatureC is that of the hottest card.
	DiskUsedPercent, GPUTemperatureC *float64
	ClockSynchronised                *bool
}

// Watch reports at once and then every few seconds, until ctx ends. The disk is the one that holds dir.
// A call that hangs in the kernel or the driver cannot be cancelled, so it alone may outlive Watch.
func Watch(ctx context.Context, dir string, report func(Report)) {
	gpus, clock := &driver{library: nvmlLibrary}, newClock()
	watch(ctx, sensors{
		disk:        sensor[disk]{read: func() *disk { return readDisk(dir) }},
		temperature: sensor[float64]{read: gpus.hottest},
		clock:       sensor[bool]{read: func() *bool { return clock.synchronised(ctx) }},
	}, report)
}

type sensors struct {
	disk        sensor[disk]
	temperature sensor[float64]
	clock       sensor[bool]
}

func watch(ctx context.Context, s sensors, report func(Report)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		r := s.take(ctx)
		if ctx.Err() != nil {
			return
		}
		report(r)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (s *sensors) take(ctx context.Context) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var r Report
	var taking sync.WaitGroup
	taking.Go(func() {
		if d := s.disk.take(ctx); d != nil {
			r.DiskFreeBytes, r.DiskUsedPercent = &d.freeBytes, &d.usedPercent
		}
	})
	taking.Go(func() { r.GPUTemperatureC = s.temperature.take(ctx) })
	taking.Go(func() { r.ClockSynchronised = s.clock.take(ctx) })
	taking.Wait()
	return r
}

// sensor runs a call that may hang, never more than one at a time.
type sensor[T any] struct {
	read func() *T
	// overdue is the answer of a call that was given up on.
	overdue chan *T
}

func (s *sensor[T]) take(ctx context.Context) *T {
	if s.overdue != nil {
		select {
		case <-s.overdue: // too old to use
			s.overdue = nil
		default:
			return nil
		}
	}
	answer := make(chan *T, 1)
	go func() { answer <- s.read() }()
	select {
	case value := <-answer:
		return value
	case <-ctx.Done():
		s.overdue = answer
		return nil
	}
}
