package main

import (
	"log/slog"
	"os"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/taglist"
)

type tagsCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The YAML config file."`
}

func (c *tagsCommand) Run(log *slog.Logger) error {
	settings, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	rows := taglist.Rows(settings)
	if len(rows) == 0 {
		log.Warn("the config turns on no output; add an mqtt or a modbus section")
	}
	return taglist.WriteCSV(os.Stdout, rows)
}
