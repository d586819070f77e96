package save

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestTheCommandSuitsTheFilesOwner(t *testing.T) {
	const uid, gid, other = 54321, 54322, 54323
	for want, file := range map[string]*syscall.Stat_t{
		"sudo chmod u+w /g.yaml":                              {Uid: uid, Gid: gid},
		"sudo chmod g+w /g.yaml":                              {Gid: other},
		"sudo chgrp 54322 /g.yaml && sudo chmod g+rw /g.yaml": {},
	} {
		if got := commandFor(uid, []int{gid, other}, "/g.yaml", file); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheCommandThatIsShownSwitchesSavingOn(t *testing.T) {
	dir := t.TempDir()
	f := File{Path: filepath.Join(dir, "line 3's $config.yaml"), StateDir: dir}
	if err := os.WriteFile(f.Path, nil, 0o440); err != nil {
		t.Fatal(err)
	}
	off := f.Writable()
	if off == nil {
		t.Fatal("saving is on")
	}
	command := strings.TrimPrefix(strings.Split(off.Error(), "`")[1], "sudo ")
	if said, err := exec.CommandContext(t.Context(), "sh", "-c", command).CombinedOutput(); err != nil || f.Writable() != nil {
		t.Errorf("%s: %v %s, and then %v", command, err, said, f.Writable())
	}
}
