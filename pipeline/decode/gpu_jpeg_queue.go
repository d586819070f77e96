package decode

import (
	"runtime"
	"sync"
	"sync/atomic"

	"gantry/pipeline/internal/baseline"
	"gantry/pipeline/internal/native/nvjpeg"
)

const (
	jpegBatch = 32
	// While one batch is being decoded on a card, the next is being parsed and uploaded.
	jpegWorkers = 2
	mostCards   = 64
)

// jpegQueue gathers JPEGs into batches for the nvJPEG workers of all cards. It has no goroutine of its own: a caller that
// finds a worker idle decodes all that is waiting, so a lone picture is neither held back nor handed between threads.
type jpegQueue struct {
	jobs chan *jpegJob
	idle chan jpegWorker
	// helpers has a token for each core that takes what the queue cannot. With all cores busy, the workers would starve.
	helpers chan struct{}

	mu      sync.Mutex
	tried   atomic.Int32 // cards
	serving atomic.Bool
	refusal error // the last card's
	closers []func()
}

func (q *jpegQueue) init() {
	q.jobs, q.idle = make(chan *jpegJob, jpegBatch), make(chan jpegWorker, jpegWorkers*mostCards)
	q.helpers = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))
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

// await returns when the queued job is done.
func (q *jpegQueue) await(job *jpegJob) {
	select {
	case <-job.taken:
	case w := <-q.idle:
		batch := q.take()                                             // holds the job, unless another caller has just taken it
		_ = w.card.device.Do(func() error { return w.decode(batch) }) // a job left without a picture goes to the CPU
		q.idle <- w
		for _, taken := range batch {
			close(taken.done)
		}
	}
	<-job.done
}

func (q *jpegQueue) take() (batch []*jpegJob) {
	for len(batch) < jpegBatch {
		select {
		case job := <-q.jobs:
			close(job.taken)
			batch = append(batch, job)
		default:
			return batch
		}
	}
	return batch
}

func (q *jpegQueue) close() {
	for _, closeCard := range q.closers {
		closeCard()
	}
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

// serve adds a card's workers if nvJPEG is worth using there.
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
	closeCard := func() {
		_ = c.device.Do(func() error { // a lost context has nothing left to free
			for _, w := range workers {
				w.decoder.Close()
			}
			library.Close()
			return nil
		})
	}
	if err == nil {
		err = workers[0].raceCPU()
	}
	if err != nil {
		closeCard()
		return err
	}
	for _, w := range workers {
		q.idle <- w
	}
	q.closers = append(q.closers, closeCard)
	q.serving.Store(true)
	return nil
}
