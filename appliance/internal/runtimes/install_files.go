package runtimes

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
)

// unpack takes the members of a checked wheel into scratch, and notes them in the next manifest.
func (in *installation) unpack(ctx context.Context, w wheel, path string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer archive.Close()
	progress := newMeter(in.Progress, "Unpacking "+w.String(), w.unpackedSize())
	defer progress.stop()
	library := Library{Name: w.title, Version: w.version(), WheelHash: w.hash}
	for _, m := range w.members {
		hash, err := extract(ctx, archive, m, in.scratch, progress)
		if err != nil {
			return fmt.Errorf("unpack %s from %s: %w", m.name, w.file, err)
		}
		for _, name := range m.names() {
			f := File{Name: name, Size: m.size, Hash: hash}
			if f.Borrowed, err = in.borrows(ctx, f); err != nil {
				return err
			}
			if library.Files = append(library.Files, f); !f.Borrowed {
				in.staged = append(in.staged, name)
			}
		}
	}
	if w.title != ONNXRuntime {
		in.next.Libraries = append(in.next.Libraries, library)
	}
	return nil
}

func extract(ctx context.Context, archive *zip.ReadCloser, m member, dir string, progress *meter) (hash string, err error) {
	content, err := archive.Open(m.path)
	if err != nil {
		return "", err
	}
	defer content.Close()
	size, hash, err := create(filepath.Join(dir, m.name), watched{ctx, content, progress})
	if err != nil {
		return "", err
	}
	if size != m.size {
		return "", fmt.Errorf("it has %d bytes and should have %d", size, m.size)
	}
	for _, link := range m.links {
		if err := os.Symlink(m.name, filepath.Join(dir, link)); err != nil {
			return "", err
		}
	}
	return hash, nil
}

// borrows reports whether the folder has this very file from someone else, as it has NVRTC after `make test`.
func (in *installation) borrows(ctx context.Context, f File) (bool, error) {
	path := filepath.Join(in.Dir, f.Name)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) || in.old.owned()[f.Name] {
		return false, nil
	}
	if hasContent(ctx, path, f.Size, f.Hash) {
		return true, nil
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	return false, in.inTheWay(f.Name)
}

// move is one rename, which can be undone.
type move struct{ from, to string }

// moves takes all of the old set out before any of the new comes in, so that two are never mixed. A running Gantry
// keeps the files that it has open.
func (in *installation) moves() []move {
	var moves []move
	stays := in.next.owned()
	for _, name := range slices.Sorted(maps.Keys(in.old.owned())) {
		path := filepath.Join(in.Dir, name)
		if info, err := os.Lstat(path); err == nil && !info.IsDir() && (!stays[name] || slices.Contains(in.staged, name)) {
			moves = append(moves, move{path, filepath.Join(in.scratch, name+".old")})
		}
	}
	for _, name := range in.staged {
		moves = append(moves, move{filepath.Join(in.scratch, name), filepath.Join(in.Dir, name)})
	}
	return moves
}

// commit swaps the sets, or puts everything back. If the power fails meanwhile, the manifest says so, and lists
// the files of both sets for the next install to clear.
func (in *installation) commit(context.Context) error {
	moves := in.moves()
	if len(moves) == 0 && reflect.DeepEqual(in.old, in.next) {
		return nil
	}
	if in.set.cuda == 0 {
		return errors.Join(rename(moves, func() error { return flush(in.Dir) }))
	}
	both := in.next
	both.Unfinished, both.Libraries = true, slices.Concat(in.old.Libraries, in.next.Libraries)
	if err := both.write(in.Dir, in.scratch); err != nil {
		return err
	}
	err, undoErr := rename(moves, func() error {
		if err := flush(in.Dir); err != nil {
			return err
		}
		return in.next.write(in.Dir, in.scratch)
	})
	switch {
	case err == nil:
		return nil
	case undoErr != nil:
		return fmt.Errorf("%w, and the earlier set could not be put back (%w); run the command again", err, undoErr)
	case in.old.Format == 0:
		return errors.Join(err, os.Remove(filepath.Join(in.Dir, manifestName)))
	}
	return errors.Join(err, in.old.write(in.Dir, in.scratch))
}

// rename makes the moves and calls finish. If any of that fails, it undoes the moves.
func rename(moves []move, finish func() error) (err, undoErr error) {
	done := 0
	for done < len(moves) && err == nil {
		if err = os.Rename(moves[done].from, moves[done].to); err == nil {
			done++
		}
	}
	if err == nil {
		if err = finish(); err == nil {
			return nil, nil
		}
	}
	for _, m := range slices.Backward(moves[:done]) {
		undoErr = errors.Join(undoErr, os.Rename(m.to, m.from))
	}
	return err, undoErr
}
