package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gantry/appliance/internal/config/save"
	"gantry/appliance/internal/control"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/spool"
)

// builder fills an archive from a site. What it cannot open is left out and listed, but for the totals.
type builder struct {
	*writer
	ctx   context.Context
	site  site
	links *linkGuard
	// apart holds the paths that addState leaves to the other steps.
	apart map[string]bool
}

func (b *builder) leaveOut(what string, err error) {
	b.LeftOut = append(b.LeftOut, fmt.Sprintf("%s: %v", what, cause(err)))
}

var errNotPlain = errors.New("not a plain file")

// openPlain looks first, as opening a device may set it going.
func openPlain(path string, limit int64, links *linkGuard) (*os.File, int64, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, errNotPlain
	}
	file, err := links.open(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNotPlain
	} else if err == nil && info.Size() > limit {
		err = fmt.Errorf("larger than %d MiB", limit>>20)
	}
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// addStore goes through a file, as tar needs the size first, and the store's checks need a path.
func (b *builder) addStore(archive string) error {
	dir := b.site.stateDir()
	copied, err := createBeside(archive)
	if err != nil {
		return err
	}
	defer os.Remove(copied.Name())
	defer copied.Close()
	if err = control.Snapshot(b.ctx, dir, copied); errors.Is(err, control.ErrNotRunning) {
		if err = b.copyIdleStore(copied); errors.Is(err, fs.ErrNotExist) {
			b.leaveOut("totals and events", fmt.Errorf("state_dir %s has none", dir))
			return nil
		}
	} else if err != nil && !errors.Is(err, control.ErrForbidden) && b.ctx.Err() == nil {
		err = fmt.Errorf("%w; if its disk is failing, stop gantry and back up what is stored", err)
	}
	if err == nil {
		err = checkStore(copied.Name())
	}
	if err != nil {
		return fmt.Errorf("the totals in %s: %w", dir, err)
	}
	size, err := copied.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return b.file(storeEntry, size, interruptible{b.ctx, io.NewSectionReader(copied, 0, size)})
}

// copyIdleStore keeps a Gantry from starting meanwhile.
func (b *builder) copyIdleStore(to io.Writer) error {
	locked, err := lock(b.site.stateDir(), syscall.LOCK_SH)
	if errors.Is(err, errInUse) {
		return errors.New("a gantry is using them, but does not answer; try again, or stop it first")
	} else if err != nil {
		return err
	}
	defer locked.Close()
	store, _, err := openPlain(filepath.Join(b.site.stateDir(), storeFile), maxFileBytes, b.links)
	if err != nil {
		return err
	}
	defer store.Close()
	_, err = io.Copy(to, interruptible{b.ctx, store})
	return err
}

func checkStore(path string) error {
	store, _, err := spool.Open(path, feed.DefaultMaxBytes)
	switch {
	case errors.Is(err, spool.ErrNewer):
		return fmt.Errorf("%s was %w; install a newer gantry", storeFile, err)
	case err != nil:
		return fmt.Errorf("%s cannot be used: %w", storeFile, err)
	}
	store.Close()
	return nil
}

func (b *builder) addEvidence(wanted bool) error {
	if !wanted {
		return nil
	}
	return b.addChildren(evidenceTop, filepath.Join(b.site.stateDir(), evidenceFolder), nil)
}

// addModels takes each folder in the repository, but for Gantry's own if that is also the state_dir or the config's folder.
func (b *builder) addModels() error {
	repository, state := b.site.repository(), b.site.stateDir()
	others := []string{
		state, filepath.Join(state, cacheFolder), filepath.Join(state, evidenceFolder), filepath.Join(state, viewsFolder),
		filepath.Join(state, save.HistoryFolder),
		filepath.Join(b.site.dir(), credentialsFolder), // as a model, a restore would let the service's user read it
	}
	entries, err := b.links.readDir(repository)
	if err != nil {
		b.leaveOut("the models in "+repository, err)
	}
	for _, entry := range entries {
		from := filepath.Join(repository, entry.Name())
		if entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), ".") || entry.Name() == "lost+found" || slices.Contains(others, from) {
			continue
		}
		if err := b.addTree(path.Join(modelsTop, entry.Name()), from, nil); err != nil {
			return err
		}
	}
	return nil
}

// addTree adds a file or a folder. Among models, a link stands for what it leads to. above holds the folders on the way.
func (b *builder) addTree(name, from string, above []fs.FileInfo) error {
	model := strings.HasPrefix(name, modelsTop+"/")
	info, err := os.Lstat(from)
	if errors.Is(err, fs.ErrNotExist) { // never made, or aged out just now
		return nil
	}
	if err == nil && model {
		info, err = os.Stat(from)
	}
	switch {
	case err != nil:
	case info.Mode()&fs.ModeSymlink != 0:
		err = errors.New("a link")
	case slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, info) }):
		err = errors.New("a link to a folder that holds it")
	default:
		err = checkName(name)
	}
	switch {
	case err != nil:
		b.leaveOut(from, err)
		return nil
	case !info.IsDir():
		return b.addFile(name, from)
	case model:
		if err := b.folder(name); err != nil {
			return err
		}
	}
	return b.addChildren(name, from, append(above, info))
}

func (b *builder) addChildren(name, from string, above []fs.FileInfo) error {
	entries, err := b.links.readDir(from)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		b.leaveOut(from, err)
	}
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), ".") { // work in progress, or what a restore replaced
			continue
		}
		child := filepath.Join(from, entry.Name())
		if top, _, _ := strings.Cut(name, "/"); top == stateTop && !b.isState(child, entry) {
			continue
		}
		if err := b.addTree(path.Join(name, entry.Name()), child, above); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) addFile(name, from string) error {
	content, size, err := openPlain(from, maxFileBytes, b.links)
	if err == nil {
		defer content.Close()
		return b.file(name, size, interruptible{b.ctx, content})
	}
	if !errors.Is(err, fs.ErrNotExist) {
		b.leaveOut(from, err)
	}
	return nil
}
