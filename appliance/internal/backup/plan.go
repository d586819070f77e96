package backup

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gantry/appliance/internal/engines"
)

// plan says where an archive goes on this box.
type plan struct {
	manifest
	// site is the config at its new place, and content its bytes.
	site    site
	content []byte
	notes   []string
}

func newPlan(m manifest, content []byte, options RestoreOptions) (*plan, error) {
	old, err := parseSite(m.ConfigPath, content)
	if err != nil {
		return nil, fmt.Errorf("the archive's config cannot be read: %w", err)
	}
	p := &plan{manifest: m, site: old, content: content}
	if p.site.path, err = filepath.Abs(options.Config); err != nil {
		return nil, err
	}
	wanted, stateDir := map[string]string{}, p.site.stateDir()
	if options.StateDir != "" {
		if stateDir, err = filepath.Abs(options.StateDir); err != nil {
			return nil, err
		}
		if stateDir != p.site.stateDir() {
			wanted[stateDirKey] = stateDir
		}
	}
	if repository := p.repository(old, stateDir); old.settings[repositoryKey] != "" && repository != p.site.repository() {
		wanted[repositoryKey] = repository
	}
	p.followFiles(old, wanted)
	p.chooseEngine(options.AutoEngine, wanted)
	if len(wanted) == 0 {
		return p, nil
	}
	if p.site, err = p.site.with(wanted); err != nil {
		return nil, err
	}
	p.content = []byte(p.site.text)
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		p.notes = append(p.notes, fmt.Sprintf("changed in the config: %s is now %s", key, wanted[key]))
	}
	return p, nil
}

// repository moves with the folder that held it. A restore that is pointed elsewhere never writes to the old one.
func (p *plan) repository(old site, stateDir string) string {
	if below, ok := within(old.stateDir(), old.repository()); ok {
		return filepath.Join(stateDir, below)
	}
	if below, ok := within(old.dir(), old.repository()); ok {
		return filepath.Join(p.site.dir(), below)
	}
	if p.site.dir() == old.dir() && stateDir == old.stateDir() {
		return old.repository()
	}
	return filepath.Join(stateDir, modelsFolder)
}

// followFiles points the settings at their files' new places, where they would not find them.
func (p *plan) followFiles(old site, wanted map[string]string) {
	credentials := map[string]bool{}
	for key, entry := range p.Named {
		text, below := old.settings[key], strings.TrimPrefix(entry, configTop+"/")
		to := filepath.Join(p.site.dir(), below)
		places := p.site.places(text)
		if videoKey.MatchString(key) {
			places = []place{p.site.place(videoPath(text))}
		}
		found := slices.ContainsFunc(places, func(at place) bool { return at.path == to })
		// On the same box, a file that something else renews, such as a certificate, must stay in use.
		if !found && (p.site.dir() != old.dir() || !hasSum(old.resolve(text), p.Entries[entry])) {
			wanted[key] = to
		}
		if name, ok := strings.CutPrefix(below, credentialsFolder+"/"); ok {
			credentials[fmt.Sprintf("add with `systemctl edit gantry`, under [Service]: LoadCredential=%s:%s", name, to)] = true
		}
	}
	p.notes = append(p.notes, slices.Sorted(maps.Keys(credentials))...)
}

func hasSum(path string, want sum) bool {
	file, _, err := openPlain(path, want.Size, nil)
	if err != nil {
		return false
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return err == nil && hex.EncodeToString(hash.Sum(nil)) == want.SHA256
}

// chooseEngine leaves a named engine unless told: someone named it to rule out a fall back, and the new card's driver
// may be yet to come.
func (p *plan) chooseEngine(auto bool, wanted map[string]string) {
	switch named := strings.ToLower(p.site.settings[engineKey]); {
	case named == "" || named == engines.Auto:
	case auto:
		wanted[engineKey] = engines.Auto
	case named != engines.CPU:
		p.notes = append(p.notes, fmt.Sprintf("the config names the engine %s, and Gantry will not start if this card cannot run it; "+
			"`gantry doctor` tells, and `engine: auto` under models suits any card", named))
	}
}
