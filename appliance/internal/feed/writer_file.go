package feed

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"gantry/appliance/internal/spool"
)

// newWriter opens the store, and gives the Feed what it holds.
func newWriter(f *Feed, beforeWrite func() error) (*writer, error) {
	w := &writer{feed: f, folder: folder{dir: f.config.Dir}, beforeWrite: beforeWrite, whole: true, maxBytes: f.config.MaxBytes}
	if err := w.folder.lock(); err != nil && !spool.IsFull(err) {
		return nil, err
	}
	stored, err := w.load()
	if err != nil {
		w.close()
		return nil, err
	}
	w.marked, w.keepsDamaged = w.folder.marked(), spool.AnySetAside(w.folder.store())
	f.disk.damaged = w.keepsDamaged || w.mustSetAside
	restored := w.folder.restored()
	f.restore(stored, w.marked)
	w.saved, f.visible = f.head.Last, f.head.Last
	if w.file != nil {
		f.disk.bytes = w.file.Size()
		if restored {
			f.log.Info("restored from a backup: the stored totals go on in a new epoch", "epoch", f.epoch)
		} else if w.marked {
			f.log.Warn("the last run could not store all that it published: the stored totals go on in a new epoch", "epoch", f.epoch)
		}
		if err := f.countBacklogs(w.file); err != nil {
			w.abandon(err)
		}
	}
	f.begin(restored)
	return w, nil
}

func (w *writer) load() (stored contents, err error) {
	var values map[string][]byte
	path := w.folder.store()
	if w.file, values, err = spool.Open(path, w.maxBytes); err == nil {
		stored, err = decodeContents(values)
	}
	switch {
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return stored, nil
	case errors.Is(err, spool.ErrDamaged):
		w.feed.log.Error("the store is damaged: totals start from 0 in a new epoch", "file", path, "err", err)
		w.closeFile()
		w.mustSetAside = true
		return contents{}, nil
	case errors.Is(err, spool.ErrNewer):
		return stored, fmt.Errorf("%s was %w; upgrade gantry, or move the file away to start a new epoch", path, err)
	}
	return stored, fmt.Errorf("%s: %w; let this user read and write it, or move it away to start a new epoch", path, err)
}

// abandon gives up a file that was damaged while open. Totals and seqs are all in memory, so the epoch goes on.
func (w *writer) abandon(cause error) {
	f := w.feed
	f.log.Error("the store is damaged: totals go on in a new file", "file", w.folder.store(), "err", cause)
	w.closeFile()
	if !w.mustSetAside && w.failure == nil {
		w.failure = cause
	}
	w.mustSetAside, w.keepsDamaged, w.whole, w.retryAt = true, false, true, time.Time{}
	w.floor = w.saved
	f.mu.Lock()
	f.disk.damaged, f.due = true, true
	f.loseFile(w.saved)
	f.mu.Unlock()
	signal(f.wake)
}

// create puts a new file in place, without ever overwriting an old one.
func (w *writer) create(change spool.Change) (err error) {
	if err := w.folder.relock(); err != nil {
		return err
	}
	kept, err := spool.SetAside(w.folder.store())
	if err != nil {
		return err
	}
	if w.mustSetAside = false; kept != "" {
		w.keepsDamaged = true
		w.feed.log.Error("kept the damaged store; move it away to clear the alarm", "file", kept)
	}
	w.file, err = spool.Create(w.folder.store(), w.maxBytes, change)
	return err
}

// look notes, about once a tick, what no write would show.
func (w *writer) look() {
	if time.Since(w.lookedAt) < tickPeriod/2 {
		return
	}
	w.lookedAt = time.Now()
	full, cleared := w.folder.full(), w.keepsDamaged && !w.mustSetAside && !spool.AnySetAside(w.folder.store())
	w.keepsDamaged = w.keepsDamaged && !cleared
	f := w.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disk.full, f.disk.damaged = full, f.disk.damaged && !cleared
}

// shrink brings the file down to a cap that has been lowered.
func (w *writer) shrink() {
	f := w.feed
	if w.failure != nil || w.fitted == w.maxBytes {
		return
	}
	if w.fitted = w.maxBytes; w.file.Size() <= w.maxBytes+w.maxBytes/4 {
		return
	}
	if err := w.file.Shrink(); err != nil {
		f.log.Warn("cannot shrink the store to its max_size", "err", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.disk.bytes = w.file.Size()
}

func (w *writer) closeFile() {
	if w.file != nil {
		w.file.Close()
		w.file = nil
	}
}

func (w *writer) close() {
	w.closeFile()
	w.folder.unlock()
}
