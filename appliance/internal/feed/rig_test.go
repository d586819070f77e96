package feed

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(childDirVariable); dir != "" {
		countUntilKilled(dir)
	}
	goleak.VerifyTestMain(m)
}

func testCamera(name string) Camera {
	labels := []string{"person", "truck"}
	return Camera{
		Name: name, Labels: labels, Zones: []Part{{Name: "bay", Labels: labels}},
		Lines: []Part{{Name: "gate", Labels: labels}, {Name: "door", Labels: labels[:1]}}, Rules: []Part{{Name: "no_helmet"}},
	}
}

func testConfig(dir string) Config {
	return Config{Dir: dir, Cameras: []Camera{testCamera("dock"), testCamera("yard")}, Readers: []string{"mqtt"}}
}

var crossing = count.Event{Kind: count.LineCrossed, Line: "gate", Direction: count.In, Label: "person", Track: 7, Box: [4]float32{10, 20, 30.5, 40}}

// rig is a Feed on a real file, in fake time, with a wall clock that can step and a disk that can fail or hang.
type rig struct {
	*Feed
	t      *testing.T
	config Config
	boot   string
	booted time.Time
	step   atomic.Int64
	// paused is the time that has passed with every goroutine held still.
	paused atomic.Int64
	fault  atomic.Pointer[func() error]
}

// inRig starts a rig, whose clock shows the start of 2026, after changing its config with each of the options.
func inRig(t *testing.T, test func(*testing.T, *rig), options ...func(*Config)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, config: testConfig(t.TempDir()), boot: "first", booted: time.Now()}
		r.setClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
		for _, option := range options {
			option(&r.config)
		}
		r.start()
		defer func() { r.Close() }()
		test(t, r)
	})
}

func smallStore(config *Config) { config.MaxBytes = MinBytes }

func (r *rig) now() time.Time        { return time.Now().Add(time.Duration(r.step.Load())) }
func (r *rig) setClock(to time.Time) { r.step.Store(int64(time.Until(to))) }
func (r *rig) path() string          { return filepath.Join(r.config.Dir, storeFile) }

func (r *rig) start() {
	r.t.Helper()
	booted := r.booted
	var err error
	r.Feed, err = open(r.config, clock{r.now, func() time.Duration { return time.Since(booted) + time.Duration(r.paused.Load()) }, r.boot}, func() error {
		if fault := r.fault.Load(); fault != nil {
			return (*fault)()
		}
		return nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) stop() {
	r.Stop()
	r.Close()
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

// crash ends the Feed without another write.
func (r *rig) crash() {
	synctest.Wait()
	r.failWith(errors.New("power cut"))
	r.Close()
	r.fault.Store(nil)
}

func (r *rig) reboot() { r.boot, r.booted = r.boot+"+", time.Now() }

func (r *rig) failWith(err error) { r.fault.Store(new(func() error { return err })) }

// hang holds up every write until the function that it returns is called.
func (r *rig) hang() (release func()) {
	released := make(chan error)
	r.fault.Store(new(func() error { return <-released }))
	return sync.OnceFunc(func() { close(released); synctest.Wait() })
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// cross records crossings, a hundred to a write.
func (r *rig) cross(camera string, n int) {
	for i := 1; i <= n; i++ {
		r.Record(camera, r.now(), crossing, Evidence{})
		if i%100 == 0 || i == n {
			synctest.Wait()
		}
	}
}

func (r *rig) see(camera string, reason pipeline.Reason) {
	state := pipeline.State{Camera: camera, Time: r.now(), Quality: pipeline.Bad, Reason: reason, Counts: map[string]int{"person": 2}}
	if reason == pipeline.ReasonOK {
		state.Quality = pipeline.Good
	}
	r.State(state)
}

func (r *rig) dock() View       { return r.Cameras()[0] }
func (r *rig) gate() LineTotals { return r.dock().Lines["gate"] }

// next returns nothing if nothing comes.
func (r *rig) next(reader string, limit int) []Event {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Millisecond)
	defer cancel()
	events, _ := r.Reader(reader).Next(ctx, limit)
	return events
}

// drain takes and acknowledges all that a reader is owed.
func (r *rig) drain(reader string) (all []Event) {
	for events := r.next(reader, 500); len(events) > 0; events = r.next(reader, 500) {
		all = append(all, events...)
		r.Reader(reader).Ack(events[len(events)-1].Position)
	}
	return all
}

func ofKind(kind string, events []Event) (found []Event) {
	for _, event := range events {
		if event.Kind == kind {
			found = append(found, event)
		}
	}
	return found
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// accountedFor checks that a camera's seqs rise, and that each up to the last either came or is named by a gap, never both.
func accountedFor(t *testing.T, camera string, events []Event) (lost uint64) {
	t.Helper()
	mentions, last := map[uint64]int{}, uint64(0)
	for _, event := range events {
		if event.Camera != camera {
			continue
		}
		if event.Seq <= last {
			t.Fatalf("seq %d came after %d", event.Seq, last)
		}
		last = event.Seq
		mentions[last]++
		if event.Kind == Gap {
			equal(t, "count of a gap", event.Count, event.To-event.From+1)
			for seq := event.From; seq <= event.To; seq++ {
				mentions[seq]++
			}
			lost += event.Count
		}
	}
	for seq := uint64(1); seq <= max(last, 1); seq++ {
		if mentions[seq] != 1 {
			t.Fatalf("%s's seq %d of %d is accounted for %d times; gaps: %+v", camera, seq, last, mentions[seq], ofKind(Gap, events))
		}
	}
	return lost
}
