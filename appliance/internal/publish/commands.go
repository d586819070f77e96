package publish

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/feed"
)

const (
	// commandBurst lets a control room reset every camera at once. After it, commandRate a second are taken.
	commandBurst, commandRate = 256, 10
	// Refusals are answered from an allowance of their own, so that a flood without the token holds up no command with it.
	refusalBurst, refusalRate = 16, 1
	warningPeriod             = 10 * time.Second
)

var (
	errCommandsOff = errors.New("commands over MQTT are off; set mqtt.commands.token in the config")
	errWrongToken  = errors.New("the token is missing or wrong")
	errRetained    = errors.New("it was retained on the broker; clear it, and send commands without the retain flag")
	errFlood       = errors.New("commands come too fast")
)

// commands takes commands from the broker, and answers them.
type commands struct {
	prefix, token string
	feed          *feed.Feed
	store         *store
	log           *slog.Logger

	queue              chan command
	accepted, refusals *rate.Limiter
	warnings           rate.Sometimes
}

// command is one that is well formed, and so gets an answer.
type command struct {
	commandBody
	camera  string
	refusal error
}

func newCommands(config Config, f *feed.Feed, store *store, log *slog.Logger) *commands {
	return &commands{
		prefix: config.Prefix, token: config.CommandToken, feed: f, store: store, log: log,
		queue:    make(chan command, commandBurst+refusalBurst),
		accepted: rate.NewLimiter(commandRate, commandBurst), refusals: rate.NewLimiter(refusalRate, refusalBurst),
		warnings: rate.Sometimes{Interval: warningPeriod},
	}
}

// receive runs on the connection's receiving path, and so never waits.
func (c *commands) receive(m broker.Message) {
	if len(m.Payload) == 0 {
		return // someone is clearing a retained command
	}
	body, err := parseCommand(m.Payload)
	if m.Retain {
		err = errRetained
	}
	if err != nil {
		c.refuse(m.Topic, err)
		return
	}
	camera := strings.TrimSuffix(strings.TrimPrefix(m.Topic, c.prefix+"/cameras/"), "/"+commandLevel)
	next := command{commandBody: body, camera: camera, refusal: c.authorise(body.Token)}
	if next.refusal != nil {
		c.refuse(m.Topic, next.refusal)
		c.enqueue(next, c.refusals)
	} else if !c.enqueue(next, c.accepted) {
		c.refuse(m.Topic, errFlood)
	}
}

// authorise compares digests, so that its time does not give away the token's length either.
func (c *commands) authorise(token string) error {
	if c.token == "" {
		return errCommandsOff
	}
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(c.token))
	if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		return errWrongToken
	}
	return nil
}

func (c *commands) refuse(topic string, why error) {
	const longestShown = 256
	c.feed.RefusedCommand()
	c.warnings.Do(func() {
		c.log.Warn("refused an MQTT command; any more in the next seconds are only counted", "topic", topic[:min(len(topic), longestShown)], "why", why)
	})
}

func (c *commands) enqueue(next command, allowance *rate.Limiter) bool {
	if !allowance.Allow() {
		return false
	}
	select {
	case c.queue <- next:
		return true
	default:
		return false
	}
}

// serve does the commands one at a time.
func (c *commands) serve(ctx context.Context, conn *broker.Conn) error {
	for ctx.Err() == nil && conn.Alive().Err() == nil {
		select {
		case <-ctx.Done():
		case <-conn.Alive().Done():
		case next := <-c.queue:
			payload, err := json.Marshal(c.do(next, conn.Broker()))
			if err == nil {
				err = conn.Send(broker.Message{Topic: cameraTopic(c.prefix, next.camera, answerLevel), Payload: payload, QoS: 1})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// discard drops what an earlier connection left waiting: a reset done after an outage would clear what was counted in it.
func (c *commands) discard() {
	for len(c.queue) > 0 {
		if dropped := <-c.queue; dropped.refusal == nil {
			c.feed.RefusedCommand()
		}
	}
}

func (c *commands) do(next command, through broker.Broker) answerBody {
	answer := answerBody{Schema: schema, Camera: next.camera, ID: next.ID, Command: next.Command}
	err, key := next.refusal, next.key(next.camera)
	switch {
	case err != nil:
	case next.ID != nil && c.store.isDone(key):
		answer.Repeat = true
	default:
		// A broker does not say who published a message, so the token and the sender's own id are all there is.
		who := "holder of the mqtt.commands token, through broker " + through.Address
		if next.ID != nil {
			who += strings.ReplaceAll(fmt.Sprintf(", id %v", next.ID), c.token, "***")
		}
		err = c.feed.Do(feed.Command{Name: next.Command, Camera: next.camera, Line: next.line(), By: "mqtt", Who: who})
		// Any other error says that the command was done, and that the disk failed.
		if errors.Is(err, feed.ErrBadCommand) {
			c.feed.RefusedCommand()
		} else if next.ID != nil {
			c.store.setDone(key)
		}
	}
	if answer.OK, answer.Time = err == nil, timestamp(time.Now()); err != nil {
		answer.Error = err.Error()
	}
	return answer
}
