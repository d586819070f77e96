package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"gantry/appliance/internal/backup"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/config/save"
	"gantry/appliance/internal/service"
)

type runCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The YAML config file. SIGHUP reads it again."`
}

func (c *runCommand) Run(ctx context.Context, log *slog.Logger) error {
	// Never undone, or a SIGHUP during the stop would kill the process. Room for one makes a burst one reload.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	undoInterruptedSave(c.Config, log)
	settings, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	return service.Run(ctx, settings, hangups, log)
}

// undoInterruptedSave also tries systemd's state directory, as a half-written file may not name its own.
func undoInterruptedSave(path string, log *slog.Logger) {
	named, _ := backup.StateDir(path) // or the default
	for _, stateDir := range slices.Compact([]string{named, cmp.Or(os.Getenv("STATE_DIRECTORY"), named)}) {
		switch restored, err := (save.File{Path: path, StateDir: stateDir}).Recover(); {
		case err != nil:
			log.Warn("a save from the console was interrupted, and was not undone", "file", path, "err", err)
		case restored:
			log.Warn("a save from the console was interrupted; the config from before it is back", "file", path)
		}
	}
}
