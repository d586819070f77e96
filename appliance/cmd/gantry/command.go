package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"gantry/appliance/internal/control"
	"gantry/appliance/internal/feed"
)

type commandCommand struct {
	Name   string        `arg:"" name:"command" enum:"reset-totals,accept-view" help:"reset-totals clears since_reset; accept-view takes the camera's present view as the right one."`
	Gantry runningGantry `embed:""`
	Camera string        `required:"" placeholder:"NAME" help:"The camera."`
	Line   *string       `placeholder:"NAME" help:"With reset-totals, one line instead of all the camera's."`
}

func (c *commandCommand) Validate() error {
	switch {
	case c.Line == nil:
		return nil
	case c.Name != "reset-totals":
		return errors.New("--line goes only with reset-totals")
	case *c.Line == "": // such as a script's unset variable, which must not reset every line
		return errors.New("--line is empty; name a line, or leave it out for all of them")
	}
	return nil
}

func (c *commandCommand) Run(ctx context.Context) error {
	stateDir, err := c.Gantry.stateDir() // never a guess, which could reset another gantry's totals
	if err != nil {
		return err
	}
	command := feed.Command{Name: strings.ReplaceAll(c.Name, "-", "_"), Camera: c.Camera}
	if c.Line != nil {
		command.Line = *c.Line
	}
	if err := control.Send(ctx, stateDir, command); err != nil {
		return err
	}
	fmt.Println("done")
	return nil
}
