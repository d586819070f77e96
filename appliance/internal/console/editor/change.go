package editor

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/config/edit"
	"gantry/appliance/internal/config/save"
	"gantry/appliance/internal/console/reply"
)

// patience is how long a save waits for the start, or for other saves and reloads.
const patience = 30 * time.Second

// saved is the answer to a save that is in force.
type saved struct {
	Revision string   `json:"revision"`
	Changes  []string `json:"changes"`
	Notes    []string `json:"notes"`
}

// change returns the file's next content.
type change func(state) (content []byte, notes []string, err error)

func (e *Editor) setShapes(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Revision string `json:"revision"`
		edit.Shapes
	}
	if reply.Decode(w, r, &request) {
		e.answer(w, r, request.Revision, func(now state) ([]byte, []string, error) {
			return edit.SetShapes(now.running, now.content, r.PathValue("name"), request.Shapes)
		})
	}
}

func (e *Editor) addCamera(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Revision string `json:"revision"`
		edit.Camera
	}
	if reply.Decode(w, r, &request) {
		e.answer(w, r, request.Revision, func(now state) ([]byte, []string, error) {
			content, err := edit.AddCamera(now.running, now.content, request.Camera)
			return content, nil, err
		})
	}
}

func (e *Editor) answer(w http.ResponseWriter, r *http.Request, revision string, next change) {
	if done, refused := e.save(r.Context(), revision, next); refused != nil {
		reply.JSON(w, refused.status, refused)
	} else {
		reply.JSON(w, http.StatusOK, done)
	}
}

func (e *Editor) save(ctx context.Context, revision string, next change) (saved, *refusal) {
	now := e.lookBetweenSaves()
	if refused := now.admit(revision); refused != nil {
		return saved{}, refused
	}
	content, notes, err := next(now)
	done := saved{Revision: revision, Changes: []string{}, Notes: append([]string{}, notes...)}
	switch {
	case errors.Is(err, edit.ErrNoCamera):
		return done, refuse(http.StatusNotFound, err.Error(), nil)
	case err != nil:
		return done, refuse(http.StatusUnprocessableEntity, "the change cannot be made", linesOf(err))
	case bytes.Equal(content, now.content):
		return done, nil
	}
	if faults := now.check(content); faults != nil {
		return done, refuse(http.StatusUnprocessableEntity, "the config would have faults", faults)
	}
	by := "console"
	if name, _ := access.Caller(ctx); name != "" {
		by += " (" + name + ")"
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	refused := busy()
	_ = e.box.BetweenReloads(ctx, by, func(reload func() ([]string, error)) { // if it fails, that refusal stands
		e.saving.Lock()
		defer e.saving.Unlock()
		if refused = e.look().admit(revision); refused != nil {
			return
		}
		var changes []string
		if changes, refused = e.putInForce(now, content, by, reload); refused == nil {
			done.Revision, done.Changes = e.revision(e.box.Config(), content), append(done.Changes, changes...)
		}
	})
	return done, refused
}

func (s state) admit(revision string) *refusal {
	switch {
	case s.locked != nil:
		return refuse(http.StatusForbidden, s.locked.Error(), nil)
	case s.stale != nil:
		return refuse(http.StatusConflict, s.stale.Error(), nil)
	case revision != s.revision:
		return conflict()
	}
	return nil
}

// check returns the faults that the new content brings. If the old has some too, as it does while a model's newest
// version lacks a label in use, only the reload can judge.
func (s state) check(content []byte) []string {
	_, err := config.Parse(s.file.Path, content)
	if err == nil {
		return nil
	}
	if _, already := config.Parse(s.file.Path, s.content); already != nil {
		return nil
	}
	return describe(err, s.file.Path, content)
}

func (e *Editor) putInForce(now state, content []byte, by string, reload func() ([]string, error)) (changes []string, refused *refusal) {
	written, err := now.file.Replace(now.content, content)
	if errors.Is(err, save.ErrChanged) {
		return nil, conflict()
	}
	if err != nil {
		e.log.Error("the config was not saved", "err", err)
		return nil, refuse(http.StatusInternalServerError, err.Error(), nil)
	}
	if changes, err = reload(); errors.Is(err, ErrStopping) { // whose words would promise that the next start has the change
		refused = busy()
	} else if err != nil {
		refused = refuse(http.StatusUnprocessableEntity, "the reload was refused", describe(err, now.file.Path, content))
	} else if err = written.Keep(); err != nil {
		refused = refuse(http.StatusInternalServerError, err.Error(), nil)
	} else {
		e.log.Info("administrative act", "by", by, "act", "save config", "outcome", "taken", "changes", changes, "backup", written.Backup)
		return changes, nil
	}
	if err := written.Undo(); err != nil {
		e.log.Error("a failed save was not undone", "err", err)
		return nil, &refusal{status: http.StatusInternalServerError, Text: "The save failed, and " + err.Error()}
	}
	_, _ = reload() // ends the alarm for a refused file, which is gone; the log has the outcome
	return nil, refused
}
