package publish

import (
	"context"
	"errors"
	"sync"

	"gantry/appliance/internal/broker"
)

// serve publishes on one connection until it is lost, or until ctx ends and the broker has the last messages.
// Each kind of message has a goroutine of its own, so that none waits behind another's queue.
func (p *Publisher) serve(ctx context.Context, conn *broker.Conn) error {
	p.discardResults()
	p.commands.discard()
	p.connections.Add(1)
	p.connected.Store(true)
	var senders, guard sync.WaitGroup
	guard.Go(func() { conn.LimitStop(ctx, stopTimeout) })
	send := func(sender func(context.Context, *broker.Conn) error) {
		senders.Go(func() {
			if err := sender(ctx, conn); err != nil {
				conn.Abort(err)
			}
		})
	}
	if err := p.prepare(conn); err != nil {
		conn.Abort(err)
	} else {
		send(p.states.send)
		send(p.sendEvents)
		send(p.sendResults)
		send(p.commands.serve)
	}
	senders.Wait()
	p.connected.Store(false)
	err := context.Cause(conn.Alive())
	p.signedOff = err == nil
	conn.Close()
	guard.Wait()
	p.discardResults()
	return err
}

// prepare comes before the first state, so that whoever sees the box online can command it.
func (p *Publisher) prepare(conn *broker.Conn) error {
	err := conn.Subscribe(cameraTopic(p.config.Prefix, "+", commandLevel), 1, p.commands.receive)
	if !errors.Is(err, broker.ErrSubscriptionRefused) {
		return err
	}
	if p.config.CommandToken != "" {
		p.log.Warn("no MQTT command can arrive", "err", err)
	}
	return nil
}

func (p *Publisher) sendResults(ctx context.Context, conn *broker.Conn) error {
	for ctx.Err() == nil && conn.Alive().Err() == nil {
		select {
		case <-ctx.Done():
		case <-conn.Alive().Done():
		case result := <-p.results:
			payload, err := detectionsPayload(result)
			if err != nil {
				p.log.Error("cannot publish a result", "camera", result.Camera, "err", err)
				continue
			}
			if err := conn.Send(broker.Message{Topic: cameraTopic(p.config.Prefix, result.Camera, detectionsLevel), Payload: payload}); err != nil {
				p.offline.Add(1)
				return err
			}
			p.detectionsSent.Add(1)
		}
	}
	return nil
}

// discardResults sees that no result waits for a later connection, where it would pass for news.
func (p *Publisher) discardResults() {
	for {
		select {
		case <-p.results:
			p.offline.Add(1)
		default:
			return
		}
	}
}
