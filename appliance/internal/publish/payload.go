package publish

import (
	"encoding/json"
	"slices"
	"time"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/pipeline"
	"gantry/pipeline/vision"
)

const schema = 1

func retained(topic string, body any) (broker.Message, error) {
	payload, err := json.Marshal(body)
	return broker.Message{Topic: topic, Payload: payload, QoS: 1, Retain: true}, err
}

type statusBody struct {
	Schema     int               `json:"schema"`
	Online     bool              `json:"online"`
	Version    string            `json:"version,omitempty"`
	Engine     string            `json:"engine,omitempty"`
	Precision  string            `json:"precision,omitempty"`
	PassedOver []feed.PassedOver `json:"passed_over,omitempty"`
}

// newStatusBody says offline for a nil status.
func newStatusBody(status *feed.Status) *statusBody {
	body := &statusBody{Schema: schema}
	if status != nil {
		body.Online, body.Version, body.Engine, body.Precision = true, status.Version, status.Engine, status.Precision
		body.PassedOver = status.PassedOver
	}
	return body
}

func newBoxBody(box feed.BoxView, epoch string, now time.Time, heartbeat uint64) map[string]any {
	body := map[string]any{
		"schema": schema, "time": timestamp(now), "heartbeat": heartbeat, "valid_for_s": stateValidity.Seconds(), "epoch": epoch,
	}
	for _, tag := range box.Tags() {
		body[tag.Path] = tag.Value
	}
	return body
}

type stateBody struct {
	Schema       int                        `json:"schema"`
	Camera       string                     `json:"camera"`
	Title        string                     `json:"title,omitempty"`
	Time         string                     `json:"time"`
	Heartbeat    uint64                     `json:"heartbeat"`
	ValidForS    float64                    `json:"valid_for_s"`
	Epoch        string                     `json:"epoch"`
	Quality      pipeline.Quality           `json:"quality"`
	Reason       string                     `json:"reason"`
	ReasonCode   int                        `json:"reason_code"`
	BlindSeconds float64                    `json:"blind_seconds"`
	Warnings     warningsBody               `json:"warnings"`
	Counts       map[string]int             `json:"counts"`
	Zones        map[string]zoneBody        `json:"zones"`
	Lines        map[string]feed.LineTotals `json:"lines"`
	Rules        map[string]*bool           `json:"rules"`
	Classifiers  map[string]classBody       `json:"classifiers,omitempty"`
}

// classBody's zero value says that nothing is known.
type classBody struct {
	Label      *string  `json:"label"`
	ClassID    *int     `json:"class_id"`
	Confidence *float64 `json:"confidence"`
}

type warningsBody struct {
	Frozen  bool `json:"frozen"`
	Covered bool `json:"covered"`
	Dark    bool `json:"dark"`
	Blurred bool `json:"blurred"`
	Moved   bool `json:"moved"`
}

// zoneBody's zero value says that nothing is known.
type zoneBody struct {
	Count    *int           `json:"count"`
	Occupied *bool          `json:"occupied"`
	ByLabel  map[string]int `json:"by_label"`
}

func newStateBody(view feed.View, heartbeat uint64) stateBody {
	state := view.State
	warns := func(fault pipeline.Reason) bool { return slices.Contains(state.Warnings, fault) }
	body := stateBody{
		Schema: schema, Camera: view.Camera.Name, Title: view.Camera.Title, Time: timestamp(state.Time), Heartbeat: heartbeat,
		ValidForS: stateValidity.Seconds(), Epoch: view.Epoch, Quality: state.Quality,
		Reason: state.Reason.String(), ReasonCode: state.Reason.Code(),
		BlindSeconds: float64(state.Blind.Milliseconds()) / 1000,
		Warnings: warningsBody{
			Frozen: warns(pipeline.ReasonFrozen), Covered: warns(pipeline.ReasonCovered), Dark: warns(pipeline.ReasonDark),
			Blurred: warns(pipeline.ReasonBlurred), Moved: warns(pipeline.ReasonMoved),
		},
		Zones: map[string]zoneBody{}, Lines: view.Lines, Rules: map[string]*bool{}, Classifiers: map[string]classBody{},
	}
	if state.Quality != pipeline.Good {
		state.Counts, state.Zones, state.Rules, state.Classes = nil, nil, nil, nil
	}
	body.Counts = state.Counts
	for _, zone := range view.Camera.Zones {
		body.Zones[zone.Name] = zoneBody{}
		if now, known := state.Zones[zone.Name]; known {
			body.Zones[zone.Name] = zoneBody{Count: &now.Count, Occupied: &now.Occupied, ByLabel: now.ByLabel}
		}
	}
	for _, rule := range view.Camera.Rules {
		body.Rules[rule.Name] = nil
		if raised, known := state.Rules[rule.Name]; known {
			body.Rules[rule.Name] = &raised
		}
	}
	for _, classifier := range view.Camera.Classifiers {
		var answer classBody
		if class, known := state.Classes[classifier.Name]; known {
			if answer.Confidence = new(feed.Thousandths(class.Confidence)); class.ID >= 0 {
				answer.Label, answer.ClassID = &class.Label, &class.ID
			}
		}
		body.Classifiers[classifier.Name] = answer
	}
	return body
}

type detectionsBody struct {
	Schema     int                `json:"schema"`
	Camera     string             `json:"camera"`
	Frame      uint64             `json:"frame"`
	Time       string             `json:"time"`
	Width      int                `json:"width"`
	Height     int                `json:"height"`
	Model      string             `json:"model"`
	LatencyMs  float64            `json:"latency_ms"`
	Detections []vision.Detection `json:"detections"`
}

func detectionsPayload(result pipeline.Result) ([]byte, error) {
	return json.Marshal(detectionsBody{
		Schema: schema, Camera: result.Camera, Frame: result.Frame, Time: timestamp(result.Time),
		Width: result.Width, Height: result.Height, Model: result.Model,
		LatencyMs: float64(result.Latency.Microseconds()) / 1000, Detections: result.Detections,
	})
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
