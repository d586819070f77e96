package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"gantry/appliance/internal/doctor"
	"gantry/appliance/internal/hub"
)

type doctorCommand struct {
	JSON    bool          `name:"json" help:"Print the report as JSON."`
	Model   string        `placeholder:"FILE" help:"Also load this model on each engine, and show the self-test's outcome."`
	Timeout time.Duration `default:"1m" help:"How long each check may take. A model may take ten times as long."`

	Probe string `hidden:""`
}

func (c *doctorCommand) Validate() error { return checkProbeTimeout(c.Timeout) }

func checkProbeTimeout(timeout time.Duration) error {
	if timeout <= 0 || timeout > 24*time.Hour {
		return fmt.Errorf("--timeout is %v; use a time of up to a day, such as 90s", timeout)
	}
	return nil
}

func doctorOptions(timeout time.Duration) (doctor.Options, error) {
	program, err := os.Executable()
	return doctor.Options{Probe: []string{program, "doctor", "--probe"}, Timeout: timeout, Program: os.Args[0]}, err
}

func (c *doctorCommand) Run(ctx context.Context) error {
	if c.Probe != "" {
		return doctor.Answer(ctx, c.Probe)
	}
	options, err := doctorOptions(c.Timeout)
	if err != nil {
		return err
	}
	if c.Model != "" {
		if options.Model, err = hub.Resolve(ctx, c.Model, os.Stderr); err != nil {
			return err
		}
	}
	report, err := doctor.Examine(ctx, options)
	if err != nil {
		return err
	}
	if c.JSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		err = report.WriteText(os.Stdout)
	}
	switch {
	case err != nil || report.CanRun():
		return err
	case c.Model != "":
		return fmt.Errorf("no engine can run %s here", c.Model)
	}
	return errors.New("no engine can run here")
}
