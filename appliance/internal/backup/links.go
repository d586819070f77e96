package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// nobodysGroup stands in for the group of a uid that has no account.
const nobodysGroup = 65534

// linkGuard opens files in the folders that the service can write, so that a link left there cannot make root read
// more than the service's user could. A nil one follows every link.
type linkGuard struct {
	owner
	groups []int
}

// newLinkGuard returns nil unless root backs up another user's state_dir.
func newLinkGuard(stateDir string) *linkGuard {
	var state unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(stateDir, &state) != nil || state.Uid == 0 {
		return nil
	}
	g := &linkGuard{owner: owner{uid: int(state.Uid), gid: nobodysGroup}}
	// Not the folder's group, which a plain chown leaves as root's.
	if account, err := user.LookupId(strconv.Itoa(g.uid)); err == nil {
		ids, _ := account.GroupIds() // without them it only reads less
		for _, id := range append(ids, account.Gid) {
			if gid, err := strconv.Atoi(id); err == nil {
				g.gid, g.groups = gid, append(g.groups, gid)
			}
		}
	}
	return g
}

// open wants a clean, absolute path. It judges the file that the kernel found, so a link made meanwhile gains nothing.
func (g *linkGuard) open(path string) (*os.File, error) {
	if g == nil {
		return openAtOnce(path)
	}
	handle, err := os.OpenFile(path, unix.O_PATH, 0) // which reads nothing
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	byHandle := fmt.Sprint("/proc/self/fd/", handle.Fd())
	target, err := os.Readlink(byHandle)
	if err != nil {
		return nil, errors.New("cannot tell where links lead, as /proc is not mounted")
	}
	if target == path || target == path+" (deleted)" {
		return openAtOnce(byHandle)
	}
	file, err := g.openAsOwner(target)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("a link leads to %s, which the owner of state_dir (uid %d) may not read", target, g.uid)
	} else if err != nil {
		return nil, err
	}
	found, _ := handle.Stat()
	if opened, _ := file.Stat(); !os.SameFile(found, opened) {
		file.Close()
		return nil, errors.New("it was replaced while it was opened")
	}
	return file, nil
}

// openAsOwner leaves the decision to the kernel, which also knows the folders on the way and their access lists.
func (g *linkGuard) openAsOwner(path string) (file *os.File, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// These calls change one thread. It is never unlocked, and so ends with the goroutine.
		runtime.LockOSThread()
		failure := errors.Join(unix.Setgroups(g.groups), unix.Setfsgid(g.gid), unix.Setfsuid(g.uid))
		// The last two report no refusal, but an impossible id reads the present one.
		uid, _ := unix.SetfsuidRetUid(-1)
		gid, _ := unix.SetfsgidRetGid(-1)
		if failure != nil || uid != g.uid || gid != g.gid {
			err = fmt.Errorf("it lies behind a link, and the system does not let root read as uid %d", g.uid)
			return
		}
		file, err = openAtOnce(path)
	}()
	<-done
	return file, err
}

// openAtOnce does not wait for a pipe's writer.
func openAtOnce(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
}

// readDir is os.ReadDir under the same rule, as names can be secret too.
func (g *linkGuard) readDir(path string) ([]fs.DirEntry, error) {
	folder, err := g.open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := folder.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}
