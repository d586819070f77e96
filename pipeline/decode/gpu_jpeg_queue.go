package decode

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"gantry/pipeline/internal/baseline"
	"gantry/pipeline/internal/native/nvjpeg"
)

const (
	jpegBatch = 32
	// While one batch is being decoded, the next is being parsed and uploaded.
	jpegWorkers = 2
)

// jpegQueue feeds the nvJPEG workers of all cards.
type jpegQueue struct {
	jobs    chan *jpegJob
	workers sync.WaitGroup
	// helpers has a token for each core that takes what the queue cannot. With all cores busy, the workers would starve.
	helpers chan struct{}

	mu      sync.Mutex
	tried   atomic.Int32 // cards
	serving atomic.Bool
	refusal error // the last card's
}

func (q *jpegQueue) init() {
	q.jobs, q.helpers = make(chan *jpegJob, jpegBatch), make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))
}

// Capacity is how many JPEGs the card can usefully be given at once.
func (g *GPU) Capacity() int {
	if g == nil {
		return 0
	}
	return (jpegWorkers + 1) * jpegBatch
}

// submit queues the job, or, if the queue is full and a helper is free first, takes its token and returns false.
func (q *jpegQueue) submit(job *jpegJob) bool {
	select {
	case q.jobs <- job:
		return true
	default:
	}
	select {
	case q.jobs <- job:
		return true
	case q.helpers <- struct{}{}:
		return false
	}
}

func (q *jpegQueue) close() {
	close(q.jobs)
	q.workers.Wait()
}

// startJPEG tries nvJPEG on each card that has not been tried, and returns nil if any card uses it.
func (g *GPU) startJPEG() error {
	q, cards := &g.jpegs, g.inUse()
	if q.serving.Load() && int(q.tried.Load()) == len(cards) {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; int(q.tried.Load()) < len(cards); q.tried.Add(1) {
		c := cards[q.tried.Load()]
		if err := c.device.Do(func() error { return q.serve(c) }); err != nil {
			q.refusal = err
			g.log.Info("decoding JPEGs on the CPU", "gpu", c.device.Ordinal, "reason", err)
		}
	}
	if q.serving.Load() {
		return nil
	}
	return q.refusal
}

// serve starts a card's workers if nvJPEG is worth using there.
func (q *jpegQueue) serve(c *card) error {
	library, err := nvjpeg.Open(c.device)
	if err != nil {
		return err
	}
	var workers []jpegWorker
	for len(workers) < jpegWorkers && err == nil {
		var decoder *nvjpeg.Decoder
		if decoder, err = library.NewDecoder(c.device, jpegBatch*baseline.MaxSealWidth); err == nil {
			workers = append(workers, jpegWorker{c, decoder})
		}
	}
	closeAll := func() error {
		for _, w := range workers {
			w.decoder.Close()
		}
		library.Close()
		return nil
	}
	if err == nil {
		err = workers[0].raceCPU()
	}
	if err != nil {
		return errors.Join(err, closeAll())
	}
	q.workers.Go(func() {
		var running sync.WaitGroup
		for _, w := range workers {
			running.Go(func() { w.run(q.jobs) })
		}
		running.Wait()
		_ = c.device.Do(closeAll)
	})
	q.serving.Store(true)
	return nil
}
