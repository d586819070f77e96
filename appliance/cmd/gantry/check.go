package main

import (
	"errors"
	"fmt"

	"gantry/appliance/internal/config"
)

type checkCommand struct {
	Config string `required:"" placeholder:"FILE" help:"The YAML config file."`
}

func (c *checkCommand) Run() error {
	notes, err := config.Check(c.Config)
	fmt.Print(notes.Lines())
	var faults *config.Faults
	if errors.As(err, &faults) {
		fmt.Print(faults.Lines())
		return errors.New(faults.Summary())
	}
	switch {
	case err != nil:
	case notes.Complete():
		fmt.Printf("%s: no faults\n", c.Config)
	default:
		fmt.Printf("%s: no faults in what this user may read\n", c.Config)
	}
	return err
}
