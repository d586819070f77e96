package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gantry/appliance/internal/sources"
	"gantry/capture/file"
)

const (
	// credentialsFolder, beside the config, holds what systemd hands to the service.
	credentialsFolder = "credentials"
	// gatheredFolder, beside the config, takes the files that were anywhere else.
	gatheredFolder = "files"
	maxNamedBytes  = 256 << 20
)

var (
	fileKey        = regexp.MustCompile(`^(?:.*_file|mqtt\.tls\.(?:ca|cert|key))$`)
	videoKey       = regexp.MustCompile(`^camera.*\.url$`)
	credentialName = regexp.MustCompile(`^(?:\$CREDENTIALS_DIRECTORY|\$\{CREDENTIALS_DIRECTORY\}|%d|/run/credentials/[^/]+)/(.+)$`)
)

// place is where a named file may be, and its path from the config's folder in the archive, or "" if it is elsewhere.
type place struct{ path, below string }

// places lists where the service would look for a file, in order.
func (s site) places(text string) (places []place) {
	name, ordinary := text, true
	if match := credentialName.FindStringSubmatch(text); match != nil {
		name, ordinary = match[1], false
	}
	if filepath.IsLocal(name) && !strings.HasPrefix(name, "~/") {
		below := filepath.Join(credentialsFolder, name)
		if handed := os.Getenv("CREDENTIALS_DIRECTORY"); handed != "" {
			places = append(places, place{filepath.Join(handed, name), below})
		}
		places = append(places, place{filepath.Join(s.dir(), below), below})
		if filepath.IsAbs(text) {
			places = append(places, place{text, below})
		}
	}
	if ordinary {
		places = append(places, s.place(text))
	}
	return places
}

func (s site) place(text string) place {
	p := place{path: s.resolve(text)}
	// Restore replaces a model's folder whole, so nothing else can go back into one.
	inModels, _ := within(s.repository(), p.path)
	if below, ok := within(s.dir(), p.path); ok && (!filepath.IsLocal(inModels) || filepath.Dir(inModels) == ".") {
		p.below = below
	}
	return p
}

// videoPath is "" for a camera.
func videoPath(url string) string {
	if sources.IsLive(url) {
		return ""
	}
	source, _ := sources.Open(sources.Config{URL: url}, nil)
	if video, ok := source.(*file.Source); ok {
		return video.Path
	}
	return ""
}

// addNamed adds the files that the config names. It never quotes a setting, which may be a password in the wrong place.
func (b *builder) addNamed() error {
	entries := map[string]string{} // by the file's path
	for _, key := range slices.Sorted(maps.Keys(b.site.settings)) {
		var places []place
		switch text := b.site.settings[key]; {
		case text != "" && fileKey.MatchString(key):
			places = b.site.places(text)
		case videoKey.MatchString(key) && videoPath(text) != "":
			if places = []place{b.site.place(videoPath(text))}; places[0].below == "" {
				b.leaveOut("the video of "+key, errors.New("it is outside the config's folder"))
				continue
			}
		default:
			continue
		}
		if err := b.addFirst(key, places, entries); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) addFirst(key string, places []place, entries map[string]string) error {
	cause := fs.ErrNotExist
	for _, p := range places {
		if entry := entries[p.path]; entry != "" {
			b.Named[key] = entry
			return nil
		}
		content, size, err := openPlain(p.path, maxNamedBytes, b.guardFor(p.path))
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				cause = err
			}
			continue
		}
		defer content.Close()
		entry := b.freeEntry(p)
		b.Named[key], entries[p.path], b.apart[p.path] = entry, entry, true
		return b.file(entry, size, interruptible{b.ctx, content})
	}
	b.leaveOut("the file of "+key, cause)
	return nil
}

// guardFor trusts a link outside the service's folders, such as one from credentials/ to a key that only root may read.
func (b *builder) guardFor(path string) *linkGuard {
	_, inState := within(b.site.stateDir(), path)
	if _, inModels := within(b.site.repository(), path); inState || inModels {
		return b.links
	}
	return nil
}

func (b *builder) freeEntry(p place) string {
	entry := path.Join(configTop, p.below)
	for n := 1; ; n++ {
		if _, taken := b.Entries[entry]; !taken && checkName(entry) == nil {
			return entry
		}
		entry = path.Join(configTop, gatheredFolder, fmt.Sprintf("%d-%.60s", n, strings.ToValidUTF8(filepath.Base(p.path), "_")))
	}
}
