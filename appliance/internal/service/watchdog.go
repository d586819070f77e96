package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/daemon"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/overview"
	"gantry/appliance/internal/remote"
	"gantry/pipeline"
)

const (
	watchdogPeriod = time.Second
	// longestBatch is when a batch stops counting as progress. With the unit's WatchdogSec, systemd then steps in
	// shortly after infer.HangLimit, and so only if the process has failed to end by itself.
	longestBatch = 10 * time.Second
	// camerasNamed keeps the status line short.
	camerasNamed = 3
)

// feedWatchdog keeps systemd's watchdog and status line up to date until ctx ends. A round takes the locks of the feed
// and of every camera, so a deadlock there starves the watchdog, as a hung batch does. Cameras and brokers that are down
// do not: a restart would not mend them.
func (s *service) feedWatchdog(ctx context.Context, systemd daemon.Notifier) {
	if !systemd.Listening() {
		return
	}
	limit := systemd.WatchdogLimit()
	ticker := time.NewTicker(min(watchdogPeriod, cmp.Or(limit/4, watchdogPeriod)))
	defer ticker.Stop()
	for shown := ""; ; {
		line := statusLine(s.Overview())
		if model := s.stuckModel(min(longestBatch, cmp.Or(limit/2, longestBatch))); model != "" {
			line = fmt.Sprintf("Model %s does not answer; %s", model, line)
		} else if limit > 0 {
			systemd.Alive()
		}
		if line != shown {
			shown = line
			systemd.Status(line)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (s *service) stuckModel(limit time.Duration) string {
	for _, model := range s.repository.Running() {
		if model.RunningFor() > limit && !model.OnTrial() {
			return model.Name()
		}
	}
	return ""
}

// statusLine leaves out numbers that change all the time, so that it is sent seldom.
func statusLine(report overview.Report) string {
	var blind []string
	for _, camera := range report.Cameras {
		if camera.Quality != string(pipeline.Good) {
			blind = append(blind, camera.Name+" "+camera.Reason)
		}
	}
	cameras := fmt.Sprintf("%d of %d cameras good", len(report.Cameras)-len(blind), len(report.Cameras))
	if len(blind) > camerasNamed {
		blind = append(blind[:camerasNamed], "and more")
	}
	if len(blind) > 0 {
		cameras += " (" + strings.Join(blind, ", ") + ")"
	}
	parts := []string{cameras}
	add := func(applies bool, text string) {
		if applies {
			parts = append(parts, text)
		}
	}
	if report.Engine != nil {
		add(true, "engine "+*report.Engine)
	}
	unserved := slices.ContainsFunc(report.PassedOver, func(passed feed.PassedOver) bool { return passed.Engine == remote.Name })
	add(unserved, "remote servers do not answer")
	noGPU := slices.ContainsFunc(report.PassedOver, func(passed feed.PassedOver) bool { return passed.Engine != remote.Name })
	add(report.CPUFallback && noGPU, "no GPU engine works")
	add(report.MQTT != nil && !report.MQTT.Connected, "broker not connected")
	add(report.Sparkplug != nil && !report.Sparkplug.Connected, "Sparkplug not connected")
	add(report.Store.Alarm != "", "store "+report.Store.Alarm)
	add(report.LastReload != nil && report.LastReload.Error != "", "last reload refused")
	add(report.LastReload != nil && len(report.LastReload.RefusedModels) > 0, "new model version refused")
	return strings.Join(parts, "; ")
}
