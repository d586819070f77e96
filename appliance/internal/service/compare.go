package service

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/feed"
)

// maxDigestBytes is more than any file of certificates may hold.
const maxDigestBytes = 16 << 20

// same compares whole configs, so that a new key is followed without a word here.
func same[T any](a, b T) bool { return reflect.DeepEqual(a, b) }

// cameraIdentity is all that a running camera was made from.
type cameraIdentity struct {
	settings    config.Camera
	tags        feed.Camera
	authorities digest
}

// identify sets apart the title and the registers, which the feed takes without a reconnection.
func identify(c config.Camera) cameraIdentity {
	tags := c.Feed
	c.Title, c.ModelLabels, c.Feed = "", nil, feed.Camera{}
	return cameraIdentity{settings: c, tags: tags, authorities: digestOf(c.Source.Trust.CAFile)}
}

func (a cameraIdentity) matches(b cameraIdentity) bool {
	return same(a.settings, b.settings) && a.tags.SameTags(&b.tags) && a.authorities == b.authorities
}

// digest stands for the contents of files that a config holds only the paths of.
type digest [sha256.Size]byte

// digestOf passes over a file that cannot be read: whatever uses it says why.
func digestOf(paths ...string) digest {
	hash := sha256.New()
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if file, err := os.Open(path); err == nil {
			_, _ = io.CopyN(hash, file, maxDigestBytes)
			file.Close()
		}
	}
	return digest(hash.Sum(nil))
}

// checkFixed refuses a change to what the store and the engines were opened with.
func checkFixed(old, next *config.Config) error {
	var keys []string
	for key, changed := range map[string]bool{
		"state_dir":             old.StateDir != next.StateDir,
		"models.repository":     old.Models.Repository != next.Models.Repository,
		"models.engine":         old.Models.Engine != next.Models.Engine,
		"models.control":        old.Models.Control != next.Models.Control,
		"models.python":         old.Models.Python.Interpreter != next.Models.Python.Interpreter,
		"models.python_timeout": old.Models.Python.Timeout != next.Models.Python.Timeout,
		"models.poll_interval":  old.Models.PollInterval != next.Models.PollInterval,
		"models.config_name":    old.Models.ConfigName != next.Models.ConfigName,
	} {
		if changed {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 && old.Models != next.Models {
		keys = []string{"models"}
	}
	if len(keys) == 0 {
		return nil
	}
	slices.Sort(keys)
	return fmt.Errorf("%s cannot change while Gantry runs; a restart is needed, or put back the old value and reload again",
		strings.Join(keys, " and "))
}
