package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"gantry/appliance/internal/s3mirror"
	"gantry/appliance/internal/scratch"
)

// sources are the repositories as local folders.
type sources struct {
	dirs    []string
	mirrors []*s3mirror.Mirror
	uploads *scratch.Folder // nil unless they are allowed
}

// open fails if a repository cannot be read: an empty server would report itself ready.
func (s *sources) open(ctx context.Context, places []string, s3 s3mirror.Options, log *slog.Logger) error {
	for _, place := range places {
		if !s3mirror.IsURL(place) {
			if _, err := os.ReadDir(place); err != nil {
				return fmt.Errorf("--model-repository: %w", err)
			}
			s.dirs = append(s.dirs, place)
			continue
		}
		mirror, err := s3mirror.New(place, s3, log)
		if err != nil {
			return fmt.Errorf("--model-repository: %w", err)
		}
		s.dirs, s.mirrors = append(s.dirs, mirror.Dir()), append(s.mirrors, mirror)
	}
	return s.refresh(ctx)
}

func (s *sources) refresh(ctx context.Context) (err error) {
	for _, mirror := range s.mirrors {
		err = errors.Join(err, mirror.Refresh(ctx))
	}
	return err
}

func (s *sources) mirrorDirs() (dirs []string) {
	for _, mirror := range s.mirrors {
		dirs = append(dirs, mirror.Dir())
	}
	return dirs
}

func (s *sources) close() {
	for _, mirror := range s.mirrors {
		mirror.Close()
	}
	if s.uploads != nil {
		_ = s.uploads.Remove() // the next start tries again
	}
}
