package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gantry/appliance/internal/backup"
	"gantry/appliance/internal/config"
)

type restoreCommand struct {
	File       string `arg:"" help:"An archive of gantry backup."`
	Config     string `default:"/etc/gantry/gantry.yaml" placeholder:"FILE" help:"Where the config goes (${default})."`
	StateDir   string `placeholder:"DIR" help:"Where the state goes, if not where the archive's config says."`
	AutoEngine bool   `help:"Set models.engine to auto, for a card that may lack the engine that the config names."`
	Force      bool   `help:"Replace totals that are there. The old ones are kept in a folder."`
}

func (c *restoreCommand) Run(ctx context.Context) error {
	done, err := backup.Restore(ctx, c.File, backup.RestoreOptions{Config: c.Config, StateDir: c.StateDir, AutoEngine: c.AutoEngine, Force: c.Force})
	if err != nil {
		return err
	}
	fmt.Println("restored the backup of", done.Created.Format(time.RFC3339))
	printContents(done.Contents)
	printLines("", []string{"config: " + done.Config, "state_dir: " + done.StateDir, "models: " + done.Repository})
	printLines("what was replaced is kept in ", done.Kept)
	printLines("note: ", done.Notes)
	if done.Totals {
		fmt.Println("Totals go on from the time of the backup, in a new epoch. What the old box counted later is not in them.")
	}
	_, err = config.Load(done.Config)
	if faults, ok := errors.AsType[*config.Faults](err); ok {
		fmt.Print("Mend these before you start Gantry:\n", faults.Lines())
	} else if err != nil {
		fmt.Println("Mend this before you start Gantry:", err)
	} else {
		fmt.Println("Make sure that the old box is off, then start Gantry: systemctl enable --now gantry")
	}
	return nil
}
