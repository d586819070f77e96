package service

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

const (
	extendPeriod = 10 * time.Second
	// longestLoad is when a load counts as hung, and systemd's start timer is left to run out.
	longestLoad = 3 * time.Hour
)

// notifier talks to systemd, and does nothing outside a Type=notify unit.
type notifier struct{ log *slog.Logger }

func (n notifier) send(message string) {
	if _, err := daemon.SdNotify(false, message); err != nil {
		n.log.Warn("cannot notify systemd", "err", err)
	}
}

// loading keeps the start timer from running out until done is called: a GPU's first plans can take minutes.
func (n notifier) loading(period time.Duration) (done func()) {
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

func (n notifier) ready(status string) { n.send(daemon.SdNotifyReady + "\nSTATUS=" + status) }

func (n notifier) stopping() { n.send(daemon.SdNotifyStopping + "\nSTATUS=Stopping") }
