package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/service"
)

type runCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The YAML config file. SIGHUP reads it again."`
}

func (c *runCommand) Run(ctx context.Context, log *slog.Logger) error {
	// Never undone, or a SIGHUP during the stop would kill the process. Room for one makes a burst one reload.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	settings, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	return service.Run(ctx, settings, hangups, log)
}
