package box

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"
)

const (
	// unsynchronisedMicroseconds is where the kernel's bound on the clock's error stops growing. It gets there at boot,
	// and some 9 hours after the last correction.
	unsynchronisedMicroseconds = 16_000_000
	// askInterval is short enough that timedated stays up, rather than logging a start for each question.
	askInterval = 15 * time.Second
)

// clock tells whether NTP or PTP is keeping the time.
type clock struct {
	// confined means that adjtimex may be forbidden, so systemd is asked instead.
	confined bool
	asked    time.Time
	answer   *bool
}

func newClock() *clock {
	status, _ := os.ReadFile("/proc/self/status") // confined assumes the worst without it
	return &clock{confined: confined(os.Getenv("INVOCATION_ID"), string(status))}
}

// confined looks for a systemd unit with a filter on system calls. SystemCallFilter=@system-service kills a process that
// calls adjtimex, even to read, so it cannot be tried. Container runtimes allow the call or return an error.
func confined(invocationID, status string) bool {
	return invocationID != "" && !regexp.MustCompile(`(?m)^Seccomp:\s+0$`).MatchString(status)
}

func (c *clock) synchronised(ctx context.Context) *bool {
	if !c.confined {
		var state syscall.Timex // with no mode set, the call only reads
		if _, err := syscall.Adjtimex(&state); err != nil {
			return nil
		}
		// The status flag is no guide: chrony leaves it at "unsynchronised" to keep the kernel off the hardware clock.
		return new(state.Maxerror < unsynchronisedMicroseconds)
	}
	if time.Since(c.asked) >= askInterval {
		c.asked, c.answer = time.Now(), askSystemd(ctx)
	}
	return c.answer
}

func askSystemd(ctx context.Context) *bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, "timedatectl", "show", "--property=NTPSynchronized", "--value").Output()
	answer := strings.TrimSpace(string(output))
	if err != nil || answer != "yes" && answer != "no" {
		return nil
	}
	return new(answer == "yes")
}
