package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"gantry/appliance/internal/serve"
)

// serveCommand hands its arguments on unread, as tritonserver's flags follow other rules than ours.
type serveCommand struct {
	Flags []string `arg:"" optional:""`
}

// executeServe returns the exit code. command is what the user typed before the flags.
func executeServe(ctx context.Context, command string, args []string) int {
	settings, err := serve.Parse(args, command == serve.TritonName)
	if errors.Is(err, serve.ErrHelp) {
		serve.Usage(os.Stdout, command)
		return 0
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "gantry: %v\nRun \"%s --help\" for the flags.\n", err, command)
		return exitUsage
	}
	if err := serve.Run(ctx, settings, os.Stderr); err != nil {
		fmt.Fprintf(os.Stderr, "gantry: %v\n", err)
		return exitFailure
	}
	return 0
}
