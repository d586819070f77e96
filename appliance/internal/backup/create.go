package backup

import (
	"bytes"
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
	"time"

	"gantry/appliance/internal/spool"
	"gantry/appliance/internal/version"
	"gantry/internal/textfile"
)

// Options says what to back up.
type Options struct {
	Config   string
	Evidence bool
}

// Contents says what an archive holds.
type Contents struct {
	Created time.Time
	// Named counts the files that the config names.
	Named, Views, Evidence int
	Models                 []string
	Totals                 bool
	LeftOut                []string
}

func (m manifest) contents() Contents {
	c := Contents{Created: m.Created, LeftOut: m.LeftOut}
	for name := range m.Entries {
		switch top, below, _ := strings.Cut(name, "/"); {
		case name == storeEntry:
			c.Totals = true
		case top == configTop:
			c.Named++
		case top == evidenceTop && !strings.HasPrefix(path.Base(name), "."):
			c.Evidence++
		case top == modelsTop && !strings.Contains(below, "/"):
			c.Models = append(c.Models, below)
		case path.Dir(name) == stateTop+"/"+viewsFolder:
			c.Views++
		}
	}
	slices.Sort(c.Models)
	return c
}

// Create writes an archive, which takes its name only once it is whole and has been read back.
func Create(ctx context.Context, archive string, options Options) (Contents, error) {
	content, err := textfile.Bytes(options.Config, maxConfigBytes)
	if err != nil {
		return Contents{}, fmt.Errorf("config: %w", err)
	}
	s, err := parseSite(options.Config, content)
	if err != nil {
		return Contents{}, err
	}
	if err := checkReplaceable(archive); err != nil {
		return Contents{}, err
	}
	partial, err := createBeside(archive)
	if err != nil {
		return Contents{}, err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	w, err := newWriter(partial, manifest{Created: time.Now().UTC().Truncate(time.Second), Version: version.Version, ConfigPath: s.path})
	if err != nil {
		return Contents{}, err
	}
	b := &builder{writer: w, ctx: ctx, site: s, links: newLinkGuard(s.stateDir()), apart: map[string]bool{}}
	for _, step := range []func() error{
		func() error { return b.file(configEntry, int64(len(content)), bytes.NewReader(content)) },
		func() error { return b.addStore(archive) },
		b.addNamed, b.addState, b.addModels,
		func() error { return b.addEvidence(options.Evidence) },
		w.close, partial.Sync,
		func() error {
			_, err := scan(ctx, partial, func(string, io.Reader) error { return nil })
			return err
		},
		func() error { return os.Rename(partial.Name(), archive) },
	} {
		if err := step(); err != nil {
			return Contents{}, fmt.Errorf("no backup was made: %w", err)
		}
	}
	spool.SyncFolder(archive)
	return w.contents(), nil
}

// checkReplaceable lets a backup replace only another, in case the config's name was given in its place.
func checkReplaceable(archive string) error {
	existing, size, err := openPlain(archive, maxTotalBytes, nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w; name a new file, such as gantry-backup.tar.gz", archive, cause(err))
	}
	defer existing.Close()
	if _, _, err := openArchive(existing); size > 0 && errors.Is(err, errNoBackup) {
		return fmt.Errorf("%s exists and is no backup; give another name, or remove it", archive)
	}
	return nil
}

// createBeside makes a hidden file that only its owner can read.
func createBeside(archive string) (*os.File, error) {
	file, err := os.CreateTemp(filepath.Dir(archive), partialPrefix+"*")
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", filepath.Dir(archive), cause(err))
	}
	return file, nil
}

// cause leaves out the path.
func cause(err error) error {
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		return inPath.Err
	}
	return err
}
