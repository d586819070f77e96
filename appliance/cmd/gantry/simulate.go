package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"gantry/appliance/internal/simulate"
)

type simulateCommand struct {
	Video    string  `arg:"" help:"The video file to play in a loop."`
	RTSP     string  `name:"rtsp" default:"127.0.0.1:8554" help:"Address of the RTSP camera, or off. Port 0 picks a free one."`
	HTTP     string  `name:"http" default:"127.0.0.1:8080" help:"Address of the MJPEG camera, or off. Port 0 picks a free one."`
	Name     string  `default:"cam" help:"The path in both URLs."`
	Cameras  int     `placeholder:"N" help:"Play as this many cameras, at NAME1 to NAMEn, out of step with each other."`
	Username string  `help:"Demand a login with this name."`
	Password string  `help:"The login's password."`
	Auth     string  `enum:"basic,digest" default:"digest" help:"The kind of login: ${enum}."`
	FPS      float64 `name:"fps" placeholder:"N" help:"Play every picture at this rate instead of the file's own."`
}

func (c *simulateCommand) config(log *slog.Logger) simulate.Config {
	return simulate.Config{Video: c.Video, RTSP: c.RTSP, HTTP: c.HTTP, Name: c.Name, Cameras: c.Cameras,
		Username: c.Username, Password: c.Password, Auth: c.Auth, FPS: c.FPS, Log: log}
}

func (c *simulateCommand) Validate() error { return c.config(nil).Validate() }

func (c *simulateCommand) Run(ctx context.Context, log *slog.Logger) error {
	camera, err := simulate.Start(ctx, c.config(log))
	if err != nil {
		return err
	}
	for _, url := range slices.Concat(camera.RTSPURLs, camera.MJPEGURLs) {
		fmt.Println(url)
	}
	return camera.Wait()
}
