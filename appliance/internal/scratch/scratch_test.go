package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAbandonedFoldersAreSwept(t *testing.T) {
	parent := t.TempDir()
	folder := func(prefix string) *Folder {
		f, err := New(parent, prefix)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = f.Remove() })
		return f
	}
	living, killed, otherKind, removed := folder("a-"), folder("a-"), folder("b-"), folder("a-")
	usersOwn := filepath.Join(parent, "a-notes")
	if err := errors.Join(killed.owner.Close(), otherKind.owner.Close(), removed.Remove(), os.Mkdir(usersOwn, 0o700)); err != nil {
		t.Fatal(err)
	}
	folder("a-")
	for path, stays := range map[string]bool{living.Path: true, killed.Path: false, otherKind.Path: true, removed.Path: false, usersOwn: true} {
		if _, err := os.Stat(path); (err == nil) != stays {
			t.Errorf("%s should stay: %v, but got %v", path, stays, err)
		}
	}
}
