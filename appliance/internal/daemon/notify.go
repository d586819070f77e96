package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

const (
	extendPeriod = 10 * time.Second
	// longestLoad is when a load counts as hung, and systemd's start timer is left to run out.
	longestLoad = 3 * time.Hour
)

// Notifier talks to systemd, and does nothing outside a Type=notify unit.
type Notifier struct{ Log *slog.Logger }

func (n Notifier) send(message string) {
	if _, err := systemd.SdNotify(false, message); err != nil {
		n.Log.Warn("cannot notify systemd", "err", err)
	}
}

// Loading keeps the start timer from running out until done is called: a GPU's first plans can take minutes.
func (n Notifier) Loading() (done func()) { return n.loading(extendPeriod) }

func (n Notifier) loading(period time.Duration) (done func()) {
	message := fmt.Sprintf("STATUS=Loading models\nEXTEND_TIMEOUT_USEC=%d", (6 * period).Microseconds())
	ctx, cancel := context.WithTimeout(context.Background(), longestLoad)
	var extending sync.WaitGroup
	extending.Go(func() {
		for {
			n.send(message)
			select {
			case <-ctx.Done():
				return
			case <-time.After(period):
			}
		}
	})
	return func() {
		cancel()
		extending.Wait()
	}
}

// Ready ends the start.
func (n Notifier) Ready(status string) { n.send(systemd.SdNotifyReady + "\nSTATUS=" + status) }

// Stopping says that the end is on purpose.
func (n Notifier) Stopping() { n.send(systemd.SdNotifyStopping + "\nSTATUS=Stopping") }
