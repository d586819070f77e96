package live

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"gantry/appliance/internal/still"
	"gantry/pipeline/vision"
)

// header is what every viewer is told of a picture.
type header struct {
	Camera string    `json:"camera"`
	Size   string    `json:"size"`
	Frame  uint64    `json:"frame"`
	Time   time.Time `json:"time"`
	// Width and Height are the source's, which the boxes refer to.
	Width      int                `json:"width"`
	Height     int                `json:"height"`
	LatencyMs  float64            `json:"latency_ms"`
	Unchanged  bool               `json:"unchanged"`
	Detections []vision.Detection `json:"detections"`
}

// frame is an encoded picture, in no pooled memory. Viewers share it, and nobody changes it.
type frame struct {
	time         time.Time
	header, jpeg []byte
}

func newFrame(from *offer, s size) (*frame, error) {
	canvas, err := still.Shrink(from.picture.Picture, sizes[s].longest)
	if err != nil {
		return nil, err
	}
	r := from.result
	f := &frame{time: r.Time}
	if f.jpeg, err = still.JPEG(canvas, sizes[s].quality); err != nil {
		return nil, err
	}
	f.header, err = json.Marshal(header{
		Camera: r.Camera, Size: sizes[s].name, Frame: r.Frame, Time: r.Time.UTC(), Width: r.Width, Height: r.Height,
		LatencyMs: float64(r.Latency.Microseconds()) / 1000, Unchanged: r.Unchanged, Detections: r.Detections,
	})
	return f, err
}

// preamble is a message up to its JPEG. It adds to the header the picture's age, and how long the viewer has been
// connected. From these a browser knows how old the picture is on arrival, whatever either wall clock says.
func (f *frame) preamble(connected time.Duration) []byte {
	out := fmt.Appendf(make([]byte, 4, 64+len(f.header)), `{"age_ms":%d,"sent_ms":%d,`, time.Since(f.time).Milliseconds(), connected.Milliseconds())
	out = append(out, f.header[1:]...)
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	return out
}
