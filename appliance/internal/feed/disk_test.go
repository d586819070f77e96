package feed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/pipeline"
)

func TestAHungDiskHoldsBackOnlyEventsAndTotals(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		release := r.hang()
		defer release()
		r.cross("dock", 1)
		r.see("dock", pipeline.ReasonOK)
		equal(t, "count", r.dock().State.Counts["person"], 2)
		equal(t, "command's error", errors.Is(r.Do(Command{Name: ResetTotals, Camera: "yard"}), errHung), true)
		r.pass(tickPeriod)
		equal(t, "alarm", r.Box().StoreAlarm, AlarmWriteFailed)
		r.cross("dock", tailLimit+50)
		equal(t, "total that is not on disk", r.gate().In, 0)
		equal(t, "events that are not on disk", len(r.drain("mqtt")), 0)
		release()
		equal(t, "alarm", r.Box().StoreAlarm, "")
		equal(t, "total", r.gate().In, tailLimit+51)
		events := r.drain("mqtt")
		equal(t, "lost of dock", accountedFor(t, "dock", events), 51)
		equal(t, "lost of yard", accountedFor(t, "yard", events), 2)
	})
}

func TestAHungDiskDoesNotHoldUpTheEnd(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		defer r.hang()()
		start := time.Now()
		r.Stop()
		equal(t, "error", r.Close(), errHung)
		equal(t, "soon", time.Since(start) <= 2*diskPatience, true)
	})
}

func TestAFailingDiskLosesNothingOnceItRecovers(t *testing.T) {
	for alarm, cause := range map[string]error{AlarmDiskFull: syscall.ENOSPC, AlarmWriteFailed: syscall.EROFS} {
		t.Run(alarm, func(t *testing.T) {
			inRig(t, func(t *testing.T, r *rig) {
				epoch := r.Epoch()
				r.cross("dock", 5)
				r.failWith(cause)
				r.cross("dock", 5)
				r.cross("dock", 5)
				equal(t, "alarm", r.Box().StoreAlarm, alarm)
				equal(t, "total", r.gate().In, 15)
				equal(t, "events from disk and memory", len(r.drain("mqtt")), 15)
				equal(t, "SetNumber's error", r.SetNumber("bdSeq", 4), cause)
				r.fault.Store(nil)
				r.pass(retryPeriod + tickPeriod)
				equal(t, "alarm", r.Box().StoreAlarm, "")
				r.crash()
				r.start()
				equal(t, "epoch", r.Epoch(), epoch)
				equal(t, "total", r.gate().In, 15)
				equal(t, "number", r.Number("bdSeq"), 4)
				equal(t, "lost by the other reader", accountedFor(t, "dock", r.drain("sparkplug")), 0)
			}, func(c *Config) { c.Readers = []string{"mqtt", "sparkplug"} })
		})
	}
}

func TestACrashOnAFullDiskStartsANewEpoch(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		old := r.Epoch()
		r.cross("dock", 5)
		r.failWith(syscall.ENOSPC)
		r.cross("dock", 5)
		r.crash()
		r.start()
		epoch := r.Epoch()
		equal(t, "same epoch", epoch == old, false)
		r.cross("dock", 1)
		events := r.drain("mqtt")
		equal(t, "events", len(events), 6)
		equal(t, "a stored event's epoch", events[4].Epoch, old)
		equal(t, "a new event", events[5].Epoch == epoch && events[5].Seq == 1 && events[5].Total == 6, true)
		r.restart()
		equal(t, "epoch", r.Epoch(), epoch)
	})
}

func TestANewerStoreIsRefused(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		r.stop()
		sealed := func(format string) []byte {
			sum := crc32.Checksum([]byte("format"+format), crc32.MakeTable(crc32.Castagnoli))
			return append(binary.BigEndian.AppendUint32(nil, sum), format...)
		}
		before := r.damage(func(data []byte) []byte { return bytes.ReplaceAll(data, sealed("1"), sealed("2")) })
		if _, err := Open(r.config); err == nil || !strings.Contains(err.Error(), "format 2, and this gantry reads 1; upgrade gantry") {
			t.Fatalf("error is %v", err)
		}
		after, _ := os.ReadFile(r.path())
		equal(t, "untouched", bytes.Equal(before, after), true)
	})
}

var damages = map[string]func(data []byte) []byte{
	"emptied":   func([]byte) []byte { return nil },
	"truncated": func(data []byte) []byte { return data[:3*4096] },
	"zeroed":    func(data []byte) []byte { return make([]byte, len(data)) },
	"garbage":   func(data []byte) []byte { return bytes.Repeat([]byte("junk"), len(data)/4) },
	"pages flipped": func(data []byte) []byte {
		for i := 2 * 4096; i < len(data); i++ {
			data[i] ^= 0xFF
		}
		return data
	},
	"one digit": func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`"total":25`), []byte(`"total":26`)) },
}

func (r *rig) damage(how func([]byte) []byte) []byte {
	data, err := os.ReadFile(r.path())
	equal(r.t, "error", err, nil)
	data = how(data)
	equal(r.t, "error", os.WriteFile(r.path(), data, 0o600), nil)
	return data
}

func TestAStoreDamagedAtRestIsKeptAndReplaced(t *testing.T) {
	inRig(t, func(t *testing.T, r *rig) {
		kept := map[string][]byte{}
		for name, how := range damages {
			epoch := r.Epoch()
			r.cross("dock", 50)
			r.stop()
			kept[r.path()+".damaged-"+string(rune('1'+len(kept)))] = r.damage(how)
			r.start()
			equal(t, name+": alarm", r.Box().StoreAlarm, AlarmDamaged)
			equal(t, name+": same epoch", r.Epoch() == epoch, false)
			r.cross("dock", 1)
			equal(t, name+": total", r.drain("mqtt")[0].Total, 1)
		}
		r.restart()
		for path, want := range kept {
			equal(t, "alarm while a file is kept", r.Box().StoreAlarm, AlarmDamaged)
			got, err := os.ReadFile(path)
			equal(t, path+" is as it was", err == nil && bytes.Equal(got, want), true)
			equal(t, "error", os.Remove(path), nil)
			r.pass(2 * tickPeriod)
		}
		equal(t, "alarm", r.Box().StoreAlarm, "")
	})
}

func TestAStoreDamagedInUseKeepsItsTotals(t *testing.T) {
	harms := map[string]func(*rig){"removed": func(r *rig) { equal(r.t, "error", os.RemoveAll(r.config.Dir), nil) }}
	for name, how := range damages {
		harms[name] = func(r *rig) { r.damage(how) }
	}
	for name, harm := range harms {
		for _, by := range []string{"write", "read"} {
			t.Run(name+" and met by a "+by, func(t *testing.T) {
				inRig(t, func(t *testing.T, r *rig) {
					epoch := r.Epoch()
					r.cross("dock", 10)
					events := r.drain("mqtt")
					r.restart()
					r.cross("dock", 40)
					harm(r)
					if by == "read" {
						events = append(events, r.drain("mqtt")...)
					}
					r.cross("dock", 5)
					events = append(events, r.drain("mqtt")...)
					equal(t, "alarm", r.Box().StoreAlarm, AlarmDamaged)
					equal(t, "backlog", r.Box().Backlog, 0)
					accountedFor(t, "dock", events)
					r.crash()
					r.start()
					equal(t, "epoch", r.Epoch(), epoch)
					equal(t, "total", r.gate().In, 55)
				})
			})
		}
	}
}
