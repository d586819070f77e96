package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// folder is one that `gantry runtime download` filled.
type folder struct {
	dir   string
	files []fs.FileInfo
}

func openFolder(dir string) (*folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("--from: %w; name the folder that `gantry runtime download` filled", err)
	}
	f := &folder{dir: dir}
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.Mode().IsRegular() {
			f.files = append(f.files, info)
		}
	}
	return f, nil
}

// find goes by name, and then by size, since a file may be renamed on its way. The hash decides later.
func (f *folder) find(w wheel) (path string, found bool) {
	i := slices.IndexFunc(f.files, func(file fs.FileInfo) bool { return file.Name() == w.file })
	if i < 0 {
		i = slices.IndexFunc(f.files, func(file fs.FileInfo) bool { return file.Size() == w.size })
	}
	if i < 0 {
		return "", false
	}
	return filepath.Join(f.dir, f.files[i].Name()), true
}

func (f *folder) count(wheels []wheel) (found int) {
	for _, w := range wheels {
		if _, ok := f.find(w); ok {
			found++
		}
	}
	return found
}

// choose returns the first of the fitting sets that the folder has most of.
func (f *folder) choose(fitting []set, tensorRT bool) set {
	held := func(s set) int {
		if tensorRT {
			return f.count(s.wheels) + f.count([]wheel{s.tensorRT})
		}
		return f.count(s.wheels)
	}
	return slices.MaxFunc(fitting, func(a, b set) int { return held(a) - held(b) })
}

// verify names every wheel that is missing or damaged, so that one more trip to the site is enough.
func (f *folder) verify(ctx context.Context, wheels []wheel, out io.Writer) (faults []string, err error) {
	for _, w := range wheels {
		path, found := f.find(w)
		if !found {
			faults = append(faults, w.file+" is missing"+f.otherVersion(w))
			continue
		}
		progress := newMeter(out, "Checking "+w.String(), w.size)
		err := checkContent(ctx, path, w.size, w.hash, progress)
		progress.stop()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, fs.ErrPermission):
			return nil, err
		case err != nil:
			faults = append(faults, fmt.Sprintf("%s is damaged: %v", filepath.Base(path), err))
		}
	}
	return faults, nil
}

func (f *folder) otherVersion(w wheel) string {
	for _, file := range f.files {
		if strings.HasPrefix(file.Name(), w.project()+"-") {
			return "; " + file.Name() + " is not the one that this Gantry uses"
		}
	}
	return ""
}

// misfits names the wheels that are for another card or driver.
func (f *folder) misfits(c catalogue, t Target) (faults []string) {
	for _, s := range c.sets {
		reason := s.misfit(t)
		for _, w := range s.wheels {
			if path, found := f.find(w); found && reason != nil {
				faults = append(faults, fmt.Sprintf("%s does not fit: %v", filepath.Base(path), reason))
			}
		}
	}
	return faults
}

// DownloadCommand fills a folder for the target, on any machine.
func (t Target) DownloadCommand(tensorRT bool) string {
	name := "cpu"
	if usable := slices.DeleteFunc(slices.Clone(t.Cards), func(c Card) bool { return c.Compute < Pascal }); len(usable) > 0 {
		// Without --driver every card gets the same set, so any card stands for all.
		i := slices.IndexFunc(usable, func(c Card) bool { return !tensorRT || Target{Cards: []Card{c}}.CheckTensorRT() == nil })
		name = FormatCompute(usable[max(i, 0)].Compute)
	}
	if tensorRT {
		name += " --tensorrt"
	}
	return "gantry runtime download --for " + name + " FOLDER"
}
