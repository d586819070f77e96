// Package feed is the one source of truth for every output: each camera's state, its totals, and the events that are
// owed to readers. An event and the totals that it raises are shown only once they are on disk, unless the disk fails.
//
// Cameras number their events under one lock, and never touch the disk. One goroutine, the writer, does that for all.
package feed

import (
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

const (
	// tailLimit bounds the events that wait for the disk. The oldest go first.
	tailLimit  = 16384
	tickPeriod = time.Second
	// checkpointPeriod is how often a quiet store notes that the box is still up.
	checkpointPeriod = 10 * time.Second
	// diskPatience is how long a write may take before the disk counts as hung.
	diskPatience = 5 * time.Second
	// pauseLimit is the silence, ticks included, after which the whole process must have been held still.
	pauseLimit = 3 * tickPeriod
)

var (
	// ErrClosed is the answer of a Feed after Close.
	ErrClosed = errors.New("the store is closed")
	errHung   = errors.New("the disk does not answer")
)

// Feed is safe for any number of goroutines.
type Feed struct {
	// config has the present Shifts and MaxBytes, which the lock guards. Its Cameras and Readers are those of Open.
	config Config
	log    *slog.Logger
	clock  clock
	// run begins this process's ids, which so stay unique even in a copy of the folder, or if a seq is not stored.
	run       string
	epoch     string
	ageAtBoot time.Duration
	// reconfiguring is taken before any other lock, by whatever changes the cameras' configs or ends them all.
	reconfiguring sync.Mutex

	// wake holds a token whenever the writer may have work.
	wake                 chan struct{}
	copies               chan copyRequest
	searches             chan searchRequest
	closing, writerEnded chan struct{}
	ticking              sync.WaitGroup
	closeOnce            sync.Once
	closeErr             error

	mu   sync.Mutex
	head head
	// configured and listed are in config order. They are replaced, never changed.
	configured []*camera
	listed     []*Camera
	// cameras also holds those that have left the config.
	cameras map[string]*camera
	readers map[string]*Reader
	// tail holds the events that are not on disk, other than those being written.
	tail []Event
	// awake is the store's age when the process was last known to run.
	awake time.Duration
	// Events through the position visible may go to readers.
	visible uint64
	// due asks for a write now, and dueSoon for one at the next tick.
	due, dueSoon bool
	waiters      []chan error
	nextShift    time.Time
	stopped      bool
	watchers     map[*Watcher]bool
	// box is as watchers were last told. boxGlimpsed is set if someone has since seen another backlog or size.
	box         BoxView
	boxGlimpsed bool
	disk        diskState
	stats       stats
}

// camera is guarded by the Feed's lock.
type camera struct {
	name string
	// config is nil for a camera that has left it.
	config *Camera
	ledger
	unsaved bool
	// stored trails the ledger's totals until they are on disk, and shown is its configured part.
	stored, shown map[string]LineTotals
	state         pipeline.State
	flaps         flaps
	// telling keeps quality events in order while their evidence is fetched. It is taken before the Feed's lock.
	telling sync.Mutex
}

// Open makes and locks the folder, and opens the store in it. A full, read-only or damaged store is an alarm, not an error.
func Open(config Config) (*Feed, error) { return open(config, systemClock(), nil) }

// open calls beforeWrite, unless it is nil, ahead of each write to the store. Its error is taken for the disk's.
func open(config Config, clock clock, beforeWrite func() error) (*Feed, error) {
	config.MaxBytes = sizeCap(config.MaxBytes)
	f := &Feed{
		config: config, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), clock: clock, run: rand.Text(),
		wake: make(chan struct{}, 1), closing: make(chan struct{}), writerEnded: make(chan struct{}),
		copies: make(chan copyRequest), searches: make(chan searchRequest),
		cameras: map[string]*camera{}, readers: map[string]*Reader{}, watchers: map[*Watcher]bool{},
	}
	w, err := newWriter(f, beforeWrite)
	if err != nil {
		return nil, err
	}
	w.round()
	go w.run()
	f.ticking.Go(f.keepTime)
	return f, nil
}

// Epoch names the store. It is the same for as long as the Feed is open.
func (f *Feed) Epoch() string { return f.epoch }

// Record stores an event and raises its totals. It never waits for the disk, and ignores a camera that is not in the config.
func (f *Feed) Record(camera string, at time.Time, event count.Event, evidence Evidence) {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.inConfig(camera)
	if c == nil {
		return
	}
	if !f.nextShift.IsZero() && !f.clock.wall().Before(f.nextShift) {
		f.checkShifts()
	}
	counted := c.count(at, event)
	counted.Evidence = evidence
	f.add(c, counted)
}

// add numbers an event and queues it. The caller holds the lock.
func (f *Feed) add(c *camera, event Event) (position uint64) {
	c.Seq++
	f.head.Last++
	event.Epoch, event.Camera, event.Seq, event.Position = f.epoch, c.name, c.Seq, f.head.Last
	event.ID = f.run + "-" + strconv.FormatUint(event.Position, 10)
	f.tail = append(f.tail, event)
	for _, r := range f.readers {
		r.backlog++
	}
	if event.Kind != Gap { // telling of a loss must not cause one
		f.boundTail()
	}
	f.stats.events++
	c.unsaved, f.due = true, true
	signal(f.wake)
	return event.Position
}

func (f *Feed) boundTail() {
	for len(f.tail) > tailLimit {
		f.lose(f.tail[0].entry(nil))
		f.tail = f.tail[1:]
	}
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// flush waits until everything so far is on disk, or has failed to get there.
func (f *Feed) flush() error {
	done := make(chan error, 1)
	f.mu.Lock()
	hung := f.disk.hung
	if f.due = true; !hung {
		f.waiters = append(f.waiters, done)
	}
	f.mu.Unlock()
	signal(f.wake)
	if hung {
		return errHung
	}
	select {
	case err := <-done:
		return err
	case <-f.writerEnded:
		return ErrClosed
	case <-time.After(diskPatience):
		return errHung
	}
}

// keepTime does what is due by the clock. It never touches the disk, so it can tell when that hangs.
func (f *Feed) keepTime() {
	ticker := time.NewTicker(tickPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-f.closing:
			return
		case <-ticker.C:
		}
		f.tellUntold()
		f.mu.Lock()
		f.checkShifts()
		age := f.catchUp()
		f.due = f.due || f.dueSoon || age-f.head.Age >= checkpointPeriod
		f.disk.hung = !f.disk.busySince.IsZero() && time.Since(f.disk.busySince) >= diskPatience
		f.updateAlarm()
		f.updateBacklog()
		f.mu.Unlock()
		signal(f.wake)
	}
}
