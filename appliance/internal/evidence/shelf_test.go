package evidence

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func (r rig) expectHeld(addresses []string, want ...bool) {
	r.t.Helper()
	for i, address := range addresses {
		_, err := os.Stat(r.shelf.path(strings.TrimPrefix(address, Route)))
		if status := r.status(address); (err == nil) != want[i] || (status == http.StatusOK) != want[i] || !want[i] && status != http.StatusNotFound {
			r.t.Errorf("file %d: status %d and %v, want it held: %v", i, status, err, want[i])
		}
	}
}

func TestTheOldestGoFirstAcrossRestarts(t *testing.T) {
	config := Config{Dir: t.TempDir(), MaxBytes: 3 * blockSize}
	var addresses []string
	// Each bubble begins at the same midnight, so each restart sets the wall clock back.
	bubble(t, config, func(_ *testing.T, store rig) {
		time.Sleep(time.Minute)
		addresses = append(addresses, store.put(10), store.put(10), store.put(10))
	})
	bubble(t, config, func(t *testing.T, store rig) {
		addresses = append(addresses, store.put(10), store.put(4*blockSize))
		store.expectHeld(addresses, false, true, true, true, false)
		if store.count("bytes") != 3*blockSize || store.count("removed_total", "size") != 1 || store.count("dropped_total", "too_large") != 1 {
			t.Errorf("%d bytes; the log has: %s", store.count("bytes"), store.log)
		}
	})
	config.MaxBytes = blockSize
	bubble(t, config, func(_ *testing.T, store rig) { store.expectHeld(addresses, false, false, false, true, false) })
}

func TestAge(t *testing.T) {
	for name, c := range map[string]struct {
		// The first run is at stopped, and the second at started, both from the bubble's midnight.
		stopped, started time.Duration
		left             time.Duration
	}{
		"time switched off counts":   {0, 40 * time.Second, 20 * time.Second},
		"expired while switched off": {0, 40 * 24 * time.Hour, 0},
		"the clock was set back":     {100 * time.Hour, 0, time.Minute},
		"the clock jumped by years":  {0, 26 * 365 * 24 * time.Hour, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			config := Config{Dir: t.TempDir(), MaxAge: time.Minute}
			var addresses []string
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(c.stopped)
				addresses = append(addresses, open(t, config).put(10))
			})
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(c.started)
				store := open(t, config)
				if c.left > 0 {
					time.Sleep(c.left - 2*time.Second)
					store.expectHeld(addresses, true)
					time.Sleep(4 * time.Second)
					synctest.Wait()
				}
				store.expectHeld(addresses, false)
				if _, err := os.Stat(store.shelf.path("dock")); err == nil {
					t.Error("empty folders are left")
				}
			})
		})
	}
}

func TestAStepOfTheClockIsSavedAtOnce(t *testing.T) {
	saved := reading{Stamp: 5000, Wall: 9000}
	for now, want := range map[reading]bool{{6000, 10_010}: false, {6000, 20_000}: true, {6000, 0}: true, {4_005_000, 4_009_000}: true} {
		if now.outdates(saved) != want {
			t.Errorf("%v: want %v", now, want)
		}
	}
}

func TestEvidenceLeavesRoomOnTheDisk(t *testing.T) {
	bubble(t, Config{KeepFree: 10 * blockSize}, func(t *testing.T, store rig) {
		room := int64(13 * blockSize)
		store.shelf.freeBytes = func(string) (int64, error) { return room - store.shelf.bytes, nil }
		setRoom := func(blocks int64) {
			store.shelf.disk.Lock()
			room = blocks * blockSize
			store.shelf.disk.Unlock()
			time.Sleep(2 * tidyInterval)
			synctest.Wait()
		}
		addresses := []string{store.put(1), store.put(1), store.put(1), store.put(1)}
		store.expectHeld(addresses, false, true, true, true)
		setRoom(12)
		store.expectHeld(addresses, false, false, true, true)

		setRoom(5)
		addresses = append(addresses, store.put(1), store.put(1))
		store.expectHeld(addresses, false, false, true, true, false, false)
		if store.count("dropped_total", "disk_full") != 2 || strings.Count(store.log.String(), "\n") != 1 {
			t.Errorf("want two drops and one line: %s", store.log)
		}
		setRoom(20)
		store.get(store.put(1))
	})
}

func TestNoPartOfAFileIsServedOrLeft(t *testing.T) {
	dir, crashed := t.TempDir(), t.TempDir()
	store := open(t, Config{Dir: dir})
	stamp := store.shelf.clock.next()
	p := store.shelf.promise("dock", newStem("dock", time.Now(), stamp), stamp, clipKind)
	store.shelf.fulfil(p, 1<<20, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<19))
		// The copy is what a kill at this moment leaves.
		return errors.Join(err, os.CopyFS(crashed, os.DirFS(dir)), syscall.ENOSPC)
	})
	if len(filesIn(t, crashed)) != 1 || store.count("dropped_total", "disk_full") != 1 {
		t.Fatalf("half written: %v; the log has: %s", filesIn(t, crashed), store.log)
	}
	for _, s := range []rig{store, open(t, Config{Dir: crashed})} {
		if s.expectHeld([]string{store.address(p)}, false); len(filesIn(t, s.config.Dir)) > 0 {
			t.Errorf("left: %v", filesIn(t, s.config.Dir))
		}
	}
}

func TestAFolderThatCannotBeWrittenStopsNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "taken")
	check(t, os.WriteFile(dir, nil, 0o644))
	store := open(t, Config{Dir: dir})
	if store.expectHeld([]string{store.put(1)}, false); store.count("dropped_total", "write_failed") != 1 {
		t.Errorf("the log has: %s", store.log)
	}
	check(t, os.Remove(dir))
	store.get(store.put(1))
}

func TestTheFirstFormatStillOpens(t *testing.T) {
	const stem = Route + "Tor_1~ae5eca16/2026-01-05/20260105T061500.250Z_mk0rnfyy_abcdefgh2345"
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	// The saved reading has the wall clock 12 hours behind the stamps.
	for after, held := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Date(2026, 1, 5, 6, 15, 0, 0, time.UTC).Add(time.Duration(11+2*after) * time.Hour)))
			store := open(t, Config{Dir: dir, MaxAge: 24 * time.Hour})
			store.expectHeld([]string{stem + ".jpg", stem + ".annotated.jpg", stem + ".mp4"}, held, held, held)
		})
	}
}

func TestAnyCameraNameIsSafe(t *testing.T) {
	names := []string{"dock", "Dock 1", "Dock_1", "100%", "%2e", `"q" <'s'>`, "Tor Süd", "北门", "..", ".partial", "a?b&c\\d", "\xff\n", strings.Repeat("ü", 300)}
	dir := t.TempDir()
	var addresses, folders []string
	bubble(t, Config{Dir: dir}, func(_ *testing.T, store rig) {
		for _, name := range names {
			r := store.Camera(name, CameraConfig{Clip: true})
			addresses, folders = append(addresses, cross(r, play(r, stills(t, 1))).Clip), append(folders, r.folder)
		}
	})
	bubble(t, Config{Dir: dir}, func(t *testing.T, store rig) {
		for _, address := range addresses {
			if parsed, err := url.Parse(address); err != nil || parsed.String() != address || strings.ContainsAny(address, ` "'<>?&\`) {
				t.Errorf("the address %s: %v", address, err)
			}
			store.get(address)
		}
		if slices.Sort(folders); len(slices.Compact(folders)) != len(names) || store.count("files") != len(names) {
			t.Errorf("%d files in %q", store.count("files"), folders)
		}
	})
}

func TestTheHandlerServesEvidenceAlone(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	store := open(t, Config{Dir: dir})
	address := store.put(100)
	part := store.request(http.MethodGet, address, http.Header{"Range": {"bytes=90-"}})
	if h := part.Header(); part.Code != http.StatusPartialContent || part.Body.Len() != 10 || h.Get("Content-Type") != "image/jpeg" || h.Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("a range: %d %v", part.Code, h)
	}
	if got := store.request(http.MethodDelete, address, nil).Code; got != http.StatusMethodNotAllowed {
		t.Errorf("DELETE: %d", got)
	}

	below := strings.TrimPrefix(address, Route+"dock/")
	link := strings.Replace("dock/"+below, ".jpg", ".mp4", 1)
	for _, path := range []string{filepath.Join(outside, below), filepath.Join(dir, below), store.shelf.path("dock/notes.txt")} {
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("other"), 0o644)))
	}
	check(t, errors.Join(os.Symlink(outside, store.shelf.path("away")), os.Symlink(filepath.Join(outside, below), store.shelf.path(link))))
	for _, name := range []string{"", "dock", "dock/", clockFile, "dock/notes.txt", "../" + below, "%2e%2e%2f" + below, "away/" + below, link, "a%00/" + below} {
		if got := store.status(Route + name); got != http.StatusNotFound {
			t.Errorf("%s: %d", name, got)
		}
	}
	check(t, store.Close())
	if open(t, Config{Dir: dir, MaxBytes: 1}); !slices.Equal(filesIn(t, filepath.Join(dir, formatFolder)), []string{"away", link, "dock/notes.txt"}) {
		t.Errorf("only the evidence should have gone: %v", filesIn(t, dir))
	}
}
