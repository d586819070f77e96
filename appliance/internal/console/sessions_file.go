package console

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const sessionsVersion = 1

// sessionsFile holds hashes alone: nothing in it would let a reader in.
type sessionsFile struct {
	Version  int            `json:"version"`
	Sessions []savedSession `json:"sessions"`
}

type savedSession struct {
	Secret []byte    `json:"secret_sha256"`
	Token  []byte    `json:"token_sha256"`
	IdleS  int64     `json:"idle_s"`
	Used   time.Time `json:"used"`
}

// sessionsPath is hidden, which keeps it out of backups.
func sessionsPath(dir string) string { return filepath.Join(dir, ".console-sessions.json") }

func (s *Sessions) load() error {
	text, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var file sessionsFile
	if err := json.Unmarshal(text, &file); err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	if file.Version != sessionsVersion {
		return fmt.Errorf("%s has version %d, and this release reads %d", s.path, file.Version, sessionsVersion)
	}
	for _, saved := range file.Sessions {
		if len(saved.Secret) == sha256.Size && len(saved.Token) == sha256.Size {
			// From here on the monotonic clock counts, so setting the box's time logs nobody out.
			used := time.Now().Add(-max(0, time.Since(saved.Used)))
			s.add(session{secret: hash(saved.Secret), token: hash(saved.Token), idle: time.Duration(saved.IdleS) * time.Second, used: used})
		}
	}
	if len(s.open) < len(file.Sessions) {
		s.save()
	}
	return nil
}

// write removes the old file if it cannot replace it, as that may hold a session which has ended.
func (s *Sessions) write() error {
	file := sessionsFile{Version: sessionsVersion}
	for _, open := range s.open {
		file.Sessions = append(file.Sessions, savedSession{open.secret[:], open.token[:], int64(open.idle.Seconds()), open.used.UTC()})
	}
	draftPath := s.path + ".new"
	draft, err := os.OpenFile(draftPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(draft).Encode(file), draft.Sync(), draft.Close())
	}
	if err == nil {
		err = os.Rename(draftPath, s.path)
	}
	if err != nil {
		_, _ = os.Remove(draftPath), os.Remove(s.path) // neither need exist
	}
	return err
}
