package feed

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline"
)

// reconfigure applies the rig's config, with these cameras.
func (r *rig) reconfigure(cameras ...Camera) {
	r.t.Helper()
	r.config.Cameras = cameras
	equal(r.t, "the error", r.Reconfigure(cameras, r.config.Shifts, r.config.Readers, r.config.MaxBytes), nil)
}

func TestTotalsReturnWithTheirLineOrCamera(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		epoch := r.Epoch()
		r.see("dock", pipeline.ReasonOK)
		r.cross("dock", 3)
		r.reconfigure(Camera{Name: "dock", Labels: []string{"dog"}, Zones: []Part{{Name: "pen"}}, Lines: []Part{{Name: "flap"}}})
		equal(t, "the lines", fmt.Sprint(r.dock().Lines), fmt.Sprint(map[string]LineTotals{"flap": {}}))
		equal(t, "the reason", r.dock().State.Reason, pipeline.ReasonStarting)
		equal(t, "counts are unknown", r.dock().State.Counts == nil, true)

		r.reconfigure(testCamera("dock"))
		equal(t, "the total", r.gate().ByLabel["person"].In, 3)
		r.see("dock", pipeline.ReasonOK)
		r.Record("dock", r.now(), crossing, Evidence{})
		r.reconfigure()
		r.see("dock", pipeline.ReasonOK)
		r.cross("dock", 1)
		equal(t, "a command is refused", errors.Is(r.Do(Command{Name: ResetTotals, Camera: "dock"}), ErrBadCommand), true)
		equal(t, "cameras", len(r.Cameras()), 0)
		r.pass(time.Minute)

		r.restart()
		r.reconfigure(testCamera("dock"))
		equal(t, "the total", r.gate().In, 4)
		equal(t, "blind time", r.dock().State.Blind, time.Minute)
		equal(t, "the epoch", r.Epoch(), epoch)
		events := r.drain("mqtt")
		accountedFor(t, "dock", events)
		equal(t, "crossings", len(ofKind("line_crossed", events)), 4)
		equal(t, "the last reason", events[len(events)-1].Reason, "stopped")
	})
}

func TestWatchersHearOnlyOfWhatHasChanged(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.see("dock", pipeline.ReasonOK)
		w := r.Watch()
		w.Take()
		r.see("yard", pipeline.ReasonOK)
		r.reconfigure(testCamera("dock"))
		changes := w.TakeChanges()
		equal(t, "the changes", fmt.Sprint(len(changes.Views), len(changes.Cameras), changes.Reconfigured), "0 1 true")

		titled := testCamera("dock")
		titled.Title, titled.Lines[0].ModbusAddress = "Dock 1", 100
		r.reconfigure(titled)
		views, _ := w.Take()
		equal(t, "views", len(views), 1)
		equal(t, "the view", fmt.Sprint(views[0].Camera.Title, views[0].State.Counts), "Dock 1map[person:2]")

		equal(t, "twins are refused", r.Reconfigure([]Camera{{Name: "a"}, {Name: "a"}}, Shifts{}, nil, 0) != nil, true)
		equal(t, "reconfigured", w.TakeChanges().Reconfigured, false)
		r.Stop()
		equal(t, "after a stop", r.Reconfigure(nil, Shifts{}, nil, 0), ErrClosed)
	})
}

func TestReconfigureNeitherWaitsForTheDiskNorShowsWhatItLacks(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 2)
		release := r.hang()
		defer release()
		r.cross("dock", 1)
		began := time.Now()
		r.reconfigure()
		r.reconfigure(testCamera("dock"))
		equal(t, "the wait", time.Since(began), 0)
		equal(t, "the total", r.gate().In, 2)
		release()
		equal(t, "the total", r.gate().In, 3)
	})
}

func TestReadersComeAndGo(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 2)
		r.config.Readers = []string{"sparkplug"}
		r.reconfigure(r.config.Cameras...)
		r.cross("dock", 1)
		equal(t, "the backlog", r.Box().Backlog, 1)
		r.config.Readers = []string{"mqtt", "sparkplug"}
		r.reconfigure(r.config.Cameras...)
		equal(t, "the backlog", r.Box().Backlog, 3)
		equal(t, "events", fmt.Sprint(len(r.drain("mqtt")), len(r.drain("sparkplug"))), "3 1")
	})
}

func TestNewShiftsResetOnlyFromThenOn(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 2)
		r.pass(time.Second)
		r.setClock(time.Date(2026, 1, 1, 6, 59, 55, 0, time.UTC))
		r.config.Shifts = Shifts{Times: []time.Duration{6 * time.Hour, 7 * time.Hour}, Location: time.UTC}
		r.reconfigure(r.config.Cameras...)
		r.pass(2 * time.Second)
		equal(t, "since the reset", r.gate().SinceReset.In, 2)
		r.pass(5 * time.Second)
		equal(t, "since the reset", r.gate().SinceReset.In, 0)
	})
}

func TestALowerCapShrinksTheOpenStore(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 1500)
		equal(t, "it is large", r.Box().StoreBytes > 2*MinBytes, true)
		r.config.MaxBytes = MinBytes
		r.reconfigure(r.config.Cameras...)
		synctest.Wait()
		r.cross("dock", 200)
		equal(t, "it is small", r.Box().StoreBytes <= MinBytes*11/10, true)
		equal(t, "some are lost", accountedFor(t, "dock", r.drain("mqtt")) > 0, true)
	})
}

func TestAThousandReloadsUnderFireKeepNothing(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		w := r.Watch() // never read
		var cameras sync.WaitGroup
		for _, name := range []string{"dock", "yard"} {
			cameras.Go(func() {
				for range 500 {
					r.see(name, pipeline.ReasonOK)
					r.Record(name, r.now(), crossing, Evidence{})
				}
			})
		}
		for i := range 1000 {
			other := testCamera([]string{"yard", "yard", "shed"}[i%3])
			other.Lines[1].Name = fmt.Sprint("door", i)
			r.reconfigure(testCamera("dock"), other)
		}
		cameras.Wait()
		r.reconfigure(testCamera("dock"))
		events := r.drain("mqtt")
		accountedFor(t, "dock", events)
		equal(t, "the total", r.gate().In, 500)
		equal(t, "what is kept", fmt.Sprint(len(r.cameras), len(w.unsent), len(r.readers), len(r.cameras["shed"].Lines)), "3 1 1 0")
		for _, event := range ofKind(QualityChanged, events) {
			equal(t, "the unchanged camera blinked", event.Camera == "dock" && event.Quality != pipeline.Good, false)
		}
	})
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestASnapshotIsOneMomentAndHoldsUpNothing(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 200)
		r.Record("dock", r.now(), crossing, Evidence{})
		var copied bytes.Buffer
		equal(t, "the error", r.Snapshot(writerFunc(func(p []byte) (int, error) {
			before := r.gate().In
			r.cross("dock", 1)
			equal(t, "the total during a copy", r.gate().In, before+1)
			return copied.Write(p)
		})), nil)
		files, _ := os.ReadDir(r.config.Dir)
		equal(t, "files", len(files), 1)

		r.failWith(syscall.EIO)
		equal(t, "a failing disk is told", errors.Is(r.Snapshot(&bytes.Buffer{}), syscall.EIO), true)
		r.fault.Store(nil)
		r.stop()
		equal(t, "after Close", errors.Is(r.Snapshot(&bytes.Buffer{}), ErrClosed), true)

		r.config.Dir = t.TempDir()
		equal(t, "the error", os.WriteFile(filepath.Join(r.config.Dir, storeFile), copied.Bytes(), 0o600), nil)
		r.start()
		equal(t, "the copy's total", r.gate().In, 201)
		equal(t, "the copy's crossings", len(ofKind("line_crossed", r.drain("mqtt"))), 201)
	})
}
