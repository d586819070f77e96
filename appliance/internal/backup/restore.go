package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gantry/appliance/internal/feed"
)

// RestoreOptions says where an archive goes.
type RestoreOptions struct {
	Config string
	// StateDir is "" for the one that the archive's config names.
	StateDir string
	// AutoEngine replaces a named engine by auto.
	AutoEngine bool
	// Force allows totals to be replaced.
	Force bool
}

// Restored says what a restore did.
type Restored struct {
	Contents
	Config, StateDir, Repository string
	// Kept lists the folders that hold what was replaced.
	Kept  []string
	Notes []string
}

// Restore checks the whole archive, unpacks it beside its destinations, and only then moves it into place.
// After an error, all is as it was.
func Restore(ctx context.Context, archive string, options RestoreOptions) (Restored, error) {
	done, err := restore(ctx, archive, options)
	if err != nil && !errors.Is(err, errHalfDone) {
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; use sudo", err)
		}
		err = fmt.Errorf("nothing was restored: %w", err)
	}
	return done, err
}

func restore(ctx context.Context, archive string, options RestoreOptions) (Restored, error) {
	file, _, err := openPlain(archive, maxTotalBytes, nil)
	if err != nil {
		return Restored{}, fmt.Errorf("%s: %w", archive, cause(err))
	}
	defer file.Close()
	var content []byte
	m, err := scan(ctx, file, func(name string, entry io.Reader) (err error) {
		if name == configEntry {
			content, err = io.ReadAll(entry)
		}
		return err
	})
	if err != nil {
		return Restored{}, fmt.Errorf("%s: %w", archive, err)
	}
	p, err := newPlan(m, content, options)
	if err != nil {
		return Restored{}, err
	}
	if err := checkConfigIsIdle(p.site.path); err != nil {
		return Restored{}, err
	}
	r := newRestorer(p)
	defer r.close()
	if err := r.claim(options.Force); err != nil {
		return Restored{}, err
	}
	if err := r.unpack(ctx, file); err != nil {
		return Restored{}, err
	}
	if err := r.commit(); err != nil {
		return Restored{}, err
	}
	return Restored{
		Contents: m.contents(), Config: p.site.path, StateDir: p.site.stateDir(), Repository: p.site.repository(), Kept: r.kept(), Notes: p.notes,
	}, nil
}

func errRunning(stateDir string) error {
	return fmt.Errorf("a gantry is running in %s; stop it first: systemctl stop gantry", stateDir)
}

// checkConfigIsIdle finds a Gantry that runs from the config to be replaced, whichever state_dir that names.
func checkConfigIsIdle(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no file; --config takes the name that the config is to have", path)
	}
	if stateDir, err := StateDir(path); err == nil {
		locked, err := lock(stateDir, syscall.LOCK_SH)
		if errors.Is(err, errInUse) {
			return errRunning(stateDir)
		} else if err == nil {
			locked.Close()
		}
	}
	return nil
}

// restorer carries out a plan.
type restorer struct {
	*plan
	state, models, evidence, config *area
	locked                          *os.File
}

func newRestorer(p *plan) *restorer {
	stateDir, stamp := p.site.stateDir(), newStamp()
	o := serviceOwner(stateDir)
	if o == nil && os.Geteuid() == 0 {
		p.notes = append(p.notes, "this box has no user "+serviceUser+", so the files belong to root")
	}
	return &restorer{
		plan:   p,
		state:  &area{dir: stateDir, keep: keptPrefix + stamp, rights: o.writes},
		config: &area{dir: p.site.dir(), keep: keptPrefix + stamp, rights: o.readsWithConfig(p.site.path)},
		// Hidden, or what is kept there would be loaded, or served.
		models:   &area{dir: p.site.repository(), keep: "." + keptPrefix + stamp, rights: o.writes, whole: true},
		evidence: &area{dir: filepath.Join(stateDir, evidenceFolder), keep: "." + keptPrefix + stamp, rights: o.writes, whole: true},
	}
}

// areas are in the order of their moves. The config comes last, as it sets the rest to work.
func (r *restorer) areas() []*area { return []*area{r.models, r.evidence, r.state, r.config} }

func (r *restorer) route(entry string) (*area, string) {
	top, below, _ := strings.Cut(entry, "/")
	switch top {
	case stateTop:
		return r.state, below
	case modelsTop:
		return r.models, below
	case evidenceTop:
		return r.evidence, below
	case configTop:
		return r.config, below
	}
	return r.config, filepath.Base(r.site.path)
}

// claim locks the state_dir, so that no Gantry starts meanwhile, and makes sure of the way.
func (r *restorer) claim(force bool) (err error) {
	if err := r.state.open(); err != nil {
		return err
	}
	if r.locked, err = lock(r.state.dir, syscall.LOCK_EX); errors.Is(err, errInUse) {
		return errRunning(r.state.dir)
	} else if err != nil {
		return err
	}
	_, brings := r.Entries[storeEntry]
	if _, err := r.state.root.Lstat(storeFile); err == nil && brings && !force {
		return fmt.Errorf("%s already has totals; --force replaces them, and keeps the old ones in a folder there", r.state.dir)
	}
	needs := map[*area]int64{}
	for entry, sum := range r.Entries {
		to, _ := r.route(entry)
		needs[to] += sum.Size
	}
	for _, a := range r.areas() {
		if bytes, used := needs[a]; used {
			if err := a.prepare(bytes); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *restorer) unpack(ctx context.Context, archive io.ReaderAt) error {
	_, totals := r.Entries[storeEntry]
	if totals {
		// The old box may have counted on, and an archive can be restored twice. So the totals go on in a new epoch.
		// The marker is moved first, so that the store is never in place without it.
		if err := r.state.put(unsavedFile, strings.NewReader(feed.RestoredMarker)); err != nil {
			return err
		}
	}
	_, err := scan(ctx, archive, func(entry string, content io.Reader) error {
		if _, listed := r.Entries[entry]; !listed {
			return errors.New("the archive has changed while it was read")
		}
		if entry == configEntry {
			return nil
		}
		to, name := r.route(entry)
		return to.put(name, content)
	})
	if err == nil && totals {
		err = checkStore(filepath.Join(r.state.dir, r.state.stage, storeFile))
	}
	if err != nil {
		return err
	}
	return r.config.put(filepath.Base(r.site.path), bytes.NewReader(r.content))
}

var errHalfDone = errors.New("the restore is half done, and could not be undone")

func (r *restorer) commit() error {
	for _, a := range r.areas() {
		err := a.commit()
		if err == nil {
			continue
		}
		for _, a := range r.areas() {
			if failure := a.undo(); failure != nil {
				err = fmt.Errorf("%w; %w (%w); what it replaced is in %s", err, errHalfDone, failure, filepath.Join(a.dir, a.keep))
			}
		}
		return err
	}
	return nil
}

func (r *restorer) kept() (folders []string) {
	for _, a := range r.areas() {
		folder := filepath.Join(a.dir, a.keep)
		if _, err := os.Stat(folder); err == nil && (len(folders) == 0 || folders[len(folders)-1] != folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

func (r *restorer) close() {
	for _, a := range r.areas() {
		a.close()
	}
	for _, a := range r.areas() {
		a.removeUnused()
	}
	if r.locked != nil {
		r.locked.Close()
	}
}
