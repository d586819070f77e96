package feed

import (
	"encoding/json"
	"math"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/count"
)

// The kinds of event that the feed makes itself. The others are count.Kind's.
const (
	QualityChanged = "quality_changed"
	TotalsReset    = "totals_reset"
	Gap            = "gap"
)

const (
	schema     = 1
	timeLayout = "2006-01-02T15:04:05.000Z"
	in, out    = count.In, count.Out
)

// Evidence holds the addresses of an event's pictures and clip. Each is "" if there is none.
type Evidence struct {
	Snapshot  string `json:"snapshot,omitempty"`
	Annotated string `json:"annotated,omitempty"`
	Clip      string `json:"clip,omitempty"`
}

// Event is something that happened at a camera. Its JSON is both published and stored.
type Event struct {
	ID     string    `json:"id"`
	Epoch  string    `json:"epoch"`
	Seq    uint64    `json:"seq"`
	Time   time.Time `json:"-"`
	Camera string    `json:"camera"`
	Kind   string    `json:"kind"`

	Line      string        `json:"line,omitempty"`
	Direction string        `json:"direction,omitempty"`
	Zone      string        `json:"zone,omitempty"`
	Rule      string        `json:"rule,omitempty"`
	Label     string        `json:"label,omitempty"`
	Track     uint64        `json:"track,omitempty"`
	Box       [4]float32    `json:"box,omitzero"`
	Total     uint64        `json:"total,omitempty"`
	Dwell     time.Duration `json:"-"`

	Quality         pipeline.Quality `json:"quality,omitempty"`
	Reason          string           `json:"reason,omitempty"`
	ReasonCode      int              `json:"-"`
	PreviousQuality pipeline.Quality `json:"previous_quality,omitempty"`
	PreviousReason  string           `json:"previous_reason,omitempty"`
	// Skipped counts the changes of a flapping camera, since its previous quality_changed, that got no event.
	Skipped int `json:"skipped,omitempty"`
	// Unclean marks the quality_changed that stands for a crash or a power cut.
	Unclean bool `json:"unclean,omitempty"`

	// By says who reset a line, and Cleared what its since_reset held.
	By      string  `json:"by,omitempty"`
	Cleared *Totals `json:"cleared,omitempty"`

	// A gap says that Reader lost Count events, from seq From to seq To, of LostEpoch if that is not "".
	From      uint64 `json:"from,omitempty"`
	To        uint64 `json:"to,omitempty"`
	Count     uint64 `json:"count,omitempty"`
	Reader    string `json:"reader,omitempty"`
	LostEpoch string `json:"lost_epoch,omitempty"`

	Evidence Evidence `json:"evidence,omitzero"`

	// Position orders the events of all cameras in the store. It rises, though not always by one.
	Position uint64 `json:"-"`
}

// eventFields is Event without its methods.
type eventFields Event

type payload struct {
	Schema int `json:"schema"`
	eventFields
	Time       string  `json:"time"`
	DwellS     float64 `json:"dwell_s,omitempty"`
	ReasonCode *int    `json:"reason_code,omitempty"`
}

// MarshalJSON returns the published payload.
func (e Event) MarshalJSON() ([]byte, error) { return json.Marshal(e.payload()) }

func (e Event) payload() payload {
	p := payload{Schema: schema, eventFields: eventFields(e), Time: e.Time.UTC().Format(timeLayout), DwellS: seconds(e.Dwell)}
	if e.Kind == QualityChanged {
		p.ReasonCode = &e.ReasonCode
	}
	for _, edge := range e.Box {
		// JSON has no such numbers, and the event matters more than its box.
		if math.IsNaN(float64(edge)) || math.IsInf(float64(edge), 0) {
			p.Box = [4]float32{}
		}
	}
	return p
}

// UnmarshalJSON reads a published payload.
func (e *Event) UnmarshalJSON(data []byte) error {
	var p payload
	err := json.Unmarshal(data, &p)
	if err != nil {
		return err
	}
	*e = Event(p.eventFields)
	e.Dwell = time.Duration(math.Round(p.DwellS*1000)) * time.Millisecond
	if p.ReasonCode != nil {
		e.ReasonCode = *p.ReasonCode
	}
	e.Time, err = time.Parse(timeLayout, p.Time)
	return err
}
