package publish

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	firstPause = 250 * time.Millisecond
	// longestPause is short because every second without a broker is a second that the plant is blind.
	longestPause = 2 * time.Second
	// settledAfter is how long a connection must last for its loss to count as news.
	settledAfter = 10 * time.Second
)

var errStopTimeout = errors.New("the broker did not acknowledge the last states in time")

// keepConnected serves the first broker that answers, and starts again from the top of the list when it is lost.
func (p *Publisher) keepConnected(ctx context.Context) {
	pause := firstPause
	// lastFailure folds the repeats of an outage into one log line for each broker and cause.
	lastFailure := map[string]string{}
	for {
		for _, broker := range p.config.Brokers {
			log := p.log.With("broker", broker.Address)
			conn, err := connect(ctx, p.config, broker)
			if err != nil {
				if cause := rootCause(err).Error(); ctx.Err() == nil && lastFailure[broker.Address] != cause {
					lastFailure[broker.Address] = cause
					log.Warn("cannot connect to the MQTT broker; will keep trying", "err", err)
				}
				continue
			}
			delete(lastFailure, broker.Address)
			log.Info("connected to the MQTT broker", "prefix", p.config.Prefix)
			began := time.Now()
			switch err := p.serve(ctx, conn, broker); {
			case err == nil:
				return
			case ctx.Err() != nil:
				log.Warn("left the MQTT broker without a clean stop", "err", err)
				return
			case time.Since(began) < settledAfter:
				log.Warn("lost the MQTT broker soon after connecting; if this repeats, another client may have our id",
					"err", err, "client_id", p.config.ClientID)
				continue // a broker that takes connections and drops them must not hide the next one
			default:
				log.Warn("lost the MQTT broker", "err", err)
				pause = firstPause
			}
			break
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause/2 + rand.N(pause/2)):
			pause = min(2*pause, longestPause)
		}
	}
}

// rootCause strips the wrappers that differ on every attempt, by naming its local port.
func rootCause(err error) error {
	for {
		switch wrapper := err.(type) { //nolint:errorlint // this is the walk along the chain
		case interface{ Unwrap() []error }:
			causes := wrapper.Unwrap()
			err = causes[len(causes)-1]
		default:
			cause := errors.Unwrap(err)
			if cause == nil {
				return err
			}
			err = cause
		}
	}
}

// serve publishes on one connection until it is lost, or until ctx ends and the broker has the last states.
func (p *Publisher) serve(ctx context.Context, conn *connection, broker Broker) error {
	var helpers sync.WaitGroup
	p.discardResults()
	p.board.listen(true)
	p.connections.Add(1)
	p.connected.Store(true)
	helpers.Go(func() { p.sendResults(ctx, conn) })
	helpers.Go(func() { limitStop(ctx, conn) })

	err := p.retainStates(ctx, conn, broker)
	if err != nil {
		conn.abort(err)
	}
	p.connected.Store(false)
	p.board.listen(false)
	conn.close()
	helpers.Wait()
	p.discardResults()
	return err
}

// limitStop keeps a stalled broker from holding up the end of the process.
func limitStop(ctx context.Context, conn *connection) {
	select {
	case <-conn.alive.Done():
		return
	case <-ctx.Done():
	}
	select {
	case <-conn.alive.Done():
	case <-time.After(stopTimeout):
		conn.abort(errStopTimeout)
	}
}

func (p *Publisher) retainStates(ctx context.Context, conn *connection, broker Broker) error {
	var clearings []message
	for _, camera := range p.store.removedCameras(broker) {
		clearings = append(clearings, message{topic: stateTopic(p.config.Prefix, camera)})
	}
	if err := conn.retain(clearings); err != nil {
		return err
	}
	p.store.cleared(broker)

	ticker := time.NewTicker(p.heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-conn.alive.Done():
			return context.Cause(conn.alive)
		case <-ctx.Done():
			p.board.shutDown()
			return p.flush(conn)
		case <-ticker.C:
			p.board.beat()
		case <-p.board.changed:
			if err := p.flush(conn); err != nil {
				return err
			}
		}
	}
}

func (p *Publisher) flush(conn *connection) error {
	messages, states := p.board.takeChanges()
	if err := conn.retain(messages); err != nil {
		return err
	}
	p.statesSent.Add(uint64(states))
	return nil
}

func (p *Publisher) sendResults(ctx context.Context, conn *connection) {
	for ctx.Err() == nil && conn.alive.Err() == nil {
		select {
		case <-ctx.Done():
		case <-conn.alive.Done():
		case result := <-p.results:
			payload, err := detectionsPayload(result)
			if err != nil {
				p.log.Error("cannot publish a result", "camera", result.Camera, "err", err)
				continue
			}
			if err := conn.send(detectionsTopic(p.config.Prefix, result.Camera), payload); err != nil {
				p.offline.Add(1)
				conn.abort(err)
				return
			}
			p.detectionsSent.Add(1)
		}
	}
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
