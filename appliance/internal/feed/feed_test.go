package feed

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/pipeline"
)

func TestEventsAreOwedUntilAcknowledged(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 3)
		r.setClock(r.now().Add(-time.Hour))
		r.cross("yard", 2)
		first := r.next("mqtt", 10)
		equal(t, "events", len(first), 5)
		equal(t, "the last one's seq", first[4].Seq, 2)
		equal(t, "the third one's total", first[2].Total, 3)
		equal(t, "events before a rewind", len(r.next("mqtt", 10)), 0)

		r.Reader("mqtt").Ack(first[1].Position)
		r.Reader("mqtt").Rewind()
		equal(t, "the first after a rewind", r.next("mqtt", 1)[0], first[2])
		equal(t, "backlog", r.Reader("mqtt").Backlog(), 3)

		epoch := r.Epoch()
		r.pass(tickPeriod)
		r.crash()
		r.start()
		equal(t, "epoch", r.Epoch(), epoch)
		if again := r.drain("mqtt"); !reflect.DeepEqual(again[:3], first[2:]) {
			t.Fatalf("after a crash came %+v, want %+v", again, first[2:])
		}
		equal(t, "total", r.gate().ByLabel["person"], Totals{In: 3})
		equal(t, "backlog", r.Box().Backlog, 0)
	})
}

func TestAckCoversOnlyWhatWasHandedOut(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 5)
		r.next("mqtt", 2)
		r.Reader("mqtt").Ack(1000)
		equal(t, "events left", len(r.drain("mqtt")), 3)
	})
}

func TestNextDrainsAfterItsContextEnds(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.Stop()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		events, _ := r.Reader("mqtt").Next(ctx, 10)
		equal(t, "stopped cameras", len(events), 2)
		_, err := r.Reader("mqtt").Next(ctx, 10)
		equal(t, "error", err, context.Canceled)
		r.Close()
		_, err = r.Reader("mqtt").Next(t.Context(), 10)
		equal(t, "error", err, ErrClosed)
	})
}

func TestWhatLeavesTheConfigKeepsItsTotals(t *testing.T) {
	for name, change := range map[string]func(*Camera){
		"camera": func(c *Camera) { c.Name = "other" },
		"line":   func(c *Camera) { c.Lines = nil },
		"label":  func(c *Camera) { c.Lines[0].Labels = []string{"truck"} },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.cross("dock", 3)
				r.stop()
				change(&r.config.Cameras[0])
				r.start()
				equal(t, "shown while away", r.gate().ByLabel["person"].In, 0)
				r.stop()
				r.config.Cameras[0] = testCamera("dock")
				r.start()
				r.cross("dock", 1)
				equal(t, "total", r.gate().ByLabel["person"].In, 4)
				equal(t, "lost", accountedFor(t, "dock", r.drain("mqtt")), 0)
			})
		})
	}
}

func TestResetClearsOnlySinceReset(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 3)
		equal(t, "error", r.Do(Command{Name: ResetTotals, Camera: "dock", Line: "door", By: "local"}), nil)
		equal(t, "since_reset of another line", r.gate().SinceReset.In, 3)
		equal(t, "error", r.Do(Command{Name: ResetTotals, Camera: "dock", By: "mqtt"}), nil)
		r.crash()
		r.start()
		equal(t, "since_reset", r.gate().SinceReset, Totals{})
		equal(t, "total", r.gate().In, 3)
		resets := ofKind(TotalsReset, r.drain("mqtt"))
		equal(t, "resets", len(resets), 3)
		equal(t, "cleared", *resets[1].Cleared, Totals{In: 3})
		equal(t, "by", resets[1].By, "mqtt")
	})
}

func TestBadCommandsChangeNothing(t *testing.T) {
	var accepted []string
	inRig(t, func(t *testing.T, r *rig) {
		for _, command := range []Command{
			{Name: "reboot", Camera: "dock"}, {Name: ResetTotals}, {Name: AcceptView, Camera: "roof"}, {Name: ResetTotals, Camera: "dock", Line: "bay"},
		} {
			equal(t, "refused", errors.Is(r.Do(command), ErrBadCommand), true)
		}
		equal(t, "events", len(r.drain("mqtt")), 0)
		equal(t, "error", r.Do(Command{Name: AcceptView, Camera: "yard"}), nil)
		equal(t, "accepted", strings.Join(accepted, ","), "yard")
	}, func(c *Config) { c.AcceptView = func(camera string) { accepted = append(accepted, camera) } })
}

func TestNumbersOutlastACrash(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		equal(t, "error", r.SetNumber("bdSeq", 9), nil)
		r.crash()
		r.start()
		equal(t, "number", r.Number("bdSeq"), 9)
	})
}

func TestWatcherKeepsTheNewestChanges(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		w := r.Watch()
		defer w.Close()
		views, boxChanged := w.Take()
		equal(t, "first views", len(views), 2)
		equal(t, "box changed", boxChanged, true)
		for n := range 40 {
			r.State(pipeline.State{Camera: "dock", Quality: pipeline.Good, Counts: map[string]int{"person": n}})
		}
		views, _ = w.Take()
		equal(t, "views", len(views), unsentLimit)
		equal(t, "oldest count", views[0].State.Counts["person"], 8)
		equal(t, "overtaken", w.Overtaken(), 8)

		r.cross("dock", 1)
		r.pass(tickPeriod)
		views, boxChanged = w.Take()
		equal(t, "total", views[0].Lines["gate"].In, 1)
		equal(t, "count beside it", views[0].State.Counts["person"], 39)
		equal(t, "box changed by a backlog", boxChanged, true)
	})
}

func TestMetrics(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(r.Collector())
		r.cross("dock", 4)
		r.RefusedCommand()
		families, err := registry.Gather()
		equal(t, "error", err, nil)
		values := map[string]float64{}
		for _, family := range families {
			values[family.GetName()] = family.Metric[0].GetGauge().GetValue() + family.Metric[0].GetCounter().GetValue()
		}
		equal(t, "backlog", values["gantry_store_backlog"], 4)
		equal(t, "bad commands", values["gantry_bad_commands_total"], 1)
	})
}

func TestFolderMustBeUsableAndOurs(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		for dir, want := range map[string]string{r.config.Dir: "in use by another gantry", filepath.Join(r.path(), "below"): "not a directory"} {
			if _, err := Open(testConfig(dir)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("error is %v, want %q", err, want)
			}
		}
	})
}

func TestCopiesOfAStoreGiveOtherIDs(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		twin := t.TempDir()
		equal(t, "error", os.CopyFS(twin, os.DirFS(r.config.Dir)), nil)
		r.cross("dock", 1)
		first := r.drain("mqtt")[0]
		r.stop()
		r.config.Dir = twin
		r.start()
		r.cross("dock", 1)
		second := r.drain("mqtt")[0]
		equal(t, "same seq and epoch", first.Seq == second.Seq && first.Epoch == second.Epoch, true)
		equal(t, "same id", first.ID == second.ID, false)
	})
}
