package publish

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gantry/pipeline"
)

// unsentLimit bounds the changes kept for one camera while the broker is slow. The oldest go first.
const unsentLimit = 32

// board holds what the retained topics should say, and which of that the broker has yet to be told.
type board struct {
	prefix, epoch string
	// changed holds a token whenever takeChanges may have something to return.
	changed   chan struct{}
	overtaken atomic.Uint64

	mu           sync.Mutex
	status       *Status
	statusUnsent bool
	cameras      map[string]*cameraEntry
	// listening is false between connections, when only the latest state matters.
	listening bool
}

type cameraEntry struct {
	title     string
	latest    pipeline.State
	unsent    []pipeline.State
	heartbeat uint64
	// blindBefore is the time before the camera itself began to run, such as while its model loaded.
	blindBefore time.Duration
	reported    bool
}

func newBoard(prefix, epoch string, cameras []Camera) *board {
	b := &board{prefix: prefix, epoch: epoch, changed: make(chan struct{}, 1), cameras: map[string]*cameraEntry{}}
	for _, camera := range cameras {
		b.cameras[camera.Name] = &cameraEntry{title: camera.Title, latest: pipeline.State{
			Camera: camera.Name, Time: time.Now(), Quality: pipeline.Bad, Reason: pipeline.ReasonStarting,
		}}
	}
	return b
}

// at is the latest state, carried forward to now.
func (c *cameraEntry) at(now time.Time) pipeline.State {
	state := c.latest
	if state.Quality != pipeline.Good {
		state.Blind += now.Sub(state.Time)
	}
	state.Time = now
	return state
}

func (b *board) setStatus(status *Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status, b.statusUnsent = status, true
	b.signal()
}

func (b *board) setState(state pipeline.State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	camera := b.cameras[state.Camera]
	if !camera.reported {
		camera.reported, camera.blindBefore = true, camera.at(time.Now()).Blind
	}
	state.Blind += camera.blindBefore
	b.record(camera, state)
}

func (b *board) record(camera *cameraEntry, state pipeline.State) {
	camera.latest = state
	if !b.listening {
		return
	}
	if len(camera.unsent) == unsentLimit {
		camera.unsent = slices.Delete(camera.unsent, 0, 1)
		b.overtaken.Add(1)
	}
	camera.unsent = append(camera.unsent, state)
	b.signal()
}

func (b *board) signal() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// listen starts or stops the keeping of changes. A new listener is told everything: its broker may have forgotten it.
func (b *board) listen(listening bool) {
	b.mu.Lock()
	b.listening, b.statusUnsent = listening, true
	for _, camera := range b.cameras {
		camera.unsent = nil
	}
	b.signal()
	b.mu.Unlock()
	b.beat()
}

// beat repeats the state of each camera that has no change waiting.
func (b *board) beat() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	for _, camera := range b.cameras {
		if b.listening && len(camera.unsent) == 0 {
			camera.unsent = append(camera.unsent, camera.at(now))
			b.signal()
		}
	}
}

// shutDown marks the box offline, and every camera that did not report its own end as stopped.
func (b *board) shutDown() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status, b.statusUnsent = nil, true
	for _, camera := range b.cameras {
		state := camera.at(time.Now())
		if state.Reason != pipeline.ReasonStopped && state.Reason != pipeline.ReasonDetectorFailed {
			state.Quality, state.Reason = pipeline.Bad, pipeline.ReasonStopped
			b.record(camera, state)
		}
	}
}

// takeChanges returns what is unsent, and how many of the messages are states. The status comes last,
// so that a reader who sees the box come online never pairs that with a state from before a crash.
func (b *board) takeChanges() (messages []message, states int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, camera := range b.cameras {
		for _, state := range camera.unsent {
			camera.heartbeat++
			body := newStateBody(state, camera.title, b.epoch, camera.heartbeat)
			messages = append(messages, message{stateTopic(b.prefix, name), body})
		}
		camera.unsent = camera.unsent[:0]
	}
	states = len(messages)
	if b.statusUnsent {
		b.statusUnsent = false
		messages = append(messages, statusMessage(b.prefix, b.status))
	}
	return messages, states
}
