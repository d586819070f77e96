package box

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"gantry/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func shown[T any](value *T) string {
	if value == nil {
		return "unknown"
	}
	return fmt.Sprint(*value)
}

func TestWatchReadsTheRealDisk(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	t.Setenv("INVOCATION_ID", "")
	var got Report
	Watch(ctx, t.TempDir(), func(r Report) {
		if got = r; r.DiskFreeBytes != nil {
			cancel()
		}
	})
	if got.DiskFreeBytes == nil || *got.DiskFreeBytes <= 0 || *got.DiskUsedPercent < 0 || *got.DiskUsedPercent > 100 {
		t.Errorf("%s bytes free, %s%% used", shown(got.DiskFreeBytes), shown(got.DiskUsedPercent))
	}
	if d := readDisk(filepath.Join(t.TempDir(), "missing")); d != nil {
		t.Errorf("a missing folder has the disk %v", d)
	}
}

func TestBlocksKeptForRootAreNotFree(t *testing.T) {
	for want, stat := range map[string]syscall.Statfs_t{
		"{1843200 52.6}": {Blocks: 1000, Bfree: 500, Bavail: 450, Frsize: 4096, Bsize: 1 << 20},
		"{0 100}":        {Blocks: 1000, Bfree: 50, Frsize: 4096},
		"unknown":        {},
	} {
		if got := shown(diskOf(&stat)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAHungCallIsUnknownAndHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		var calls atomic.Int32
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		reports := make(chan Report)
		go watch(ctx, sensors{
			disk:  sensor[disk]{read: func() *disk { return &disk{freeBytes: 7} }},
			clock: sensor[bool]{read: func() *bool { return new(true) }},
			temperature: sensor[float64]{read: func() *float64 {
				call := calls.Add(1)
				if call == 2 {
					<-release
				}
				return new(float64(60 + call))
			}},
		}, func(r Report) { reports <- r })

		for round, want := range []string{"61", "unknown", "unknown", "unknown", "63"} {
			if want == "63" {
				close(release)
			}
			start, r := time.Now(), <-reports
			if shown(r.GPUTemperatureC) != want || shown(r.DiskFreeBytes) != "7" || shown(r.ClockSynchronised) != "true" {
				t.Errorf("round %d: %s degrees, want %s, in %+v", round, shown(r.GPUTemperatureC), want, r)
			}
			if took := time.Since(start); took > interval+patience {
				t.Errorf("round %d took %v", round, took)
			}
		}
	})
}

func TestWatchEndsWhileACallHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		ctx, cancel := context.WithTimeout(t.Context(), patience/2)
		defer cancel()
		start := time.Now()
		watch(ctx, sensors{
			disk:        sensor[disk]{read: func() *disk { <-release; return nil }},
			clock:       sensor[bool]{read: func() *bool { return nil }},
			temperature: sensor[float64]{read: func() *float64 { return nil }},
		}, func(Report) { t.Error("a round that was cut short was reported") })
		if took := time.Since(start); took != patience/2 {
			t.Errorf("ended after %v", took)
		}
	})
}

func buildNVML(t *testing.T, path, cards string, initResult int) {
	t.Helper()
	output, err := exec.Command(testenv.Program(t, "gcc"), "-shared", "-fPIC", "-DCARDS="+cards, fmt.Sprint("-DINIT=", initResult),
		"-o", path, "testdata/nvml.c").CombinedOutput()
	if err != nil {
		t.Fatalf("gcc: %v: %s", err, output)
	}
}

func TestTemperatureIsTheHottestCards(t *testing.T) {
	for _, c := range []struct {
		name, cards string
		initResult  int
		want        string
	}{
		{"one with no sensor, one not ours", "41,-3,77,-4,50", 0, "77"},
		{"one fell off the bus", "41,-15", 0, "unknown"},
		{"no sensor at all", "-3", 0, "unknown"},
		{"driver not loaded", "41", 9, "unknown"},
	} {
		gpus := driver{library: filepath.Join(t.TempDir(), nvmlLibrary)}
		buildNVML(t, gpus.library, c.cards, c.initResult)
		if got := shown(gpus.hottest()); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestADriverThatComesLateIsFound(t *testing.T) {
	gpus := driver{library: filepath.Join(t.TempDir(), nvmlLibrary)}
	before := shown(gpus.hottest())
	buildNVML(t, gpus.library, "55", 0)
	gpus.tried = gpus.tried.Add(-reopenInterval)
	if after := shown(gpus.hottest()); before != "unknown" || after != "55" {
		t.Errorf("%s without the library, %s with it", before, after)
	}
}

func TestOnlyAFilteredUnitIsConfined(t *testing.T) {
	const free, filtered = "NoNewPrivs:\t0\nSeccomp:\t0\nSeccomp_filters:\t0\n", "NoNewPrivs:\t1\nSeccomp:\t2\nSeccomp_filters:\t10\n"
	for _, c := range []struct {
		invocationID, status string
		want                 bool
	}{{"", free, false}, {"", filtered, false}, {"5f3a", free, false}, {"5f3a", filtered, true}, {"5f3a", "", true}} {
		if confined(c.invocationID, c.status) != c.want {
			t.Errorf("wrong for %+v", c)
		}
	}
}

func TestAConfinedClockAsksSystemd(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	if got := (&clock{confined: true}).synchronised(t.Context()); got != nil {
		t.Errorf("%v with no timedatectl", *got)
	}
	for script, want := range map[string]string{"echo yes": "true", "echo no": "false", "echo n/a": "unknown", "echo no; exit 1": "unknown"} {
		if err := os.WriteFile(filepath.Join(dir, "timedatectl"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		if got := shown((&clock{confined: true}).synchronised(t.Context())); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}
