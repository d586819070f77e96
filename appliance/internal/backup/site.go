package backup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"gantry/appliance/internal/config"
	"gantry/internal/textfile"
)

// What a state_dir holds.
const (
	storeFile = "store.db"
	// unsavedFile tells the store that outputs have seen more than it holds, so that its totals go on in a new epoch.
	unsavedFile    = "store.unsaved"
	viewsFolder    = "views"
	cacheFolder    = "cache"
	evidenceFolder = "evidence"
	modelsFolder   = "models"

	damagedPrefix  = storeFile + ".damaged-"
	snapshotPrefix = "gantry-snapshot-"
	draftSuffix    = ".new"
	// partialPrefix marks a backup in the making, and keptPrefix what a restore replaced.
	partialPrefix = ".gantry-backup-"
	keptPrefix    = "replaced-"
)

const (
	defaultStateDir = "/var/lib/gantry"

	stateDirKey   = "state_dir"
	repositoryKey = "models.repository"
	engineKey     = "models.engine"
)

var stateDirLine = regexp.MustCompile(`(?m)^[ \t]*["']?state_dir["']?[ \t]*:.*$`)

// site is a config as far as its paths go. Its other settings may be wrong, and its secrets out of reach.
type site struct {
	// path is absolute.
	path, text string
	settings   map[string]string
}

func parseSite(path string, content []byte) (s site, err error) {
	s.text = textfile.Decode(content)
	if s.path, err = filepath.Abs(path); err == nil {
		s.settings, err = config.Outline(path, s.text)
	}
	return s, err
}

func (s site) dir() string { return filepath.Dir(s.path) }

func (s site) resolve(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.dir(), path)
}

func (s site) stateDir() string { return s.resolve(cmp.Or(s.settings[stateDirKey], defaultStateDir)) }

func (s site) repository() string {
	return s.resolve(cmp.Or(s.settings[repositoryKey], filepath.Join(s.stateDir(), modelsFolder)))
}

// StateDir finds a config's state_dir, even if the rest of the file is no YAML at the moment.
// With an error it returns the default, as the best guess.
func StateDir(configPath string) (string, error) {
	content, err := textfile.Bytes(configPath, maxConfigBytes)
	if err != nil {
		return defaultStateDir, fmt.Errorf("config: %w", err)
	}
	s, err := parseSite(configPath, content)
	if s.settings[stateDirKey] == "" {
		if line := strings.TrimSpace(stateDirLine.FindString(s.text)); line != "" {
			s, err = parseSite(configPath, []byte(line))
		}
	}
	if err != nil {
		return defaultStateDir, fmt.Errorf("cannot find state_dir in %s, which has faults; `gantry check` lists them", configPath)
	}
	return s.stateDir(), nil
}

// within returns the path from dir, if it lies there.
func within(dir, path string) (string, bool) {
	below, err := filepath.Rel(dir, path)
	return below, err == nil && filepath.IsLocal(below)
}

var errInUse = errors.New("in use")

// lock takes the lock that a running Gantry holds on its state_dir, until the file is closed.
func lock(stateDir string, how int) (*os.File, error) {
	folder, err := os.Open(stateDir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), how|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		folder.Close()
		return nil, errInUse
	}
	return folder, nil
}
