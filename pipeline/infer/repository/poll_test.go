package repository_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

func polling() repository.Options { return repository.Options{Control: repository.Poll} }

// lockAsAdd takes the lock that `gantry model add` holds.
func (s *site) lockAsAdd() (unlock func()) {
	handle, err := os.Open(s.dir)
	s.ok(err)
	s.ok(syscall.Flock(int(handle.Fd()), syscall.LOCK_EX))
	return func() { s.ok(handle.Close()) }
}

func TestPollWaitsForWholeUpdates(t *testing.T) {
	inBubble(t, "a file is being copied", func(t *testing.T) {
		s := newSite(t, polling(), pair()...)
		s.write("a/2/", "")
		for size := range 20 {
			s.write("b/2/weights", strings.Repeat("x", size))
			time.Sleep(tick / 3)
			s.expect("b", 1)
			s.expect("ab", 1001)
		}
		s.polls()
		s.expect("ab", 2002)
		s.expectCopies(2)
	})
	inBubble(t, "a member is broken", func(t *testing.T) {
		s := newSite(t, polling(), pair()...)
		s.write("a/2/", "")
		s.write("b/2/broken", "")
		s.polls()
		s.polls()
		s.expect("a", 2)
		s.expect("ab", 1001)
		if s.ok(s.Err()); s.tries.Load() != 4 {
			t.Errorf("%d loads, want 4", s.tries.Load())
		}
		s.remove("b/2/broken")
		s.polls()
		s.expect("ab", 2002)
	})
	inBubble(t, "an add runs, and is killed", func(t *testing.T) {
		s := newSite(t, polling(), pair()...)
		unlock := s.lockAsAdd()
		s.write("a/2/", "")
		s.polls()
		s.write(".gantry-add/journal.json", `{"format": 1, "moves": [{"path": "a/2"}, {"path": "b/2"}]}`)
		s.write(".gantry-add/files/b/2/", "")
		unlock()
		s.polls()
		s.expect("ab", 1001)
		s.ok(os.Rename(filepath.Join(s.dir, ".gantry-add/files/b/2"), filepath.Join(s.dir, "b/2")))
		s.polls()
		s.expect("ab", 2002)
	})
	inBubble(t, "the mirror fails", func(t *testing.T) {
		var down atomic.Bool
		options := polling()
		options.Refresh = func(context.Context) error { return map[bool]error{true: errors.New("down")}[down.Load()] }
		s := newSite(t, options, pair()...)
		down.Store(true)
		s.write("a/2/", "")
		s.polls()
		s.expect("a", 1)
		down.Store(false)
		s.polls()
		s.expect("a", 2)
	})
}

func TestPollFollowsFolders(t *testing.T) {
	inBubble(t, "gone for a moment, and for good", func(t *testing.T) {
		s := newSite(t, polling(), pair()...)
		away := filepath.Join(t.TempDir(), "away")
		s.ok(os.Rename(s.dir, away))
		s.polls()
		s.expect("ab", 1001)
		s.ok(os.Rename(away, s.dir))
		s.remove("a")
		time.Sleep(3 * tick / 2)
		s.expect("ab", 1001)
		time.Sleep(tick)
		s.expectIndex("ab 1 UNAVAILABLE it was unloaded; load it again, b 1 READY")
		s.write("a/config.pbtxt", plain)
		s.write("a/3/", "")
		s.polls()
		s.expect("ab", 3001)
	})
	inBubble(t, "a link is swapped", func(t *testing.T) {
		s := newSite(t, polling(), model("..old/m", plain, "1"), model("..new/m", plain, "2"))
		s.ok(os.Symlink("..data/m", filepath.Join(s.dir, "m")))
		s.ok(os.Symlink("..", filepath.Join(s.dir, "..new/m/2/circle")))
		for i, target := range []string{"..old", "..new"} {
			s.ok(os.Symlink(target, filepath.Join(s.dir, "..next")))
			s.ok(os.Rename(filepath.Join(s.dir, "..next"), filepath.Join(s.dir, "..data")))
			s.polls()
			s.expect("m", int32(i+1))
		}
	})
	inBubble(t, "a file is linked, and then replaced by its like", func(t *testing.T) {
		s := newSite(t, polling(), model("m", plain, "1"), files{"m/1/weights": "old", ".new": "new"})
		weights, next := filepath.Join(s.dir, "m/1/weights"), filepath.Join(s.dir, ".new")
		info, err := os.Stat(weights)
		s.ok(errors.Join(err, os.Link(weights, filepath.Join(s.dir, ".link"))))
		s.polls()
		linked := s.tries.Load()
		s.ok(errors.Join(os.Chtimes(next, info.ModTime(), info.ModTime()), os.Rename(next, weights)))
		if s.polls(); linked != 1 || s.tries.Load() != 2 {
			t.Errorf("%d loads, and then %d; want 1 and 2", linked, s.tries.Load())
		}
	})
	inBubble(t, "a name in two repositories", func(t *testing.T) {
		options := polling()
		options.Dirs = []string{testexecutor.WriteTree(t, model("m", plain, "1"))}
		s := newSite(t, options)
		s.write("m/2/", "")
		s.polls()
		_, err := s.Model("m", 0)
		expectError(t, err, infer.ErrNotFound, "two or more repositories")
		s.remove("m")
		s.polls()
		s.expect("m", 1)
	})
	inBubble(t, "a named config comes and goes", func(t *testing.T) {
		options := polling()
		options.ConfigName = "old"
		s := newSite(t, options, model("m", plain, "1", "2"))
		s.write("m/configs/old.pbtxt", plain+" version_policy { specific { versions: 1 } }")
		s.polls()
		s.expect("m", 1)
		s.remove("m/configs")
		s.polls()
		s.expect("m", 2)
		_, err := repository.Open(t.Context(), repository.Options{Dirs: []string{s.dir}, ConfigName: "../x"})
		expectError(t, err, nil, "is a path")
	})
	inBubble(t, "a pinned version stays", func(t *testing.T) {
		s := newSite(t, polling(), pair()...)
		first, err := s.Pin(t.Context(), "ab", 1)
		s.ok(err)
		s.write("a/2/", "")
		s.polls()
		pinned, err := s.Pin(t.Context(), "ab", 1)
		s.ok(err)
		first.Release()
		s.write("a/3/", "")
		s.polls()
		if !first.Retired() || pinned.Retired() || pinned.Steps()[0].Version() != 1 || s.tries.Load() != 4 {
			t.Errorf("retired: %v and %v, after %d loads", first.Retired(), pinned.Retired(), s.tries.Load())
		}
		s.expectCopies(3)
		s.write("a/1/weights", "")
		if s.polls(); !pinned.Retired() {
			t.Error("a change to the pinned files went unseen")
		}
		pinned.Release()
		s.polls()
		s.expectCopies(2)
	})
}
