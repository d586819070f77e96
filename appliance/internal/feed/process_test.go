package feed

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/spool"
)

const (
	childDirVariable  = "GANTRY_FEED_TEST_DIR"
	mountableVariable = "GANTRY_FEED_TEST_MOUNTS"
)

// sighting is what an output saw: an event, and the total shown just after it.
type sighting struct {
	Event Event
	Total uint64
}

func countUntilKilled(dir string) {
	f, err := Open(testConfig(dir))
	if err != nil {
		panic(err)
	}
	go func() {
		for range time.Tick(500 * time.Microsecond) {
			f.Record("dock", time.Now(), crossing, Evidence{})
		}
	}()
	for reader := f.Reader("mqtt"); ; {
		events, _ := reader.Next(context.Background(), 1)
		fmt.Printf("%s\n", mustJSON(sighting{events[0], f.Cameras()[0].Lines["gate"].In}))
		reader.Ack(events[0].Position)
	}
}

func TestKillNineLosesAndReusesNothing(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(5, 5))
	bySeq, crossings, shown := map[uint64]Event{}, uint64(0), uint64(0)
	for range 12 {
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), childDirVariable+"="+dir), os.Stderr
		output, _ := child.StdoutPipe()
		equal(t, "error", child.Start(), nil)
		lines := bufio.NewScanner(output)
		for left := 1 + random.IntN(100); lines.Scan(); left-- {
			if left == 0 {
				equal(t, "error", child.Process.Kill(), nil)
			}
			var seen sighting
			equal(t, "error", json.Unmarshal(lines.Bytes(), &seen), nil)
			equal(t, "total has fallen", seen.Total < max(shown, seen.Event.Total), false)
			shown = seen.Total
			if earlier, repeat := bySeq[seen.Event.Seq]; repeat {
				equal(t, "a repeat", seen.Event, earlier)
				continue
			}
			equal(t, "seq", seen.Event.Seq, uint64(len(bySeq)+1))
			if bySeq[seen.Event.Seq] = seen.Event; seen.Event.Kind != QualityChanged {
				crossings++
				equal(t, "total", seen.Event.Total, crossings)
			}
		}
		equal(t, "end", fmt.Sprint(child.Wait()), "signal: killed")
	}
}

// smallDisk mounts a tmpfs in a namespace of the test's own, for which the test is run again. It returns "" outside that.
func smallDisk(t *testing.T) string {
	t.Parallel()
	if os.Getenv(mountableVariable) != "" {
		dir := t.TempDir()
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
			t.Skip("cannot mount a tmpfs:", err)
		}
		t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
		return dir
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), mountableVariable+"=1", "GORACE=atexit_sleep_ms=0")
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := child.CombinedOutput()
	if child.ProcessState == nil || bytes.Contains(output, []byte("--- SKIP")) {
		t.Skipf("no mount namespace: %v\n%s", err, output)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return ""
}

func fillDisk(t *testing.T, disk string) (free func()) {
	path := filepath.Join(disk, "ballast")
	equal(t, "the disk is full", spool.IsFull(os.WriteFile(path, make([]byte, 2<<20), 0o600)), true)
	return func() { equal(t, "error", os.Remove(path), nil) }
}

func TestRealFullDisk(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	free := fillDisk(t, disk)
	inRig(t, func(t *testing.T, r *rig) {
		epoch := r.Epoch()
		var events []Event
		for round := range uint64(2) { // from the first start, and later
			equal(t, "alarm", r.Box().StoreAlarm, AlarmDiskFull)
			r.cross("dock", 300)
			equal(t, "writes fail", r.flush() != nil, true)
			events = append(events, r.drain("mqtt")...)
			equal(t, "total", r.gate().In, 300*(round+1))
			free()
			r.pass(retryPeriod + tickPeriod)
			equal(t, "alarm", r.Box().StoreAlarm, "")
			r.crash()
			free = fillDisk(t, disk)
			r.start()
			equal(t, "total after a crash", r.gate().In, 300*(round+1))
			equal(t, "epoch", r.Epoch(), epoch)
		}
		equal(t, "lost", accountedFor(t, "dock", events), 0)
		r.cross("dock", 300)
		r.crash()
		r.start()
		equal(t, "same epoch after a crash while full", r.Epoch() == epoch, false)
	}, func(c *Config) { c.Dir = filepath.Join(disk, "state") })
}

func TestAFullDiskKeepsTotalsInTheRoomOfDeliveredEvents(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	for _, readers := range [][]string{{"mqtt"}, nil} {
		inRig(t, func(t *testing.T, r *rig) {
			epoch := r.Epoch()
			var events []Event
			count := func(rounds int) {
				for range rounds {
					r.cross("dock", 10)
					if readers != nil {
						events = append(events, r.drain("mqtt")...)
					}
					r.pass(tickPeriod)
				}
			}
			count(10)
			defer fillDisk(t, disk)()
			count(50)
			equal(t, "alarm", r.Box().StoreAlarm, AlarmDiskFull)
			r.crash()
			r.start()
			equal(t, "epoch", r.Epoch(), epoch)
			equal(t, "total", r.gate().In, 600)
			if readers != nil {
				equal(t, "lost", accountedFor(t, "dock", append(events, ofKind(Gap, r.drain("mqtt"))...)), 0)
			}
		}, func(c *Config) { c.Dir, c.Readers = filepath.Join(disk, fmt.Sprint("state", len(readers))), readers })
	}
}

func TestRealReadOnlyDisk(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	inRig(t, func(t *testing.T, r *rig) {
		r.cross("dock", 5)
		r.stop()
		equal(t, "error", syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""), nil)
		r.start()
		r.cross("dock", 5)
		equal(t, "alarm", r.Box().StoreAlarm, AlarmWriteFailed)
		equal(t, "crossings", len(ofKind("line_crossed", r.drain("mqtt"))), 10)
		equal(t, "error", syscall.Mount("", disk, "", syscall.MS_REMOUNT, ""), nil)
		r.pass(retryPeriod + tickPeriod)
		equal(t, "alarm", r.Box().StoreAlarm, "")
		r.crash()
		r.start()
		equal(t, "total", r.gate().In, 10)
	}, func(c *Config) { c.Dir = disk })
}
