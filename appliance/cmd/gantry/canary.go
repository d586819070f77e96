package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/control"
	"gantry/appliance/internal/v2client"
)

type canaryCommand struct {
	Start    canaryStartCommand    `cmd:"" help:"Give a held-back version a share of the API's requests, or a camera's pictures."`
	Status   canaryStatusCommand   `cmd:"" help:"Show the versions that are held back, and how each canary does."`
	Promote  canaryPromoteCommand  `cmd:"" help:"Make the canary the version that serves, cameras included."`
	Rollback canaryRollbackCommand `cmd:"" help:"Take the canary out of service and keep it out, or undo a promotion."`
}

// canaryServer is the flags that all four have.
type canaryServer struct {
	Gantry    runningGantry `embed:""`
	URL       string        `placeholder:"URL" help:"The HTTP port of a gantry serve, or of another box, in place of the control socket."`
	TokenFile string        `placeholder:"FILE" help:"With --url, a file that holds a token."`
	CAFile    string        `name:"ca-file" placeholder:"FILE" help:"With --url, the authority of its certificate."`
	JSON      bool          `help:"Print JSON."`
}

// ask does the act, or with none asks for every status.
func (s canaryServer) ask(ctx context.Context, act, model string, order canary.Order) ([]canary.Status, error) {
	if s.URL == "" {
		if s.TokenFile+s.CAFile != "" {
			return nil, errors.New("--token-file and --ca-file go only with --url")
		}
		stateDir, err := s.Gantry.stateDir() // never a guess, which could change another gantry's model
		if err != nil {
			return nil, fmt.Errorf("%w; give --config or --state-dir, or for `gantry serve` --url", err)
		}
		return control.Canary(ctx, stateDir, act, model, order)
	}
	client := canary.Client{URL: s.URL}
	var err error
	if s.TokenFile != "" {
		if client.Token, err = v2client.ReadToken(s.TokenFile); err != nil {
			return nil, err
		}
	}
	if s.CAFile != "" {
		if client.TLS, err = v2client.ReadTLS(s.CAFile, "", ""); err != nil {
			return nil, err
		}
	}
	return client.Ask(ctx, act, model, order)
}

func (s canaryServer) run(ctx context.Context, act, model string, order canary.Order) error {
	statuses, err := s.ask(ctx, act, model, order)
	if err != nil {
		return err
	}
	if s.JSON {
		text, err := terminalJSON(statuses)
		fmt.Print(text)
		return err
	}
	if len(statuses) == 0 {
		fmt.Println("no version is held back; add one with `gantry model add --canary`")
	}
	for _, status := range statuses {
		printLines("", []string{status.Summary()})
		printLines("  ", status.Details())
	}
	return nil
}

// canaryTarget names a version.
type canaryTarget struct {
	Model   string       `arg:"" help:"The model's name."`
	Version int64        `placeholder:"N" help:"The default is the running canary, or else the latest that is held back. One that was rolled back must be named. A rollback may name the one that serves."`
	Server  canaryServer `embed:""`
}

func (t canaryTarget) run(ctx context.Context, act string, plan canary.Plan) error {
	return t.Server.run(ctx, act, t.Model, canary.Order{Version: t.Version, Plan: plan})
}

type canaryStartCommand struct {
	Target canaryTarget `embed:""`
	Share  *float64     `placeholder:"PERCENT" help:"Its share of the requests that name no version. The default is 10, or 0 with --shadow."`
	Shadow []string     `placeholder:"CAMERA" help:"Cameras whose pictures it also gets, to no effect on their counts."`

	MaxErrors   *float64       `group:"Roll back when" placeholder:"PERCENT" help:"It fails more than this share of its requests (5)."`
	MaxSlowdown *float64       `group:"Roll back when" placeholder:"RATIO" help:"Its median latency is over this many times the stable version's (2). 0 is no limit."`
	MaxLatency  time.Duration  `group:"Roll back when" placeholder:"TIME" help:"Its p95 latency is over this, such as 80ms."`
	Timeout     *time.Duration `group:"Roll back when" placeholder:"TIME" help:"One batch runs for this long (10s). A request that waits so long goes to the stable version."`
	MinSamples  *int           `group:"Roll back when" placeholder:"N" help:"Errors and latency are judged once there are this many samples (20)."`
}

func (c *canaryStartCommand) plan() canary.Plan {
	plan := canary.DefaultOrder().Plan
	plan.SharePercent, plan.Shadow, plan.MaxLatencyMS = c.Share, c.Shadow, float64(c.MaxLatency)/float64(time.Millisecond)
	if c.MaxErrors != nil {
		plan.MaxErrorsPercent = *c.MaxErrors
	}
	if c.MaxSlowdown != nil {
		plan.MaxSlowdown = *c.MaxSlowdown
	}
	if c.Timeout != nil {
		plan.TimeoutMS = float64(*c.Timeout) / float64(time.Millisecond)
	}
	if c.MinSamples != nil {
		plan.MinSamples = *c.MinSamples
	}
	return plan
}

func (c *canaryStartCommand) Validate() error { return c.plan().Check() }

func (c *canaryStartCommand) Run(ctx context.Context) error {
	return c.Target.run(ctx, canary.Start, c.plan())
}

type canaryStatusCommand struct {
	Server canaryServer `embed:""`
}

func (c *canaryStatusCommand) Run(ctx context.Context) error {
	return c.Server.run(ctx, "", "", canary.Order{})
}

type canaryPromoteCommand struct {
	Target canaryTarget `embed:""`
}

func (c *canaryPromoteCommand) Run(ctx context.Context) error {
	return c.Target.run(ctx, canary.Promote, canary.DefaultOrder().Plan)
}

type canaryRollbackCommand struct {
	Target canaryTarget `embed:""`
}

func (c *canaryRollbackCommand) Run(ctx context.Context) error {
	return c.Target.run(ctx, canary.Rollback, canary.DefaultOrder().Plan)
}
