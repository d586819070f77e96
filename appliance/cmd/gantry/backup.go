package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"gantry/appliance/internal/backup"
	"gantry/appliance/internal/overview"
)

type backupCommand struct {
	File     string `arg:"" help:"The archive to write, such as line3.tar.gz."`
	Config   string `default:"/etc/gantry/gantry.yaml" placeholder:"FILE" help:"The YAML config file (${default})."`
	Evidence bool   `help:"Include the snapshots and clips."`
}

func (c *backupCommand) Run(ctx context.Context) error {
	contents, err := backup.Create(ctx, c.File, backup.Options{Config: c.Config, Evidence: c.Evidence})
	if err != nil {
		return err
	}
	info, err := os.Stat(c.File)
	if err != nil {
		return err
	}
	fmt.Printf("wrote %s (%s)\n", c.File, overview.Size(info.Size()))
	printContents(contents)
	if !c.Evidence {
		fmt.Println("Snapshots and clips are included only with --evidence.")
	}
	fmt.Println("The archive holds secrets, such as passwords, tokens and keys, and is not encrypted. Keep it safe.")
	if info.Mode().Perm()&0o077 != 0 {
		fmt.Println("This disk keeps no permissions, so others can read it.")
	}
	return nil
}

func printContents(c backup.Contents) {
	lines := []string{fmt.Sprintf("the config, and files that it names: %d", c.Named)}
	if len(c.Models) > 0 {
		lines = append(lines, "models: "+strings.Join(c.Models, ", "))
	}
	if c.Totals {
		lines = append(lines, "totals and unsent events")
	}
	if c.Views > 0 {
		lines = append(lines, fmt.Sprint("accepted views: ", c.Views))
	}
	if c.Evidence > 0 {
		lines = append(lines, fmt.Sprint("snapshots and clips: ", c.Evidence))
	}
	printLines("  ", lines)
	printLines("NOT included: ", c.LeftOut)
}
