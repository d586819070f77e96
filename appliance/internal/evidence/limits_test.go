package evidence

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLimitsChangeWhileOpen(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		pass := func(d time.Duration) {
			time.Sleep(d)
			synctest.Wait()
		}
		addresses := []string{store.put(10), store.put(10), store.put(10)}
		store.SetLimits(Config{MaxBytes: 2 * blockSize, KeepFree: 1})
		pass(tidyInterval)
		store.expectHeld(addresses, false, true, true)
		store.SetLimits(Config{MaxAge: time.Minute, KeepFree: 1, URL: "https://box.example/"})
		if address := store.put(10); !strings.HasPrefix(address, "https://box.example"+Route) {
			t.Errorf("the address is %s", address)
		}
		store.expectHeld(addresses, false, true, true)
		pass(time.Minute + tidyInterval)
		store.expectHeld(addresses, false, false, false)
	})
}

func TestClosedRecordersAreForgotten(t *testing.T) {
	bubble(t, Config{}, func(t *testing.T, store rig) {
		for range 1000 {
			store.Camera("dock", CameraConfig{Snapshot: true, Clip: true}).Close()
		}
		if len(store.recorders) > 0 {
			t.Errorf("%d are kept", len(store.recorders))
		}
	})
}
