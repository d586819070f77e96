package main

import (
	"context"
	"log/slog"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/service"
)

type runCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The YAML config file."`
}

func (c *runCommand) Run(ctx context.Context, log *slog.Logger) error {
	settings, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	return service.Run(ctx, settings, log)
}
