package evidence

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/still"
	"gantry/capture"
	"gantry/pipeline"
	"gantry/pipeline/count"
)

const (
	// resultLag is how long after its packet an event may come, and still find all of its Before.
	resultLag = 5 * time.Second
	// faultLag is the longest that a fault takes to be reported. A clip of it goes back so much further.
	faultLag = 15 * time.Second
)

// Recorder makes one camera's evidence. Its methods may be called from any goroutine, and never wait for the disk
// or an encoder. A nil Recorder records nothing.
type Recorder struct {
	store        *Store
	name, folder string
	config       CameraConfig
	// queued counts this camera's snapshots that an encoder has yet to finish.
	queued atomic.Int32

	mu      sync.Mutex
	closed  bool
	filming bool // it is counted in the store's
	history history
	open    []*clip // oldest first
	// lastFault is the newest clip of a change of quality, until another packet comes.
	lastFault string
	trails    trails
	// latest is the newest result, kept only for a change of quality.
	latest        pipeline.Result
	latestPicture *still.Held
	lastChange    time.Time // of quality
}

func newRecorder(s *Store, name string, config CameraConfig) *Recorder {
	config.fillDefaults()
	r := &Recorder{store: s, name: name, folder: cameraFolder(name), config: config}
	r.history.span = resultLag
	if config.Clip {
		r.history.span = config.Before + resultLag
		if r.wants(QualityChanged) {
			r.history.span = config.Before + faultLag
		}
	}
	return r
}

func (r *Recorder) wants(kind string) bool { return slices.Contains(r.config.Events, kind) }

// Packet takes each packet as it arrives. It keeps Data, and does not change it.
func (r *Recorder) Packet(packet capture.Packet) {
	// A JPEG is kept for snapshots too, as it is the best copy of its frame.
	if r == nil || !r.config.Clip && packet.Codec != capture.JPEG {
		return
	}
	if packet.Received.IsZero() {
		packet.Received = time.Now()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || !r.history.add(packet) {
		return
	}
	if !r.filming {
		r.filming = true
		r.store.filming.Add(1)
	}
	r.lastFault = ""
	r.finishWhere(func(c *clip) bool { return !packet.Received.Before(c.until) })
	r.trim(packet.Received)
}

// Result returns the addresses for each of the result's events. One is empty if its file will not be made.
func (r *Recorder) Result(result pipeline.Result) []feed.Evidence {
	found := make([]feed.Evidence, len(result.Events))
	if r == nil {
		return found
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return found
	}
	wanted := func(event count.Event) bool { return r.wants(string(event.Kind)) }
	if slices.ContainsFunc(result.Events, wanted) {
		var shared feed.Evidence
		if r.config.Snapshot {
			events := slices.DeleteFunc(slices.Clone(result.Events), func(e count.Event) bool { return !wanted(e) })
			shared.Snapshot, shared.Annotated = r.snap(result, events)
		}
		if r.config.Clip {
			shared.Clip = r.film(result.Time, result.Time, result.Time.Add(-r.config.Before), result.Time.Add(r.config.After))
		}
		for i, event := range result.Events {
			if wanted(event) {
				found[i] = shared
			}
		}
	}
	if r.config.Snapshot {
		r.trails.add(result)
		if r.wants(QualityChanged) {
			r.latestPicture.Release()
			r.latestPicture = r.store.memory.latest.Hold(result.Picture)
			r.latest, r.latest.Picture, r.latest.Events = result, nil, nil
		}
	}
	return found
}

// Quality returns the addresses for a change of quality that has just happened: the last picture analysed since the
// change before it, and a clip from before the fault can have begun.
func (r *Recorder) Quality(at time.Time) (found feed.Evidence) {
	if r == nil || !r.wants(QualityChanged) {
		return found
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return found
	}
	// The time of the event only names the clip: it may lack the monotonic reading that packets have.
	now := time.Now()
	if held := r.latestPicture; held != nil {
		result := r.latest
		result.Picture, r.latestPicture = held.Picture, nil
		// A picture that was being analysed as the camera went blind says nothing of its return.
		if !result.Time.Before(r.lastChange) {
			found.Snapshot, found.Annotated = r.snap(result, nil)
		}
		held.Release()
	}
	r.lastChange = now
	if last, ok := r.history.newest(); ok && r.config.Clip {
		recording := slices.ContainsFunc(r.open, func(c *clip) bool { return r.store.address(c.promise) == r.lastFault })
		if r.lastFault == "" || recording {
			began := slices.MinFunc([]time.Time{now.Add(-faultLag), last}, time.Time.Compare)
			r.lastFault = r.film(at, last, began.Add(-r.config.Before), now.Add(r.config.After))
		}
		found.Clip = r.lastFault
	}
	return found
}

// Close ends open clips with what they hold. The Store does it for every recorder that is left.
func (r *Recorder) Close() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.closed = true
	r.finishWhere(func(*clip) bool { return true })
	r.latestPicture.Release()
	r.history, r.latestPicture = history{}, nil
	if r.filming {
		r.store.filming.Add(-1)
	}
	r.store.forget(r)
}
