package convert

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

const renamesInAnAdd = 5

// bare is an addition that costs no conversion.
func bare(repository string) *addition {
	return &addition{repository: repository, name: "m", network: must(readSource(Options{Source: tinyDETR}))}
}

// renameUntil makes the first n renames, and then calls instead.
func renameUntil(n int, instead func(from, to string) error) func(from, to string) error {
	return func(from, to string) error {
		if n--; n < 0 {
			return instead(from, to)
		}
		return os.Rename(from, to)
	}
}

// killAfter leaves the disk as kill -9 would after n renames: the add's goroutine ends there, and only lets go of the lock.
func killAfter(t *testing.T, repository string, n int) {
	t.Helper()
	var killed sync.WaitGroup
	renames := 0
	killed.Go(func() {
		_ = bare(repository).install(t.Context(), func(from, to string) error {
			if n > 0 {
				check(os.Rename(from, to))
			}
			if renames++; renames >= n {
				runtime.Goexit()
			}
			return nil
		})
	})
	killed.Wait()
	if !exists(filepath.Join(repository, stageFolder, journalFile)) {
		t.Fatal("the add was not cut short")
	}
}

// withVersions returns a repository two new folders deep, with that many versions of m, and the folder above it.
func withVersions(t *testing.T, versions int) (root, repository string) {
	root = t.TempDir()
	repository = filepath.Join(root, "new", "models")
	for range versions {
		must(Add(t.Context(), Options{Source: tinyDETR, Repository: repository, Name: "m"}))
	}
	return root, repository
}

func TestFailedRenameLeavesNoTrace(t *testing.T) {
	for versions := range 2 {
		root, repository := withVersions(t, versions)
		before := snapshot(root)
		for n := range renamesInAnAdd {
			err := bare(repository).install(t.Context(), renameUntil(n, func(_, _ string) error { return syscall.ENOSPC }))
			if !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("got %v", err)
			}
			checkSame(t, before, snapshot(root))
		}
	}
}

// endingContext ends once it has been asked a number of times, which interrupts an add at each place that it looks.
type endingContext struct {
	context.Context
	answers int
}

func (c *endingContext) Err() error {
	if c.answers--; c.answers < 0 {
		return context.Canceled
	}
	return nil
}

func TestInterruptLeavesNoTrace(t *testing.T) {
	root, repository := withVersions(t, 0)
	before := snapshot(root)
	for answers := 0; ; answers++ {
		err := bare(repository).install(&endingContext{t.Context(), answers}, os.Rename)
		if err == nil && answers > 0 {
			return
		}
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		checkSame(t, before, snapshot(root))
	}
}

func TestNextAddMendsAKilledOne(t *testing.T) {
	for versions := range 2 {
		_, undone := withVersions(t, versions+1)
		_, kept := withVersions(t, versions+2)
		for n := range renamesInAnAdd + 1 {
			t.Run(fmt.Sprintf("version %d after %d renames", versions+1, n), func(t *testing.T) {
				_, repository := withVersions(t, versions)
				killAfter(t, repository, n)
				check(bare(repository).install(t.Context(), os.Rename))
				want := undone
				if n == renamesInAnAdd {
					want = kept
				}
				checkSame(t, snapshot(want), snapshot(repository))
			})
		}
	}
}

func TestMendingKeepsWhatWasEditedSince(t *testing.T) {
	_, repository := withVersions(t, 0)
	killAfter(t, repository, 3)
	config := filepath.Join(repository, "m_nms", configFile)
	edit(config, `"0.25"`, `"0.6"`)
	check(bare(repository).install(t.Context(), os.Rename))
	if !strings.Contains(read(config), `"0.6"`) {
		t.Error("the edit was lost")
	}
	check(open(t, repository).Err())
}

func TestHalfWrittenStageIsCleared(t *testing.T) {
	_, want := withVersions(t, 1)
	_, repository := withVersions(t, 0)
	write(filepath.Join(repository, stageFolder, stagedTree, "m", "1", modelFile), "cut o")
	check(bare(repository).install(t.Context(), os.Rename))
	checkSame(t, snapshot(want), snapshot(repository))
}

func TestJournalOfFormat1(t *testing.T) {
	repository := t.TempDir()
	check(os.CopyFS(repository, os.DirFS("testdata/killed-add-1")))
	check(transaction{repository: repository}.mend())
	if left := snapshot(repository); len(left) > 1 {
		t.Errorf("left %v", left)
	}
}

func TestUnreadableJournalStopsTheAdd(t *testing.T) {
	for _, text := range []string{`{"format": 2}`, `{"format": 1, "moves": [{"path": "../x"}]}`, `{`} {
		root, repository := withVersions(t, 0)
		write(filepath.Join(repository, stageFolder, journalFile), text)
		before := snapshot(root)
		checkError(t, bare(repository).install(t.Context(), os.Rename), "unfinished add")
		checkSame(t, before, snapshot(root))
	}
}

func TestAddsAtOnceTakeTurns(t *testing.T) {
	_, repository := withVersions(t, 0)
	versions := make([]int64, 6)
	var all sync.WaitGroup
	for i := range versions {
		all.Go(func() {
			versions[i] = must(Add(t.Context(), Options{Source: tinyDETR, Repository: repository, Name: "m"})).Version
		})
		all.Go(func() { // one that fails takes away the repository, if it made it
			checkError(t, bare(repository).install(t.Context(), func(_, _ string) error { return syscall.EIO }), syscall.EIO.Error())
		})
	}
	all.Wait()
	if slices.Sort(versions); !slices.Equal(versions, []int64{1, 2, 3, 4, 5, 6}) {
		t.Errorf("versions %v", versions)
	}
	_, want := withVersions(t, len(versions))
	checkSame(t, snapshot(want), snapshot(repository))
}

func TestWaitingForTheLockCanBeInterrupted(t *testing.T) {
	repository := t.TempDir()
	defer must(lockFolder(t.Context(), repository)).unlock()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := lockFolder(ctx, repository); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
