package save

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const before, after = "node: old\n", "node: newer\n# more\n"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t *testing.T) File {
	f := File{Path: filepath.Join(t.TempDir(), "gantry.yaml"), StateDir: t.TempDir()}
	must(t, os.WriteFile(f.Path, []byte(before), 0o600))
	return f
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func replace(t *testing.T, f File, old, next string) *Change {
	t.Helper()
	change, err := f.Replace([]byte(old), []byte(next))
	must(t, err)
	return change
}

func untouched(t *testing.T, f File) {
	t.Helper()
	holds(t, f.Path, before)
	beside, _ := os.ReadDir(filepath.Dir(f.Path))
	if _, err := os.Stat(filepath.Join(f.StateDir, recordFile)); err == nil || len(f.backups()) > 0 || len(beside) != 1 {
		t.Errorf("left behind: a record (%v), backups %v or a draft in %v", err == nil, f.backups(), beside)
	}
}

func TestASaveKeepsOwnerModeAndLinks(t *testing.T) {
	for name, link := range map[string]func(string, string) error{"symbolic": os.Symlink, "hard": os.Link} {
		t.Run(name, func(t *testing.T) {
			f := newFile(t)
			target := f.Path
			f.Path = filepath.Join(t.TempDir(), "link.yaml")
			must(t, errors.Join(link(target, f.Path), os.Chmod(target, 0o664)))
			if os.Getuid() == 0 {
				must(t, os.Chown(target, 1234, 5678))
			}
			var was, is unix.Stat_t
			must(t, unix.Stat(target, &was))
			change := replace(t, f, before, after)
			must(t, errors.Join(change.Keep(), unix.Stat(target, &is)))
			holds(t, target, after)
			holds(t, f.Path, after)
			holds(t, change.Backup, before)
			if is.Mode != was.Mode || is.Uid != was.Uid || is.Gid != was.Gid || (is.Ino == was.Ino) != (name == "hard") {
				t.Errorf("%+v became %+v", was, is)
			}
			if info, err := os.Stat(change.Backup); err != nil || info.Mode().Perm() != 0o600 {
				t.Errorf("the backup is %v (%v)", info, err)
			}
			if restored, err := f.Recover(); restored || err != nil {
				t.Errorf("a kept save was undone: %v", err)
			}
		})
	}
}

func TestOnlyTheNewestBackupsStay(t *testing.T) {
	f, old := newFile(t), before
	for i := range maxBackups + 2 {
		must(t, replace(t, f, old, fmt.Sprint(i)).Keep())
		old = fmt.Sprint(i)
	}
	if names := f.backups(); len(names) != maxBackups {
		t.Errorf("backups %v", names)
	} else {
		holds(t, filepath.Join(f.StateDir, HistoryFolder, names[0]), "1")
	}
}

func TestAnotherEditIsNeverOverwritten(t *testing.T) {
	f := newFile(t)
	if _, err := f.Replace([]byte("node: older\n"), []byte(after)); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
	untouched(t, f)
	change := replace(t, f, before, after)
	must(t, os.WriteFile(f.Path, []byte("node: mine\n"), 0o600))
	if err := change.Undo(); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
	holds(t, f.Path, "node: mine\n")
}

func TestAnUndoLeavesNoTrace(t *testing.T) {
	f := newFile(t)
	must(t, replace(t, f, before, after).Undo())
	untouched(t, f)
}

// A limit on the size of files stands in for a full disk: a write gets part of the way.
func TestAFullDiskLeavesTheOldFile(t *testing.T) {
	// The limit is the whole process's, and would cut short the files that `go test` keeps.
	if os.Getenv("GANTRY_TEST_CHILD") == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(os.Environ(), "GANTRY_TEST_CHILD=1", "GORACE=atexit_sleep_ms=0")
		if output, err := child.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS") {
			t.Errorf("%v\n%s", err, output)
		}
		return
	}
	signal.Ignore(unix.SIGXFSZ)
	f, inPlace := newFile(t), newFile(t)
	must(t, os.Link(inPlace.Path, filepath.Join(t.TempDir(), "link")))
	change := replace(t, inPlace, before, after)
	var usual unix.Rlimit
	must(t, errors.Join(writeInPlace(inPlace.Path, []byte(before)), unix.Getrlimit(unix.RLIMIT_FSIZE, &usual)))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(len(before) + 2), Max: usual.Max}))
	_, whole := f.Replace([]byte(before), []byte(after))
	renaming, tearing := overwrite(f.Path, []byte(after)), overwrite(inPlace.Path, []byte(after))
	undoing := change.Undo()
	must(t, errors.Join(unix.Setrlimit(unix.RLIMIT_FSIZE, &usual), undoing))
	for _, err := range []error{whole, renaming, tearing} {
		if !errors.Is(err, unix.EFBIG) {
			t.Errorf("got %v", err)
		}
	}
	untouched(t, f)
	untouched(t, inPlace)
}

func TestTheNextStartUndoesAnInterruptedSave(t *testing.T) {
	for left, want := range map[string]string{
		after: before, after[:8] + before[8:]: before, before + "\x00\x00": before, "": before, before: before, "node: mine\n": "node: mine\n",
	} {
		f := newFile(t)
		replace(t, f, before, after)
		must(t, os.WriteFile(f.Path, []byte(left), 0o600))
		if restored, err := f.Recover(); restored != (left != want) || errors.Is(err, ErrChanged) != (want != before) {
			t.Errorf("%q: restored %v, error %v", left, restored, err)
		}
		holds(t, f.Path, want)
		if _, err := os.Stat(filepath.Join(f.StateDir, recordFile)); err == nil {
			t.Errorf("%q: the record stays", left)
		}
	}
}

func TestARecordOfVersion1IsHonouredOnceTheServiceHasGone(t *testing.T) {
	f := newFile(t)
	sample := fmt.Sprintf(`{"version":1,"path":%q,"old":"bm9kZTogYQo=","new":"bm9kZTogb2xkCg=="}`, f.Path)
	must(t, os.WriteFile(filepath.Join(f.StateDir, recordFile), []byte(sample), 0o600))
	service, err := os.Open(f.StateDir)
	must(t, errors.Join(err, unix.Flock(int(service.Fd()), unix.LOCK_EX)))
	for _, want := range []string{before, "node: a\n"} {
		_, err := f.Recover()
		must(t, err)
		holds(t, f.Path, want)
		service.Close()
	}
}

func TestAReadOnlyModeSwitchesSavingOff(t *testing.T) {
	f := newFile(t)
	must(t, errors.Join(f.Writable(), os.Chmod(f.Path, 0o440)))
	if err := f.Writable(); err == nil || !strings.Contains(err.Error(), "may not write") {
		t.Errorf("got %v", err)
	}
}
