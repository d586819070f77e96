package feed

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// clock pairs the wall clock, which may step, with the time since the machine booted, which never does.
type clock struct {
	wall   func() time.Time
	uptime func() time.Duration
	// boot names this boot. It is "" if uptime cannot be compared between processes.
	boot string
}

func systemClock() clock {
	var sinceBoot unix.Timespec
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &sinceBoot) != nil {
		boot = nil
	}
	start := time.Now()
	return clock{
		wall:   time.Now,
		uptime: func() time.Duration { return time.Duration(sinceBoot.Nano()) + time.Since(start) },
		boot:   strings.TrimSpace(string(boot)),
	}
}

// since is the time that has passed since the head was written, in an earlier run.
func (c clock) since(h head) time.Duration {
	// A box with no battery for its clock starts decades back.
	const firstBelievableYear = 2020
	var passed time.Duration
	if c.boot != "" && c.boot != h.Boot {
		passed = c.uptime()
	} else if c.boot != "" && c.uptime() >= h.Uptime {
		return c.uptime() - h.Uptime
	}
	if h.Wall.Year() >= firstBelievableYear {
		passed = max(passed, c.wall().Sub(h.Wall))
	}
	if h.Running {
		// That run went on showing blind time until its next write was due.
		passed = max(passed, checkpointPeriod+tickPeriod+diskPatience)
	}
	return passed
}

// age is the time since the store was made, whether the box was up or not.
func (f *Feed) age() time.Duration { return f.ageAtBoot + f.clock.uptime() }

// catchUp returns the age, after counting as blind any time for which the process was held still, as by SIGSTOP or a
// paused container: no camera can report that itself. The caller holds the lock.
func (f *Feed) catchUp() time.Duration {
	age := f.age()
	if pause := age - f.awake; pause > pauseLimit {
		for _, c := range f.configured {
			if c.Seeing {
				c.Blind += pause
				c.unsaved, f.dueSoon = true, true
			}
		}
	}
	f.awake = age
	return age
}
