package backup

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const serviceUser = "gantry"

// owner is the service's user. It is nil if files are to stay with whoever restores them.
type owner struct{ uid, gid int }

// rights are a file's. An id of -1 is left as it is.
type rights struct {
	uid, gid int
	mode     fs.FileMode
}

// folderMode lets in those who may read.
func (r rights) folderMode() fs.FileMode { return r.mode | r.mode&0o444>>2 }

// serviceOwner is, for root, whoever has the state_dir, or else the package's user.
func serviceOwner(stateDir string) *owner {
	if os.Geteuid() != 0 {
		return nil
	}
	var existing syscall.Stat_t
	if syscall.Stat(stateDir, &existing) == nil && existing.Uid != 0 {
		return &owner{int(existing.Uid), int(existing.Gid)}
	}
	account, err := user.Lookup(serviceUser)
	if err != nil {
		return nil
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if uidErr != nil || gidErr != nil {
		return nil
	}
	return &owner{uid, gid}
}

// writes gives the rights of what the service changes.
func (o *owner) writes(string) rights {
	if o == nil {
		return rights{-1, -1, 0o640}
	}
	return rights{o.uid, o.gid, 0o640}
}

// reads gives the rights of the config's files. The service may not change them, and systemd reads its credentials.
func (o *owner) reads(name string) rights {
	if top, _, _ := strings.Cut(name, "/"); o == nil || top == credentialsFolder {
		return rights{-1, -1, 0o600}
	}
	return rights{-1, o.gid, 0o640}
}

// readsWithConfig is reads, but leaves the console's saving on or off, as the mode of the config at path has it.
// Read access is not carried over, as the new config may hold secrets that the old did not.
func (o *owner) readsWithConfig(path string) func(string) rights {
	config := o.reads(filepath.Base(path))
	var old syscall.Stat_t
	switch {
	case syscall.Stat(path, &old) != nil:
	case old.Mode&0o222 == 0:
		config.mode &^= 0o222
	case o != nil && (int(old.Gid) == o.gid && old.Mode&0o020 != 0 || int(old.Uid) == o.uid && old.Mode&0o200 != 0):
		config.mode |= 0o020
	}
	return func(name string) rights {
		if name == filepath.Base(path) {
			return config
		}
		return o.reads(name)
	}
}
