// Package editor is the console's routes that show and change the cameras' settings.
package editor

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/config/save"
)

// ErrStopping is the error of a Box's reload that was given up for its stop.
var ErrStopping = errors.New("the service is stopping; it reads the file at its next start")

// Box is the running service.
type Box interface {
	// Config is the one in force.
	Config() *config.Config
	// BetweenReloads runs work while nothing else can reload, or fails without running it.
	BetweenReloads(ctx context.Context, by string, work func(reload func() (changes []string, err error))) error
}

// Editor serves the routes.
type Editor struct {
	box Box
	log *slog.Logger
	// key keeps a revision from confirming a guess at the file's passwords.
	key string
	// saving keeps readers out while the file and the running config differ.
	saving sync.RWMutex
}

// New returns an editor whose revisions hold until the process ends.
func New(box Box, log *slog.Logger) *Editor { return &Editor{box: box, log: log, key: rand.Text()} }

// Routes adds the routes.
func (e *Editor) Routes(handle func(pattern string, needs access.Role, h http.Handler)) {
	handle("GET /v1/console/cameras", access.View, http.HandlerFunc(e.list))
	handle("POST /v1/console/cameras", access.Administer, http.HandlerFunc(e.addCamera))
	handle("PUT /v1/console/cameras/{name}/shapes", access.Administer, http.HandlerFunc(e.setShapes))
}

// state is the running config and its file, at one moment.
type state struct {
	running  *config.Config
	file     save.File
	content  []byte
	revision string
	// stale is set if the file is not the one that runs, and locked if it cannot be written.
	stale, locked error
}

func (e *Editor) lookBetweenSaves() state {
	e.saving.RLock()
	defer e.saving.RUnlock()
	return e.look()
}

func (e *Editor) look() state {
	s := state{running: e.box.Config()}
	s.file = save.File{Path: s.running.Path, StateDir: s.running.StateDir}
	if s.content, s.locked = s.file.Read(); s.locked == nil {
		s.locked = s.file.Writable()
		if config.DigestOf(s.content) != s.running.Digest {
			s.stale = fmt.Errorf("%s has an edit that is not in force; run `gantry reload` or undo the edit, then try again", s.file.Path)
		}
	}
	s.revision = e.revision(s.running, s.content)
	return s
}

// revision covers the running config too, as that is what the page was shown.
func (e *Editor) revision(running *config.Config, content []byte) string {
	hash := hmac.New(sha256.New, []byte(e.key))
	hash.Write(running.Digest[:])
	hash.Write(content)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
