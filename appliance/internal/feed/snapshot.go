package feed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// copyRequest asks the writer for the store's file as it is between two writes.
type copyRequest struct {
	to   io.Writer
	done chan error
}

// Snapshot writes a copy of store.db that holds all that was recorded before the call. It goes by way of a scratch file,
// so that a slow w holds up no event. The copy opens as the store would after a power cut.
func (f *Feed) Snapshot(w io.Writer) error {
	if err := f.flush(); err != nil {
		return fmt.Errorf("the store's file lacks the newest totals: %w; clear the store's alarm first", err)
	}
	scratch, err := f.copyInto(f.config.Dir)
	if err != nil && !errors.Is(err, errHung) {
		scratch, err = f.copyInto(os.TempDir())
	}
	if err != nil {
		return fmt.Errorf("copy the store: %w", err)
	}
	defer scratch.Close()
	if _, err := scratch.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err = io.Copy(w, scratch)
	return err
}

// copyInto returns a file with no name, which a crash so cannot leave behind.
func (f *Feed) copyInto(dir string) (*os.File, error) {
	scratch, err := os.CreateTemp(dir, "gantry-snapshot-")
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(os.Remove(scratch.Name()), f.copyTo(scratch)); err != nil {
		scratch.Close()
		return nil, err
	}
	return scratch, nil
}

func (f *Feed) copyTo(to io.Writer) error {
	request := copyRequest{to: to, done: make(chan error, 1)}
	select {
	case f.copies <- request:
		return <-request.done
	case <-f.writerEnded:
		return ErrClosed
	case <-time.After(diskPatience):
		return errHung
	}
}

func (w *writer) copyTo(to io.Writer) error {
	if w.failure != nil {
		return w.failure
	}
	return w.file.CopyTo(to)
}
