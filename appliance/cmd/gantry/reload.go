package main

import (
	"context"
	"fmt"

	"gantry/appliance/internal/control"
	"gantry/appliance/internal/overview"
)

type reloadCommand struct {
	Gantry runningGantry `embed:""`
}

func (c *reloadCommand) Run(ctx context.Context) error {
	return c.Gantry.reach(func(stateDir string) error {
		changes, err := control.Reload(ctx, stateDir)
		printLines("", changes)
		if err == nil && len(changes) == 0 {
			fmt.Println("nothing changed")
		}
		return err
	})
}

func printLines(prefix string, lines []string) {
	for _, line := range lines {
		fmt.Println(prefix + overview.Printable(line))
	}
}
