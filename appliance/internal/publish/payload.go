package publish

import (
	"encoding/json"
	"time"

	"gantry/pipeline"
	"gantry/pipeline/vision"
)

const schema = 1

func statusTopic(prefix string) string { return prefix + "/status" }

func stateTopic(prefix, camera string) string { return prefix + "/cameras/" + camera + "/state" }

func detectionsTopic(prefix, camera string) string {
	return prefix + "/cameras/" + camera + "/detections"
}

// message is a retained message. A nil body clears its topic.
type message struct {
	topic string
	body  any
}

func (m message) payload() ([]byte, error) {
	if m.body == nil {
		return nil, nil
	}
	return json.Marshal(m.body)
}

type statusBody struct {
	Schema     int          `json:"schema"`
	Online     bool         `json:"online"`
	Version    string       `json:"version,omitempty"`
	Engine     string       `json:"engine,omitempty"`
	Precision  string       `json:"precision,omitempty"`
	PassedOver []PassedOver `json:"passed_over,omitempty"`
}

// statusMessage says offline for a nil status.
func statusMessage(prefix string, status *Status) message {
	body := statusBody{Schema: schema}
	if status != nil {
		body.Online, body.Version, body.Engine, body.Precision = true, status.Version, status.Engine, status.Precision
		body.PassedOver = status.PassedOver
	}
	return message{statusTopic(prefix), body}
}

type stateBody struct {
	Schema       int              `json:"schema"`
	Camera       string           `json:"camera"`
	Title        string           `json:"title,omitempty"`
	Time         string           `json:"time"`
	Heartbeat    uint64           `json:"heartbeat"`
	ValidForS    float64          `json:"valid_for_s"`
	Epoch        string           `json:"epoch"`
	Quality      pipeline.Quality `json:"quality"`
	Reason       string           `json:"reason"`
	ReasonCode   int              `json:"reason_code"`
	BlindSeconds float64          `json:"blind_seconds"`
	Counts       map[string]int   `json:"counts"`
}

func newStateBody(state pipeline.State, title, epoch string, heartbeat uint64) stateBody {
	body := stateBody{
		Schema: schema, Camera: state.Camera, Title: title, Time: timestamp(state.Time), Heartbeat: heartbeat,
		ValidForS: stateValidity.Seconds(), Epoch: epoch, Quality: state.Quality,
		Reason: state.Reason.String(), ReasonCode: state.Reason.Code(),
		BlindSeconds: float64(state.Blind.Milliseconds()) / 1000,
	}
	if state.Quality == pipeline.Good {
		body.Counts = state.Counts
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
