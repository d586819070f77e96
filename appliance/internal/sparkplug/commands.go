package sparkplug

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/sparkplug/payloadpb"
)

const (
	// maxWaitingWrites lets a host write to every camera and line of a large box at once.
	maxWaitingWrites = 1024
	// writePause keeps a flood of writes from taking the disk away from events.
	writePause = 20 * time.Millisecond
)

var errRetained = errors.New("it is retained, so it would act again at every connection; clear it on the broker")

// onNodeCommand and onDeviceCommand run on the receiving path, and only hand work over.
func (s *session) onNodeCommand(m broker.Message) {
	if m.Retain && s.sawRetained.Swap(true) {
		return // each confirmation subscribes again, and so brings it again
	}
	requests := map[string]chan struct{}{rebirthMetric: s.rebirth, nextServerMetric: s.nextServer}
	s.ignore(m, eachWrite(m, func(name string, on bool) error {
		request, known := requests[name]
		if !known {
			return fmt.Errorf("%.80q cannot be written", name)
		}
		if on {
			raise(request)
		}
		return nil
	}))
}

func (s *session) onDeviceCommand(m broker.Message) {
	if !s.config.Commands {
		s.ignore(m, errors.New("writes are off; mqtt.sparkplug.commands turns them on"))
		return
	}
	camera := m.Topic[strings.LastIndexByte(m.Topic, '/')+1:]
	var writable []control
	if known := s.writable.Load(); known != nil && (*known)[camera] != nil {
		writable = controls((*known)[camera])
	}
	s.ignore(m, eachWrite(m, func(name string, on bool) error {
		i := slices.IndexFunc(writable, func(c control) bool { return c.name == name })
		if i < 0 {
			return fmt.Errorf("no birth of this device lists %.80q as a control", name)
		}
		if on {
			command := writable[i].command
			command.Who = s.sender()
			select {
			case s.writes <- command:
			default:
				return fmt.Errorf("%d writes are waiting already", maxWaitingWrites)
			}
		}
		return nil
	}))
}

// sender is all that is known of who sent a command: Sparkplug carries no login, and a broker does not pass its own on.
func (s *session) sender() string {
	return "a host in group " + s.config.Group + ", through broker " + s.conn.Broker().Address
}

// eachWrite passes on every Boolean metric of a command, once for each name, and returns the first fault.
func eachWrite(m broker.Message, write func(name string, on bool) error) error {
	var payload payloadpb.Payload
	switch {
	case m.Retain:
		return errRetained
	case len(m.Payload) > broker.MaxIncoming:
		return fmt.Errorf("it is over %d bytes long", broker.MaxIncoming)
	case proto.Unmarshal(m.Payload, &payload) != nil || len(payload.GetMetrics()) == 0:
		return errors.New("it is not a Sparkplug B payload with metrics")
	}
	var first error
	written := map[string]bool{}
	for _, metric := range payload.GetMetrics() {
		var err error
		value, isBoolean := metric.GetValue().(*payloadpb.Metric_BooleanValue)
		switch datatype := metric.GetDatatype(); {
		case !isBoolean || metric.GetIsNull() || datatype != 0 && datatype != typeBoolean:
			err = fmt.Errorf("the value of %.80q is not a Boolean", metric.GetName())
		case !written[metric.GetName()]:
			written[metric.GetName()] = value.BooleanValue
			err = write(metric.GetName(), value.BooleanValue)
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// ignore counts a command that was refused in whole or in part. A nil fault is none.
func (n *Node) ignore(m broker.Message, fault error) {
	if fault == nil {
		return
	}
	n.feed.RefusedCommand()
	if count := n.stats.ignoredCommands.Add(1); isWorthLogging(count) {
		n.log.Warn("ignored a command", "topic", fmt.Sprintf("%.200s", m.Topic), "err", fault, "so_far", count)
	}
}

// obey carries out writes, which wait for the disk, away from the goroutines that send and receive.
func (n *Node) obey(ctx context.Context) {
	for {
		var command feed.Command
		select {
		case <-ctx.Done():
			return
		case command = <-n.writes:
		}
		if err := n.feed.Do(command); err != nil {
			n.log.Warn("a command failed", "command", command.Name, "camera", command.Camera, "err", err)
		}
		sleep(ctx, writePause)
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// take removes a waiting request, and reports whether there was one.
func take(request chan struct{}) bool {
	select {
	case <-request:
		return true
	default:
		return false
	}
}

// raise leaves a request. One that is waiting already serves for both.
func raise(request chan struct{}) {
	select {
	case request <- struct{}{}:
	default:
	}
}
