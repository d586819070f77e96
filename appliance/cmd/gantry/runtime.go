package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"gantry/appliance/internal/doctor"
	"gantry/appliance/internal/runtimes"
)

type runtimeCommand struct {
	Install  runtimeInstallCommand  `cmd:"" help:"Install the libraries that fit this machine's card and driver."`
	Download runtimeDownloadCommand `cmd:"" help:"Fill a folder with the libraries for a machine that has no internet."`
}

type runtimeInstallCommand struct {
	From     *string       `placeholder:"FOLDER" help:"Take them from a folder that \"gantry runtime download\" filled. Needs no internet or Python."`
	TensorRT bool          `name:"tensorrt" help:"Add NVIDIA's TensorRT-RTX plugin, for RTX 30 cards and later."`
	Dir      string        `placeholder:"DIR" help:"Where to put them. The default is a folder that Gantry searches."`
	For      *string       `placeholder:"CARD" help:"Install for this card, or \"cpu\", instead of asking the driver."`
	Timeout  time.Duration `default:"1m" help:"How long the driver may take to answer."`
}

func (c *runtimeInstallCommand) Validate() error {
	if c.From != nil && *c.From == "" {
		return errors.New("--from must name a folder")
	}
	if c.For != nil {
		if _, err := runtimes.ParseTarget(*c.For); err != nil {
			return fmt.Errorf("--for: %w", err)
		}
	}
	return checkProbeTimeout(c.Timeout)
}

func (c *runtimeInstallCommand) target(ctx context.Context) (runtimes.Target, error) {
	if c.For != nil {
		return runtimes.ParseTarget(*c.For)
	}
	options, err := doctorOptions(c.Timeout)
	if err != nil {
		return runtimes.Target{}, err
	}
	target, err := doctor.Target(ctx, options)
	if err == nil && len(target.Cards) == 0 {
		fmt.Fprintln(os.Stderr, "No NVIDIA card was found. To install for one that is yet to be fitted, name it, as in --for gtx1060.")
	}
	return target, err
}

func (c *runtimeInstallCommand) Run(ctx context.Context) error {
	target, err := c.target(ctx)
	if err != nil {
		return err
	}
	options := runtimes.InstallOptions{Target: target, TensorRT: c.TensorRT, Dir: cmp.Or(c.Dir, runtimes.DefaultDir()), Progress: os.Stderr}
	if c.From != nil {
		options.From = *c.From
	}
	summary, err := runtimes.Install(ctx, options)
	if err != nil {
		return err
	}
	_, err = fmt.Print(summary)
	return err
}

type runtimeDownloadCommand struct {
	Folder   string `arg:"" help:"The folder to fill. It is made if need be."`
	For      string `required:"" placeholder:"CARD" help:"The other machine's card or generation, such as gtx1060, rtx3060, t4 or pascal, or \"cpu\"."`
	Driver   string `placeholder:"VERSION" help:"Its driver, such as 580. Without this, the libraries suit every driver from 525 on."`
	TensorRT bool   `name:"tensorrt" help:"Add NVIDIA's TensorRT-RTX plugin, for RTX 30 cards and later."`
}

func (c *runtimeDownloadCommand) target() (target runtimes.Target, err error) {
	if target, err = runtimes.ParseTarget(c.For); err != nil {
		return target, fmt.Errorf("--for: %w", err)
	}
	if c.Driver != "" {
		if target.Driver, err = runtimes.ParseDriver(c.Driver); err != nil {
			return target, fmt.Errorf("--driver: %w", err)
		}
	}
	return target, nil
}

func (c *runtimeDownloadCommand) Validate() error {
	if _, err := c.target(); err != nil {
		return err
	}
	if c.Folder == "" {
		return errors.New("name the folder to fill")
	}
	return nil
}

func (c *runtimeDownloadCommand) Run(ctx context.Context) error {
	target, err := c.target()
	if err != nil {
		return err
	}
	summary, err := runtimes.Download(ctx, runtimes.DownloadOptions{Target: target, TensorRT: c.TensorRT, Folder: c.Folder, Progress: os.Stderr})
	if err != nil {
		return err
	}
	_, err = fmt.Print(summary)
	return err
}
