package feed

import (
	"fmt"
	"maps"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

// ledger is what the store keeps of one camera. Nothing leaves it when a line or a label leaves the config.
type ledger struct {
	Seq   uint64                `json:"seq"`
	Lines map[string]LineTotals `json:"lines"`
	// Quality and Reason are those of the last quality_changed event.
	Quality pipeline.Quality `json:"quality"`
	Reason  pipeline.Reason  `json:"reason_code"`
	// Blind is the blind time up to the store's age Since. It has grown from then on unless Seeing.
	Blind  time.Duration `json:"blind_ns"`
	Since  time.Duration `json:"since_ns"`
	Seeing bool          `json:"seeing"`
}

func newLedger(age time.Duration) ledger {
	return ledger{Lines: map[string]LineTotals{}, Quality: pipeline.Bad, Reason: pipeline.ReasonStarting, Since: age}
}

// totals returns a copy that shares nothing.
func (l *ledger) totals() map[string]LineTotals {
	lines := maps.Clone(l.Lines)
	for name, line := range lines {
		line.ByLabel = maps.Clone(line.ByLabel)
		lines[name] = line
	}
	return lines
}

func (l *ledger) blindAt(age time.Duration) time.Duration {
	if l.Seeing {
		return l.Blind
	}
	return l.Blind + age - l.Since
}

func (l *ledger) setSeeing(seeing bool, age time.Duration) {
	l.Blind, l.Since, l.Seeing = l.blindAt(age), age, seeing
}

func (t Totals) plusOne(direction string) Totals {
	if direction == in {
		t.In++
	} else {
		t.Out++
	}
	return t
}

// count raises the totals that an event raises, and returns it yet to be numbered.
func (l *ledger) count(at time.Time, seen count.Event) Event {
	event := Event{
		Time: at, Kind: string(seen.Kind), Line: seen.Line, Direction: seen.Direction, Zone: seen.Zone, Rule: seen.Rule,
		Label: seen.Label, Track: seen.Track, Box: seen.Box, Dwell: seen.Dwell,
	}
	if seen.Kind != count.LineCrossed {
		return event
	}
	line := l.Lines[seen.Line]
	if line.ByLabel == nil {
		line.ByLabel = map[string]Totals{}
	}
	line.Totals, line.SinceReset = line.plusOne(seen.Direction), line.SinceReset.plusOne(seen.Direction)
	line.ByLabel[seen.Label] = line.ByLabel[seen.Label].plusOne(seen.Direction)
	l.Lines[seen.Line] = line
	event.Total = line.Out
	if seen.Direction == in {
		event.Total = line.In
	}
	return event
}

func (l *ledger) changeQuality(at time.Time, quality pipeline.Quality, reason pipeline.Reason) Event {
	event := Event{
		Time: at, Kind: QualityChanged, Quality: quality, Reason: reason.String(), ReasonCode: reason.Code(),
		PreviousQuality: l.Quality, PreviousReason: l.Reason.String(),
	}
	l.Quality, l.Reason = quality, reason
	return event
}

func (l *ledger) reset(at time.Time, name, by string) Event {
	line := l.Lines[name]
	cleared := line.SinceReset
	line.SinceReset = Totals{}
	l.Lines[name] = line
	return Event{Time: at, Kind: TotalsReset, Line: name, By: by, Cleared: &cleared}
}

// Numberer makes events as a Feed does, but in memory and with ids that are the same in every run.
type Numberer struct {
	epoch   string
	ledgers map[string]*ledger
}

// NewNumberer starts every camera at seq 1, with no totals, as bad and starting.
func NewNumberer(epoch string) *Numberer {
	return &Numberer{epoch: epoch, ledgers: map[string]*ledger{}}
}

func (n *Numberer) ledger(camera string) *ledger {
	if n.ledgers[camera] == nil {
		n.ledgers[camera] = new(newLedger(0))
	}
	return n.ledgers[camera]
}

func (n *Numberer) number(camera string, event Event) Event {
	l := n.ledger(camera)
	l.Seq++
	event.ID, event.Epoch, event.Camera, event.Seq = fmt.Sprintf("%s-%s-%d", n.epoch, camera, l.Seq), n.epoch, camera, l.Seq
	return event
}

// Event gives an event its seq, id and total.
func (n *Numberer) Event(camera string, at time.Time, event count.Event) Event {
	return n.number(camera, n.ledger(camera).count(at, event))
}

// Quality returns a quality_changed event, if the state is such a change.
func (n *Numberer) Quality(state pipeline.State) (Event, bool) {
	l := n.ledger(state.Camera)
	if state.Quality == l.Quality && state.Reason == l.Reason {
		return Event{}, false
	}
	return n.number(state.Camera, l.changeQuality(state.Time, state.Quality, state.Reason)), true
}
