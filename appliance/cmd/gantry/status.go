package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"

	"gantry/appliance/internal/backup"
	"gantry/appliance/internal/control"
)

const packagedConfig = "/etc/gantry/gantry.yaml"

// runningGantry is the flags that find the control socket.
type runningGantry struct {
	Config   string `default:"/etc/gantry/gantry.yaml" placeholder:"FILE" help:"The config file of the running gantry (${default}). Only its state_dir is read."`
	StateDir string `placeholder:"DIR" help:"The state_dir of the running gantry, if the config no longer names it."`
}

func (g runningGantry) stateDir() (string, error) {
	if g.StateDir != "" {
		return g.StateDir, nil
	}
	return backup.StateDir(g.Config)
}

// reach calls ask with the state_dir. A config that does not tell leaves the default, unless its name may be mistyped.
func (g runningGantry) reach(ask func(stateDir string) error) error {
	dir, err := g.stateDir()
	if errors.Is(err, os.ErrNotExist) && g.Config != packagedConfig {
		return fmt.Errorf("%w; give --config or --state-dir", err)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "gantry: %v\ngantry: trying the default state_dir, %s\n", err, dir)
	}
	return ask(dir)
}

type statusCommand struct {
	Gantry runningGantry `embed:""`
	JSON   bool          `help:"Print one JSON object instead of tables."`
}

func (c *statusCommand) Run(ctx context.Context) error {
	return c.Gantry.reach(func(stateDir string) error {
		report, err := control.Status(ctx, stateDir)
		if err != nil {
			return err
		}
		text := report.Table()
		if c.JSON {
			if text, err = terminalJSON(report); err != nil {
				return err
			}
		}
		_, err = fmt.Print(text)
		return err
	})
}

// terminalJSON also escapes the controls above ASCII, which JSON allows as they are and some terminals obey.
func terminalJSON(value any) (string, error) {
	encoded, err := json.MarshalIndent(value, "", "  ")
	var text strings.Builder
	for _, c := range string(encoded) + "\n" {
		if c == '\n' || unicode.IsPrint(c) {
			text.WriteRune(c)
			continue
		}
		for _, half := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&text, `\u%04x`, half)
		}
	}
	return text.String(), err
}
