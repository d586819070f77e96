package decode

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	stdjpeg "image/jpeg"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"gantry/pipeline/internal/native/nvjpeg"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

const (
	jpegBatch = 32
	// nvJPEG must be this many times as fast as one core, since without a JPEG engine it takes a core and the card's time.
	leastJPEGGain = 2
)

// While one batch is being decoded, the next is being parsed and uploaded.
var jpegWorkers = func() int { n, _ := strconv.Atoi(os.Getenv("XW")); return max(n, 2) }()

// jpegQueue feeds the nvJPEG workers of all cards.
type jpegQueue struct {
	jobs    chan *jpegJob
	workers sync.WaitGroup

	mu      sync.Mutex
	tried   atomic.Int32 // cards
	serving atomic.Bool
	refusal error // the last card's
}

func (q *jpegQueue) init() { q.jobs = make(chan *jpegJob, jpegBatch) }

// Capacity is how many JPEGs the card can usefully be given at once.
func (g *GPU) Capacity() int {
	if g == nil {
		return 0
	}
	return (jpegWorkers + 1) * jpegBatch
}

// submit queues the job, or, if the queue is full and a core is free first, takes that core's token and returns false.
func (q *jpegQueue) submit(job *jpegJob, cores chan<- struct{}) bool {
	select {
	case q.jobs <- job:
		return true
	default:
	}
	select {
	case q.jobs <- job:
		return true
	case cores <- struct{}{}:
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
		if decoder, err = library.NewDecoder(c.device); err == nil {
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

type jpegWorker struct {
	card    *card
	decoder *nvjpeg.Decoder
}

// run takes as a batch whatever is waiting, so a lone picture is never held back.
func (w jpegWorker) run(jobs <-chan *jpegJob) {
	for first := range jobs {
		batch := []*jpegJob{first}
		for more := true; more && len(batch) < jpegBatch; {
			select {
			case job, open := <-jobs:
				if more = open; open {
					batch = append(batch, job)
				}
			default:
				more = false
			}
		}
		_ = w.card.device.Do(func() error { return w.decode(batch) }) // a job without a picture goes to the CPU
		for _, job := range batch {
			close(job.done)
		}
	}
}

func (w jpegWorker) decode(batch []*jpegJob) error {
	var taken []*jpegJob
	var files [][]byte
	var planes []nvjpeg.Planes
	for _, job := range batch {
		room, err := w.card.memory.get(job.size)
		if err != nil {
			continue
		}
		job.picture = &vision.Picture{Layout: job.layout, Pixels: tensor.OnDevice(room, job.size)}
		var to nvjpeg.Planes
		for i, plane := range job.layout.Planes {
			to.Address[i], to.Pitch[i] = room.address.Plus(plane.Offset), plane.Pitch
		}
		taken, files, planes = append(taken, job), append(files, job.file), append(planes, to)
	}
	if len(taken) == 0 {
		return errNoRoom
	}
	err := w.decoder.Decode(files, planes)
	if err != nil {
		for _, job := range taken {
			job.picture.Release()
			job.picture = nil
		}
	}
	return err
}

// raceCPU returns an error unless nvJPEG beats libjpeg-turbo on a batch of 720p frames.
func (w jpegWorker) raceCPU() error {
	const frames = 8
	file, pool := sampleFrame(), tensor.NewPool(nil)
	onGPU, onCPU := time.Hour, time.Hour
	for range 3 { // the first round loads and allocates
		batch := make([]*jpegJob, frames)
		for i := range batch {
			batch[i] = newJPEGJob(file)
		}
		started := time.Now()
		if err := w.decode(batch); err != nil {
			return err
		}
		onGPU = min(onGPU, time.Since(started)/frames)
		for _, job := range batch {
			if job.picture != nil {
				job.picture.Release()
			}
		}
		started = time.Now()
		picture, err := Image(file, pool, Fit{})
		if err != nil {
			return err
		}
		onCPU = min(onCPU, time.Since(started))
		picture.Release()
	}
	if onGPU*leastJPEGGain > onCPU {
		return fmt.Errorf("nvJPEG takes %s a frame on this card, and one core %s", onGPU.Round(time.Microsecond), onCPU.Round(time.Microsecond))
	}
	return nil
}

// sampleFrame is grain that compresses about as a camera's picture does.
func sampleFrame() []byte {
	frame := image.NewYCbCr(image.Rect(0, 0, 1280, 720), image.YCbCrSubsampleRatio420)
	random := rand.New(rand.NewPCG(1, 1))
	for _, plane := range [][]byte{frame.Y, frame.Cb, frame.Cr} {
		for i := range plane {
			plane[i] = byte(112 + random.IntN(24))
		}
	}
	var file bytes.Buffer
	_ = stdjpeg.Encode(&file, frame, nil) // cannot fail on memory
	return file.Bytes()
}
