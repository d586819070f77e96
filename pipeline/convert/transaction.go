package convert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A version spans five folders, and no one rename can publish them all. So an add writes everything into a hidden
// folder, lists the renames to come in a journal, makes them, and removes the journal. If the renames do not all happen,
// this process or the next add moves back those that did.
const (
	stageFolder   = ".gantry-add"
	stagedTree    = "files"
	journalFile   = "journal.json"
	journalFormat = 1
)

// file is something to add. Its path is relative to the repository.
type file struct {
	path string
	data []byte
}

type journal struct {
	Format int    `json:"format"`
	Moves  []move `json:"moves"`
}

// move is one rename, of a file or a whole folder, from the staged tree to the same path in the repository.
type move struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// transaction adds files to a locked repository, all or none.
type transaction struct {
	repository string
	// rename publishes a move. Tests make it fail.
	rename func(from, to string) error
}

func (t transaction) stagePath(names ...string) string {
	return filepath.Join(t.repository, stageFolder, filepath.Join(names...))
}

// commit makes the files appear in the order given. None may exist yet.
func (t transaction) commit(ctx context.Context, files []file) error {
	moves, err := t.stage(ctx, files)
	if err == nil {
		err = t.publish(moves)
	}
	if err != nil {
		return errors.Join(err, t.rollBack())
	}
	_ = os.RemoveAll(t.stagePath()) // the version is in; the next add clears any empty folders left here
	return nil
}

func (t transaction) stage(ctx context.Context, files []file) ([]move, error) {
	folders := []string{t.stagePath(), t.stagePath(stagedTree)}
	var paths []string
	for _, f := range files {
		for _, parent := range parents(f.path) {
			if folder := t.stagePath(stagedTree, parent); !slices.Contains(folders, folder) {
				folders = append(folders, folder)
			}
		}
		if path := t.outermostNew(f.path); !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for _, folder := range folders {
		if err := makeFolder(folder); err != nil {
			return nil, err
		}
	}
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := writeFile(t.stagePath(stagedTree, f.path), f.data); err != nil {
			return nil, err
		}
	}
	t.lendHolds(files)
	for _, folder := range append(folders, t.repository) {
		if err := syncFolder(folder); err != nil {
			return nil, err
		}
	}
	moves, err := t.writeJournal(paths)
	if err != nil {
		return nil, err
	}
	return moves, ctx.Err()
}

// parents lists the folders above a relative path, outermost first.
func parents(path string) []string {
	var list []string
	names := strings.Split(path, string(filepath.Separator))
	for i := 1; i < len(names); i++ {
		list = append(list, filepath.Join(names[:i]...))
	}
	return list
}

// outermostNew is the part of the path that one rename can bring in whole.
func (t transaction) outermostNew(path string) string {
	for _, parent := range parents(path) {
		if !exists(filepath.Join(t.repository, parent)) {
			return parent
		}
	}
	return path
}

func (t transaction) writeJournal(paths []string) ([]move, error) {
	record := journal{Format: journalFormat}
	for _, path := range paths {
		sum, err := digest(t.stagePath(stagedTree, path))
		if err != nil {
			return nil, err
		}
		record.Moves = append(record.Moves, move{Path: path, SHA256: sum})
	}
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return nil, err
	}
	draft := t.stagePath(journalFile + ".new")
	if err := writeFile(draft, append(data, '\n')); err != nil {
		return nil, err
	}
	if err := os.Rename(draft, t.stagePath(journalFile)); err != nil {
		return nil, err
	}
	return record.Moves, syncFolder(t.stagePath())
}

// publish syncs only after the last rename, to keep the time in which half a version is visible to microseconds.
func (t transaction) publish(moves []move) error {
	for _, m := range moves {
		if err := t.rename(t.stagePath(stagedTree, m.Path), filepath.Join(t.repository, m.Path)); err != nil {
			return err
		}
	}
	for _, m := range moves {
		if err := syncFolder(filepath.Dir(filepath.Join(t.repository, m.Path))); err != nil {
			return err
		}
	}
	if err := os.Remove(t.stagePath(journalFile)); err != nil {
		return err
	}
	// The version is in and cannot be taken back. If this is lost to a power cut, mend sees that all was moved.
	_ = syncFolder(t.stagePath())
	return nil
}

// mend clears what an add that was killed left behind. One that had made all its renames may be in use, and stays.
func (t transaction) mend() error {
	moves, err := t.readJournal()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(moves, t.stillStaged) {
		return t.rollBack()
	}
	return t.clearStage()
}

func (t transaction) stillStaged(m move) bool { return exists(t.stagePath(stagedTree, m.Path)) }

// rollBack can itself be killed and run again.
func (t transaction) rollBack() error {
	moves, err := t.readJournal()
	if err != nil {
		return err
	}
	for _, m := range slices.Backward(moves) {
		if err := t.moveBack(m); err != nil {
			return fmt.Errorf("undo an unfinished add: %w", err)
		}
	}
	return t.clearStage()
}

func (t transaction) moveBack(m move) error {
	path := filepath.Join(t.repository, m.Path)
	if t.stillStaged(m) || !exists(path) {
		return nil
	}
	// What someone has changed since the crash is theirs now.
	if sum, err := digest(path); err != nil || sum != m.SHA256 {
		return err
	}
	staged := t.stagePath(stagedTree, m.Path)
	if err := os.MkdirAll(filepath.Dir(staged), readableFolder); err != nil { // a copy may have lost empty folders
		return err
	}
	if err := os.Rename(path, staged); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

// clearStage removes the journal first, because a journal means something only beside its whole staged tree.
func (t transaction) clearStage() error {
	if !exists(t.stagePath()) {
		return nil
	}
	if err := os.Remove(t.stagePath(journalFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := syncFolder(t.stagePath()); err != nil {
		return err
	}
	return os.RemoveAll(t.stagePath())
}

func (t transaction) readJournal() ([]move, error) {
	data, err := os.ReadFile(t.stagePath(journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var record journal
	outside := func(m move) bool { return !filepath.IsLocal(m.Path) }
	if json.Unmarshal(data, &record) != nil || record.Format != journalFormat || slices.ContainsFunc(record.Moves, outside) {
		return nil, fmt.Errorf("%s records an unfinished add in a form that this version of Gantry cannot undo; "+
			"remove any version that only some of a model's five folders have, then remove %s", t.stagePath(journalFile), t.stagePath())
	}
	return record.Moves, nil
}
