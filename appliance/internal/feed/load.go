package feed

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/spool"
	"gantry/pipeline"
)

// The keys of the store's values, each of which is JSON.
const (
	headKey      = "head"
	cameraPrefix = "camera/"
	readerPrefix = "reader/"
)

// head is what the store keeps of the box.
type head struct {
	Epoch string `json:"epoch"`
	// Last is the newest event's position.
	Last uint64 `json:"last"`
	// Running is cleared by Stop.
	Running bool `json:"running"`
	// The store's age and the clocks, at the last write.
	Age    time.Duration `json:"age_ns"`
	Wall   time.Time     `json:"wall"`
	Boot   string        `json:"boot"`
	Uptime time.Duration `json:"uptime_ns"`
	// ShiftsMet holds the recent shift changes, in Unix seconds.
	ShiftsChecked time.Time         `json:"shifts_checked"`
	ShiftsMet     []int64           `json:"shifts_met"`
	Numbers       map[string]uint64 `json:"numbers"`
}

// contents is a store's values. With no epoch, it stands for a store yet to be made.
type contents struct {
	head    head
	ledgers map[string]ledger
	cursors map[string]cursor
}

func decodeContents(values map[string][]byte) (contents, error) {
	c := contents{ledgers: map[string]ledger{}, cursors: map[string]cursor{}}
	err := json.Unmarshal(values[headKey], &c.head)
	for key, data := range values {
		if name, ok := strings.CutPrefix(key, cameraPrefix); ok && err == nil {
			l := newLedger(0)
			err = json.Unmarshal(data, &l)
			c.ledgers[name] = l
		} else if name, ok := strings.CutPrefix(key, readerPrefix); ok && err == nil {
			var at cursor
			err = json.Unmarshal(data, &at)
			c.cursors[name] = at
		}
	}
	if err != nil {
		return contents{}, fmt.Errorf("%w: %w", spool.ErrDamaged, err)
	}
	return c, nil
}

// mustJSON is for the feed's own types, whose every value has a JSON form.
func mustJSON(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// restore takes over what an earlier run left. If that showed more than it stored, the totals go on in a new epoch,
// since within one a total never falls and a seq never names two events.
func (f *Feed) restore(stored contents, showedMore bool) {
	f.head = stored.head
	if f.head.Epoch != "" {
		f.ageAtBoot = f.head.Age + f.clock.since(f.head)
	}
	f.ageAtBoot -= f.clock.uptime()
	if f.head.Numbers == nil {
		f.head.Numbers = map[string]uint64{}
	}
	if f.head.Epoch == "" || showedMore {
		f.head.Epoch = rand.Text()
	}
	f.epoch = f.head.Epoch
	for name, l := range stored.ledgers {
		l.setSeeing(false, f.head.Age)
		if showedMore {
			l.Seq = 0
		}
		f.cameras[name] = &camera{name: name, ledger: l, stored: l.totals()}
	}
	for name, at := range stored.cursors {
		f.addReader(name, at.within(stored))
	}
}

// within drops all word of events that were never stored: making room is a write of its own, ahead of theirs.
func (c cursor) within(stored contents) cursor {
	kept := cursor{Acked: min(c.Acked, stored.head.Last)}
	for _, l := range c.Lost {
		if l.ToldAt > stored.head.Last {
			l.ToldAt = 0
		}
		if last := stored.ledgers[l.Camera].Seq; l.Epoch == stored.head.Epoch && l.To > last {
			if l.From > last {
				continue
			}
			l.To, l.Count = last, min(l.Count, last-l.From+1)
		}
		kept.Lost = append(kept.Lost, l)
	}
	return kept
}

// countBacklogs finds what each reader is owed.
func (f *Feed) countBacklogs(file *spool.File) error {
	from := f.head.Last
	for _, r := range f.readers {
		from = min(from, r.Acked)
	}
	return file.Scan(from, func(entry spool.Entry) bool {
		for _, r := range f.readers {
			if entry.Position <= r.Acked {
				continue
			}
			if r.backlog++; entry.Epoch == f.epoch {
				r.settled[entry.Camera] = min(r.settled[entry.Camera], entry.Seq-1)
			}
		}
		return true
	})
}

// camera returns the camera of that name, which it adds if the store has none.
func (f *Feed) camera(name string) *camera {
	if f.cameras[name] == nil {
		f.cameras[name] = &camera{name: name, ledger: newLedger(f.age())}
	}
	return f.cameras[name]
}

// begin applies the config, and makes the events for what happened while the box was down.
func (f *Feed) begin(restored bool) {
	f.setCameras(f.config.Cameras)
	for _, name := range f.config.Readers {
		f.Reader(name)
	}
	if f.head.Running {
		if !restored { // a backup of a running box is no crash
			f.log.Warn("the last run did not stop cleanly", "last_seen", f.head.Wall)
		}
		for _, name := range slices.Sorted(maps.Keys(f.cameras)) {
			f.tellCrash(f.cameras[name])
		}
	}
	f.head.Running, f.due = true, true
	f.checkShifts()
}

func (f *Feed) tellCrash(c *camera) {
	if c.Seq == 0 && c.Reason == pipeline.ReasonStarting || c.Reason == pipeline.ReasonStopped {
		return
	}
	event := c.changeQuality(f.head.Wall, pipeline.Bad, pipeline.ReasonStopped)
	event.Unclean = true
	f.add(c, event)
}
