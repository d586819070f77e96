package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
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

// status keeps to one line, as a second one would be read as another order.
func status(text string) string { return "STATUS=" + strings.Join(strings.Fields(text), " ") }

// Loading keeps the start timer from running out until done is called: a GPU's first plans can take minutes.
func (n Notifier) Loading() (done func()) {
	return n.extend(status("Loading models")+"\n", extendPeriod)
}

// Reloading shows the unit as reloading until done is called, whether or not the new config is taken.
func (n Notifier) Reloading() (done func()) {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	n.send(fmt.Sprintf("%s\nMONOTONIC_USEC=%d", systemd.SdNotifyReloading, now.Nano()/1000))
	extended := n.extend("", extendPeriod)
	return func() {
		extended()
		n.send(systemd.SdNotifyReady)
	}
}

func (n Notifier) extend(lines string, period time.Duration) (done func()) {
	message := fmt.Sprintf("%sEXTEND_TIMEOUT_USEC=%d", lines, (6 * period).Microseconds())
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
func (n Notifier) Ready(text string) { n.send(systemd.SdNotifyReady + "\n" + status(text)) }

// Status sets the line that `systemctl status` shows.
func (n Notifier) Status(text string) { n.send(status(text)) }

// Listening reports whether systemd takes notice of this process.
func (Notifier) Listening() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// WatchdogLimit is the silence after which systemd ends the process, and 0 if it never does.
func (n Notifier) WatchdogLimit() time.Duration {
	limit, err := systemd.SdWatchdogEnabled(false)
	if err != nil {
		n.Log.Warn("cannot read systemd's watchdog setting", "err", err)
	}
	return limit
}

// Alive feeds the watchdog.
func (n Notifier) Alive() { n.send(systemd.SdNotifyWatchdog) }

// Stopping says that the end is on purpose.
func (n Notifier) Stopping() { n.send(systemd.SdNotifyStopping + "\nSTATUS=Stopping") }
