package save

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// private is the mode of all copies: none may be read by more people than the config.
const private = 0o600

// overwrite keeps the file's owner, mode and links. It renames a draft over the file if it can, and else writes in place.
func overwrite(path string, content []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if _, noACL := unix.Getxattr(target, "system.posix_acl_access", nil); stat.Nlink > 1 || noACL == nil {
		return writeInPlace(target, content)
	}
	err = writeByRename(target, content, func(draft *os.File) error {
		return errors.Join(giveTo(draft, stat.Uid, stat.Gid), draft.Chmod(info.Mode().Perm()))
	})
	// The folder or the file's owner is another user, or the file is a mount of its own, as in a container.
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EROFS) || errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EINVAL) {
		return writeInPlace(target, content)
	}
	return err
}

// giveTo makes no needless call, as the packaged unit forbids it.
func giveTo(file *os.File, uid, gid uint32) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Uid == uid && stat.Gid == gid {
		return err
	}
	return file.Chown(int(uid), int(gid))
}

// writeByRename has one name for its draft, so that crashes leave no more than one.
func writeByRename(path string, content []byte, prepare func(*os.File) error) error {
	name := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	_ = os.Remove(name) // if it stays, the open says so
	draft, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, private)
	if err != nil {
		return err
	}
	if prepare != nil {
		err = prepare(draft)
	}
	if err == nil {
		_, err = draft.Write(content)
	}
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(name, path)
	}
	if err != nil {
		_ = os.Remove(name) // the first error says more
		return err
	}
	return syncFolderOf(path)
}

// writeInPlace shortens the file last, so that a full disk cannot take the room that the old content needs.
func writeInPlace(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil {
		err = file.Truncate(int64(len(content)))
	}
	return errors.Join(err, file.Sync(), file.Close())
}
