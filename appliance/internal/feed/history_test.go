package feed

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

func (r *rig) history(filter Filter, after, before uint64) (events []Event) {
	r.t.Helper()
	for event, err := range r.History(r.t.Context(), filter, after, before) {
		if err != nil {
			r.t.Fatal(err)
		}
		events = append(events, event)
	}
	return events
}

func countsDown(t *testing.T, events []Event, from, to uint64) {
	t.Helper()
	equal(t, "the number of events", uint64(len(events)), from-to+1)
	for i, event := range events {
		equal(t, "a position", event.Position, from-uint64(i))
	}
}

var crossings = Filter{Kinds: []string{string(count.LineCrossed)}}

func TestHistoryOutlastsAcknowledgementAndRestart(t *testing.T) {
	for _, readers := range [][]string{nil, {"mqtt"}} {
		inRig(t, func(t *testing.T, r *rig) {
			const n = historyStep + 5
			r.cross("dock", n)
			for _, reader := range readers {
				r.drain(reader)
			}
			r.restart()
			countsDown(t, r.history(crossings, 0, 0), n, 1)
			countsDown(t, r.history(crossings, 3, 9), 8, 4)
		}, func(c *Config) { c.Readers = readers })
	}
}

func TestHistoryEndsAtTheSizeCap(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		span, err := r.Span(t.Context())
		equal(t, "an empty store's span", span, Span{})
		equal(t, "its error", err, nil)
		for range 10 {
			r.cross("dock", 100)
			r.drain("mqtt")
			r.pass(time.Second)
		}
		events := r.history(Filter{}, 0, 0)
		oldest := events[len(events)-1]
		countsDown(t, events, 1000, oldest.Position)
		span, _ = r.Span(t.Context())
		if oldest.Position == 1 || span.Newest != 1000 || !span.Since.Equal(oldest.Time) {
			t.Errorf("the span is %+v, and the oldest event %+v", span, oldest)
		}
		equal(t, "events lost to history", r.Reader("mqtt").lost, 0)
	}, smallStore)
}

func TestHistoryHoldsWhatAFailedDiskLacks(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 10)
		r.failWith(errors.New("input/output error"))
		r.cross("dock", historyStep+10)
		countsDown(t, r.history(crossings, 0, 0), historyStep+20, 1)
		countsDown(t, r.history(crossings, 12, 15), 14, 13)
	})
}

func TestASearchOfAHungDiskFails(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		defer r.hang()()
		r.cross("dock", 1)
		_, err := r.Span(t.Context())
		equal(t, "the error", err, errHung)
	})
}

func TestAPausedSearchHoldsUpNothing(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", historyStep+100)
		seen := 0
		for _, err := range r.History(t.Context(), crossings, 0, 0) {
			equal(t, "the error", err, nil)
			if seen++; seen > 1 {
				continue
			}
			// This replaces the file, and takes every event that the search has yet to fetch.
			equal(t, "a reload's error", r.Reconfigure(r.config.Cameras, Shifts{}, nil, MinBytes), nil)
			r.cross("dock", 1)
			equal(t, "the stored total", r.gate().In, historyStep+101)
		}
		equal(t, "the events seen", seen, historyStep)
	})
}

func TestFiltersMatchWholeValues(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		start := r.now()
		at := func(seconds time.Duration) time.Time { return start.Add(seconds * time.Second) }
		const odd = `<a> "line":"gate" \ ü`
		r.Record("dock", at(1), crossing, Evidence{})
		r.Record("yard", at(3), count.Event{Kind: count.ZoneEntered, Zone: "gate2", Label: odd}, Evidence{})
		r.Record("dock", at(2), count.Event{Kind: count.RuleRaised, Rule: odd, Zone: "bay", Label: `"time":"1999`}, Evidence{})
		r.see("yard", pipeline.ReasonOffline)
		synctest.Wait()
		for name, c := range map[string]struct {
			filter Filter
			want   []uint64
		}{
			"none":            {Filter{}, []uint64{4, 3, 2, 1}},
			"camera":          {Filter{Cameras: []string{"dock"}}, []uint64{3, 1}},
			"line":            {Filter{Rules: []string{"gate"}}, []uint64{1}},
			"zone of a rule":  {Filter{Rules: []string{"bay", "gate2"}}, []uint64{3, 2}},
			"odd name":        {Filter{Rules: []string{odd}}, []uint64{3}},
			"kind and rule":   {Filter{Rules: []string{"gate"}, Kinds: []string{"zone_entered"}}, nil},
			"from and to":     {Filter{From: at(2), To: at(3)}, []uint64{3}},
			"part of a ms":    {Filter{From: at(2).Add(1), To: at(3).Add(1)}, []uint64{2}},
			"the end of time": {Filter{From: at(3), To: time.Date(9999, 12, 31, 23, 59, 59, 999999999, time.UTC)}, []uint64{2}},
			"blind spells":    {Filter{Rules: []string{"gate"}, BlindSpells: []string{"yard"}}, []uint64{4, 1}},
			"another's":       {Filter{Rules: []string{"gate"}, BlindSpells: []string{"dock"}}, []uint64{1}},
		} {
			var got []uint64
			for _, event := range r.history(c.filter, 0, 0) {
				got = append(got, event.Position)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: found %v, want %v", name, got, c.want)
			}
		}
	})
}

// BenchmarkSearch is the worst case, a filter that nothing passes, beside taking every event.
func BenchmarkSearch(b *testing.B) {
	const events = 100_000
	f, err := Open(testConfig(b.TempDir()))
	equal(b, "the error", err, nil)
	defer f.Close()
	for i := range events {
		if f.Record("dock", time.Now(), crossing, Evidence{}); i%5000 == 4999 {
			equal(b, "the error", f.flush(), nil)
		}
	}
	for name, filter := range map[string]Filter{"none": {Rules: []string{"door"}, From: time.Unix(1, 0)}, "all": {}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for _, err := range f.History(b.Context(), filter, 0, 0) {
					equal(b, "the error", err, nil)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*events), "ns/event")
		})
	}
}
