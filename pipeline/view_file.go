package pipeline

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"gantry/pipeline/internal/view"
)

const viewRetryInterval = time.Minute

// viewFile keeps a camera's accepted view. It writes on a goroutine of its own, so that a slow disk delays no frame.
type viewFile struct {
	path   string
	log    *slog.Logger
	newest chan *view.Saved
	done   chan struct{} // nil until the first save
}

func newViewFile(path string, log *slog.Logger) *viewFile {
	return &viewFile{path: path, log: log, newest: make(chan *view.Saved, 1)}
}

// load falls back to a watch that knows no view. A file that it cannot use is set aside.
func (f *viewFile) load() *view.Watch {
	watch, err := f.read()
	if err == nil {
		return watch
	}
	if !errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(err, os.Rename(f.path, f.path+".damaged"))
		f.log.Warn("cannot use the saved view, so the present one is accepted: check the camera's aim", "file", f.path, "err", err)
	}
	return new(view.Watch)
}

func (f *viewFile) read() (*view.Watch, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, view.MaxSaved))
	if err != nil {
		return nil, err
	}
	return view.Restore(data)
}

// save never blocks: it replaces a view that is still waiting. It and close are for one goroutine at a time.
func (f *viewFile) save(saved *view.Saved) {
	if f.done == nil {
		f.done = make(chan struct{})
		go f.run()
	}
	select {
	case <-f.newest:
	default:
	}
	f.newest <- saved
}

func (f *viewFile) close() {
	close(f.newest)
	if f.done != nil {
		<-f.done
	}
}

func (f *viewFile) run() {
	defer close(f.done)
	var waiting *view.Saved
	var retry <-chan time.Time
	for open := true; open; {
		var saved *view.Saved
		select {
		case saved, open = <-f.newest:
		case <-retry:
		}
		if saved != nil {
			waiting = saved
		}
		if waiting == nil {
			continue
		}
		err := f.write(waiting)
		if err == nil {
			waiting, retry = nil, nil
			continue
		}
		if retry == nil {
			f.log.Warn("cannot save the accepted view, so a restart would forget it; trying again every minute", "file", f.path, "err", err)
		}
		retry = time.After(viewRetryInterval)
	}
}

// write leaves the old file or the new one, wherever the power fails.
func (f *viewFile) write(saved *view.Saved) error {
	data, err := saved.MarshalBinary()
	if err != nil {
		return err
	}
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), f.path); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
