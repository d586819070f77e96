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
	_, err := config.Load(c.Config)
	var faults *config.Faults
	if errors.As(err, &faults) {
		fmt.Print(faults.Lines())
		return errors.New(faults.Summary())
	}
	if err == nil {
		fmt.Printf("%s: no faults\n", c.Config)
	}
	return err
}
