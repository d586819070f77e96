package broker

import (
	"context"
	"errors"
	"log/slog"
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

// ErrNext is what Keep's serve returns to leave a broker with a goodbye, and go on to the next in the list.
var ErrNext = errors.New("moving to the next broker")

// Keep serves the first broker that answers, and starts again from the top of the list when it is lost, until ctx ends.
// serve returns nil for a clean stop, which ends Keep. Keep closes each connection after serve, and before that aborts
// it if serve failed, so that the will fires.
func Keep(ctx context.Context, brokers []Broker, options Options, log *slog.Logger, serve func(*Conn) error) {
	pause := firstPause
	// lastFailure folds the repeats of an outage into one log line for each broker and cause.
	lastFailure := map[string]string{}
	var leftOver sync.WaitGroup
	defer leftOver.Wait()
	for {
		for _, broker := range brokers {
			log := log.With("broker", broker.Address, "client_id", options.ClientID)
			conn, err := Connect(ctx, broker, options)
			if err != nil {
				if cause := rootCause(err).Error(); ctx.Err() == nil && lastFailure[broker.Address] != cause {
					lastFailure[broker.Address] = cause
					log.Warn("cannot connect to the MQTT broker; will keep trying", "err", err)
				}
				continue
			}
			delete(lastFailure, broker.Address)
			log.Info("connected to the MQTT broker")
			began := time.Now()
			if err = serve(conn); err != nil && !errors.Is(err, ErrNext) {
				conn.Abort(err)
			}
			conn.Close()
			leftOver.Go(conn.calls.Wait)
			switch {
			case err == nil:
				return
			case errors.Is(err, ErrNext):
				log.Info("left the MQTT broker", "why", err)
				continue
			case ctx.Err() != nil:
				log.Warn("left the MQTT broker without a clean stop", "err", err)
				return
			case time.Since(began) < settledAfter:
				log.Warn("lost the MQTT broker soon after connecting; if this repeats, another client may have our id", "err", err)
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
