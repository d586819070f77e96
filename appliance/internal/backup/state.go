package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gantry/appliance/internal/config/save"
)

// addState takes whatever the state_dir holds, so that a new kind of state needs no change here.
// It comes after addNamed, whose files may lie there too.
func (b *builder) addState() error {
	dir := b.site.stateDir()
	spare := filepath.Join(dir, modelsFolder)
	if _, used := within(spare, b.site.repository()); !used && b.site.repository() != dir {
		// A restore to other paths puts the repository there.
		if entries, _ := os.ReadDir(spare); len(entries) > 0 {
			b.leaveOut(spare, errors.New("models.repository names another folder"))
		}
		b.apart[spare] = true
	}
	for _, path := range []string{b.site.path, filepath.Join(b.site.dir(), credentialsFolder), b.site.repository()} {
		b.apart[path] = true
	}
	return b.addChildren(stateTop, dir, nil)
}

// isState is false for what is scratch, is of use on this box alone, or has a step of its own.
func (b *builder) isState(from string, entry fs.DirEntry) bool {
	name := entry.Name()
	switch {
	case b.apart[from], entry.Type()&fs.ModeSocket != 0, strings.HasSuffix(name, draftSuffix), strings.HasPrefix(name, partialPrefix):
		return false
	case entry.IsDir() && strings.HasPrefix(name, keptPrefix):
		return false
	case filepath.Dir(from) == b.site.stateDir() && !b.isTopState(entry):
		return false
	}
	return !entry.Type().IsRegular() || !isBackup(from) // or each backup kept there would hold all before it
}

func (b *builder) isTopState(entry fs.DirEntry) bool {
	name := entry.Name()
	if !entry.Type().IsRegular() && b.site.repository() == b.site.stateDir() {
		return name == viewsFolder // the others are models
	}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	// Earlier configs hold retired passwords, and paths that a restore would not follow.
	// The state_dir is also the service's home, where libraries keep hidden caches.
	return !slices.ContainsFunc([]string{".", damagedPrefix, snapshotPrefix}, hasPrefix) &&
		!slices.Contains([]string{storeFile, unsavedFile, cacheFolder, evidenceFolder, save.HistoryFolder, "lost+found"}, name)
}

func isBackup(path string) bool {
	file, _, err := openPlain(path, maxTotalBytes, nil)
	if err != nil {
		return false
	}
	defer file.Close()
	_, _, err = openArchive(file)
	return !errors.Is(err, errNoBackup)
}
