package repository

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"
)

const maxModelFiles = 100_000

// stamp tells whether a file has changed. Every folder has the zero stamp, as only what is in it matters.
// It leaves out ctime, which moves when the S3 mirror links a file that has not changed.
type stamp struct {
	size, modified int64
	inode          uint64 // tells a swapped file of the same size and time
	mode           fs.FileMode
	owner, group   uint32
}

func stampOf(info fs.FileInfo) stamp {
	if info.IsDir() {
		return stamp{}
	}
	s := stamp{size: info.Size(), modified: info.ModTime().UnixNano(), mode: info.Mode()}
	if raw, ok := info.Sys().(*syscall.Stat_t); ok {
		s.inode, s.owner, s.group = raw.Ino, raw.Uid, raw.Gid
	}
	return s
}

// stampFiles notes everything under a path in the model's folder, but hidden names. It follows links, though not in circles.
func (f *folder) stampFiles(path string, above []fs.FileInfo, hidden map[string]bool) error {
	info, err := os.Stat(filepath.Join(f.dir, path))
	switch {
	case err != nil && path == ".":
		return err
	case err != nil, hidden[filepath.Join(f.name, path)], slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }):
		return nil //nolint:nilerr // a file that is gone, or a link to nowhere, is as good as absent
	case len(f.files) >= maxModelFiles:
		return fmt.Errorf("%s has over %d files; move what the model does not need elsewhere", f.dir, maxModelFiles)
	}
	f.files[path] = stampOf(info)
	if !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(filepath.Join(f.dir, path))
	if err != nil && path == "." {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			if err := f.stampFiles(filepath.Join(path, entry.Name()), append(above, info), hidden); err != nil {
				return err
			}
		}
	}
	return nil
}

// sameFiles compares the errors too, as mending a folder's permissions changes no file.
func (f *folder) sameFiles(other *folder) bool {
	return f.dir == other.dir && maps.Equal(f.files, other.files) && slices.Equal(f.held, other.held) &&
		(f.overridden || fmt.Sprint(f.err) == fmt.Sprint(other.err))
}

// stillOnDisk reports whether the files are as they were when read. It ignores new ones, such as an engine's cache.
func (f *folder) stillOnDisk() bool {
	for path, was := range f.files {
		if info, err := os.Stat(filepath.Join(f.dir, path)); err != nil || stampOf(info) != was {
			return false
		}
	}
	return slices.Equal(f.held, f.heldNow())
}

// sameVersion reports whether a copy of the version that was loaded from the other folder can stay.
func (f *folder) sameVersion(other *folder, version int64) bool {
	if f == other {
		return true
	}
	ours, theirs := proto.CloneOf(f.config.ModelConfig), proto.CloneOf(other.config.ModelConfig)
	ours.VersionPolicy, theirs.VersionPolicy = nil, nil
	return f.dir == other.dir && proto.Equal(ours, theirs) && maps.Equal(f.filesOf(version), other.filesOf(version))
}

// filesOf leaves out the other versions, and the configs, which are compared by what they say.
func (f *folder) filesOf(version int64) map[string]stamp {
	files := maps.Clone(f.files)
	maps.DeleteFunc(files, func(path string, _ stamp) bool {
		top, _, _ := strings.Cut(path, "/")
		number := versionOf(top)
		return top == configFile || top == configsFolder || number != 0 && number != version
	})
	return files
}

// versionOf is 0 for any name but a number from 1, with no zero or sign before it.
func versionOf(name string) int64 {
	if version, err := strconv.ParseInt(name, 10, 64); err == nil && version > 0 && name == strconv.FormatInt(version, 10) {
		return version
	}
	return 0
}
