// Gantry pulls video from IP cameras, detects objects, publishes them over MQTT and serves its models over KServe v2.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/alecthomas/kong"

	"gantry/appliance/internal/daemon"
	"gantry/appliance/internal/serve"
	"gantry/appliance/internal/version"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commandLine struct {
	Run      runCommand      `cmd:"" help:"Run the appliance."`
	Serve    serveCommand    `cmd:"" passthrough:"" help:"Serve a model repository alone, with tritonserver's flags."`
	Discover discoverCommand `cmd:"" help:"Find ONVIF cameras, and print config for them."`
	Check    checkCommand    `cmd:"" help:"List every fault in a config file. Contacts nothing."`
	Schema   schemaCommand   `cmd:"" help:"Print the JSON Schema of the config file, for editors."`
	Tags     tagsCommand     `cmd:"" help:"Print every MQTT field, Sparkplug metric and Modbus register of a config as CSV."`
	Status   statusCommand   `cmd:"" help:"Show the Gantry that runs on this box: its engine, outputs, cameras and totals."`
	Reload   reloadCommand   `cmd:"" help:"Have the Gantry that runs on this box read its config again, and print what changed."`
	Backup   backupCommand   `cmd:"" help:"Write the config, its secrets, the models and the totals to one archive."`
	Restore  restoreCommand  `cmd:"" help:"Put a backup on a replacement box."`
	Command  commandCommand  `cmd:"" help:"Reset totals or accept a camera's view, in the Gantry that runs on this box."`
	Token    tokenCommand    `cmd:"" help:"Make a token for the HTTP, gRPC and metrics ports, and print its config."`
	Detect   detectCommand   `cmd:"" help:"Detect objects in images, folders, videos or cameras."`
	Replay   replayCommand   `cmd:"" help:"Try a camera's rules on a recording, and print the events."`
	Model    modelCommand    `cmd:"" help:"Manage a model repository."`
	Canary   canaryCommand   `cmd:"" help:"Try a new version of a model beside the one that serves, and promote it or roll it back."`
	Simulate simulateCommand `cmd:"" help:"Play a video file as RTSP and MJPEG cameras on loopback."`
	Bench    benchCommand    `cmd:"" help:"Measure the speed of a model, and how many cameras this box carries."`
	Tune     tuneCommand     `cmd:"" help:"Find the batch size, queue delay and instance count that give a model the most throughput."`
	Eval     evalCommand     `cmd:"" help:"Score a detector on labelled pictures, or hold a new version against the old."`
	Doctor   doctorCommand   `cmd:"" help:"Show the card, driver, libraries and decoders, and why each engine can or cannot run."`
	Runtime  runtimeCommand  `cmd:"" help:"Fetch the libraries that the engines need."`

	Completion completionCommand `cmd:"" help:"Print the completion script for bash, zsh or fish."`
	TuneWorker tuneWorkerCommand `cmd:"" hidden:""`

	LogLevel string `enum:"debug,info,warn,error" default:"info" help:"Least severe log level shown: ${enum}."`
}

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	// As a flag of the root, this would hide the --version of `model add`.
	if len(args) > 0 && args[0] == "--version" {
		fmt.Println(version.Version)
		return 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal must be able to end a stop that hangs.
	context.AfterFunc(ctx, stop)

	if filepath.Base(os.Args[0]) == serve.TritonName {
		return executeServe(ctx, serve.TritonName, args)
	}
	if len(args) > 0 && args[0] == "serve" { // before kong, which would take --help for its own
		return executeServe(ctx, "gantry serve", args[1:])
	}
	var line commandLine
	parser := kong.Must(&line, kong.Name("gantry"),
		kong.Description(`An edge camera vision appliance. "gantry --version" prints its version.`),
		kong.BindTo(ctx, (*context.Context)(nil)))
	command, err := parser.Parse(args)
	var level slog.Level
	if err == nil {
		err = level.UnmarshalText([]byte(line.LogLevel))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "gantry: %v\nRun \"gantry --help\" for the commands and their flags.\n", err)
		return exitUsage
	}
	if command.Selected().Name == "serve" {
		return executeServe(ctx, "gantry serve", append([]string{"--log-level", line.LogLevel}, line.Serve.Flags...))
	}
	err = command.Run(daemon.NewLog(level))
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "gantry: interrupted")
	default:
		fmt.Fprintf(os.Stderr, "gantry: %v\n", err)
	}
	return exitFailure
}
