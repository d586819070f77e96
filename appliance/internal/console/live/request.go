package live

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"
)

const (
	maxRequestBytes = 128 << 10
	// A viewer that sends more in a second is read more slowly. Each KiB counts as one more, and a list of cameras as listCost.
	requestsPerSecond, listCost = 1000, 50
)

// request is a message from the page.
type request struct {
	// Watch gives the size for each camera, and replaces the list before it.
	Watch map[string]string `json:"watch"`
	// Ack counts the pictures that the page has dealt with since it connected.
	Ack uint64 `json:"ack"`
}

func badRequest(text string) *ending {
	return &ending{"bad_message", websocket.StatusUnsupportedData, text}
}

func (s *socket) read(ctx context.Context) *ending {
	s.conn.SetReadLimit(maxRequestBytes)
	pace := rate.NewLimiter(requestsPerSecond, requestsPerSecond)
	for {
		_, data, err := s.conn.Read(context.WithoutCancel(ctx)) // run ends it, by closing the connection
		if errors.Is(err, websocket.ErrMessageTooBig) {
			return badRequest(fmt.Sprintf("a message is over %d bytes", maxRequestBytes))
		}
		if err != nil {
			return s.broken()
		}
		var asked request
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&asked) != nil || decoder.More() {
			return badRequest(`a message must be {"watch": {CAMERA: SIZE}} or {"ack": COUNT}`)
		}
		if fault := s.follow(asked); fault != nil {
			return fault
		}
		cost := 1 + len(data)>>10
		if asked.Watch != nil {
			cost += listCost
		}
		if pace.WaitN(ctx, cost) != nil {
			return left
		}
	}
}

func (s *socket) follow(asked request) *ending {
	if !s.ack(asked.Ack) {
		return badRequest("ack counts more pictures than were sent")
	}
	if asked.Watch == nil {
		return nil
	}
	if len(asked.Watch) > maxCameras {
		return badRequest(fmt.Sprintf("watch names %d cameras, and the limit is %d", len(asked.Watch), maxCameras))
	}
	wanted := make(map[string]size, len(asked.Watch))
	for camera, name := range asked.Watch {
		switch name {
		case sizes[tile].name:
			wanted[camera] = tile
		case sizes[full].name:
			wanted[camera] = full
		default:
			return badRequest(`a size must be "tile" or "full"`)
		}
	}
	s.watch(wanted)
	return nil
}
