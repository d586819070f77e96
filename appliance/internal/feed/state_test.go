package feed

import (
	"testing"
	"time"

	"gantry/pipeline"
)

func TestQualityEvents(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		for _, reason := range []pipeline.Reason{pipeline.ReasonStarting, pipeline.ReasonOK, pipeline.ReasonOK, pipeline.ReasonCovered} {
			r.see("dock", reason)
		}
		equal(t, "has counts while covered", r.dock().State.Counts != nil, false)
		r.see("yard", pipeline.ReasonDetectorFailed)
		r.SetStatus(&Status{})
		r.Stop()
		r.see("dock", pipeline.ReasonOK)
		equal(t, "reason after Stop", r.dock().State.Reason, pipeline.ReasonStopped)
		equal(t, "status", r.Box().Status, nil)
		var chain string
		for _, e := range r.drain("mqtt") {
			chain += e.Evidence.Snapshot + ":" + e.PreviousReason + ">" + e.Reason + " "
		}
		equal(t, "events", chain, "dock:starting>ok dock:ok>covered yard:starting>detector_failed dock:covered>stopped ")
		r.restart()
		equal(t, "events after a clean stop", len(ofKind(QualityChanged, r.drain("mqtt"))), 0)
	}, func(c *Config) {
		c.QualityEvidence = func(camera string, _ time.Time) Evidence { return Evidence{Snapshot: camera} }
	})
}

func TestAFlappingCameraIsRationedButNotHidden(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		const changes = 600
		for i := range changes {
			reason := []pipeline.Reason{pipeline.ReasonOK, pipeline.ReasonOffline}[i%2]
			r.see("dock", reason)
			equal(t, "state", r.dock().State.Reason, reason)
			r.pass(100 * time.Millisecond)
		}
		r.pass(flapPeriod + tickPeriod)
		events, told := r.drain("mqtt"), 0
		for _, event := range events {
			told += 1 + event.Skipped
		}
		equal(t, "few events", len(events) <= flapBurst+7, true)
		equal(t, "changes told of", told, changes)
		equal(t, "last reason", events[len(events)-1].Reason, "offline")
	})
}

func TestACrashShowsAsBadQuality(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.see("dock", pipeline.ReasonOK)
		r.drain("mqtt")
		r.pass(time.Minute + 4*time.Second)
		died := r.now()
		r.crash()
		r.pass(time.Hour)
		r.start()
		events := r.drain("mqtt")
		equal(t, "events", len(events), 1)
		e := events[0]
		equal(t, "a change from good to bad", e.Unclean && e.PreviousQuality == pipeline.Good && e.Quality == pipeline.Bad, true)
		equal(t, "dated just before the crash", !e.Time.After(died) && died.Sub(e.Time) <= checkpointPeriod, true)
	})
}

func TestBlindTimeIncludesDownTimeAndNeverFalls(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for name, test := range map[string]struct {
		crash, reboot     bool
		down, step, added time.Duration
	}{
		"clean stop":                {down: time.Hour, added: time.Hour},
		"crash":                     {crash: true, down: time.Minute, added: time.Minute},
		"clock forward":             {down: time.Minute, step: year, added: time.Minute},
		"reboot":                    {reboot: true, down: time.Hour, added: time.Hour},
		"power cut with clock back": {crash: true, reboot: true, down: time.Hour, step: -20 * year, added: 9 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.pass(3 * time.Second)
				r.see("dock", pipeline.ReasonOK)
				r.pass(time.Minute)
				r.see("dock", pipeline.ReasonDark)
				r.pass(7 * time.Second)
				equal(t, "blind time", r.dock().State.Blind, 10*time.Second)
				if test.crash {
					r.crash()
				} else {
					r.stop()
				}
				r.pass(test.down)
				r.setClock(r.now().Add(test.step))
				if test.reboot {
					r.reboot()
				}
				r.start()
				equal(t, "blind time added", r.dock().State.Blind-10*time.Second, test.added)
			})
		})
	}
}

func TestAPausedProcessIsBlind(t *testing.T) {
	for name, first := range map[string]func(*rig){
		"a poll":  func(*rig) {},
		"a tick":  func(r *rig) { r.pass(tickPeriod) },
		"a state": func(r *rig) { r.see("dock", pipeline.ReasonOffline) },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				r.see("dock", pipeline.ReasonOK)
				r.pass(time.Minute)
				equal(t, "blind time", r.dock().State.Blind, 0)
				r.paused.Add(int64(time.Hour))
				first(r)
				equal(t, "blind time", r.dock().State.Blind.Truncate(time.Minute), time.Hour)
				equal(t, "blind time of a camera that was blind already", r.Cameras()[1].State.Blind.Truncate(time.Minute), 61*time.Minute)
				r.restart()
				equal(t, "stored blind time", r.dock().State.Blind.Truncate(time.Minute), time.Hour)
			})
		})
	}
}
