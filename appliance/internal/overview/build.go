package overview

import (
	"math"
	"time"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/version"
	"gantry/pipeline"
)

const schema = 1

// Running is a camera's loop: a *pipeline.Camera.
type Running interface {
	Stats() pipeline.Stats
	ConnectionError() string
}

// Source is what the service knows. Only Feed is required.
type Source struct {
	Node    string
	Started time.Time
	Feed    *feed.Feed
	// Running holds, by name, the cameras that have a loop. It is empty while the first models load.
	Running map[string]Running
	// Meter gives the rates and the GPUs' readings.
	Meter *Meter
	// MQTT and Sparkplug are nil if they are not configured.
	MQTT, Sparkplug *Broker
	LastReload      *Reload
}

// Build describes the box as of now. It waits for neither the disk nor the GPU's driver.
func Build(s Source) Report {
	now, machine := time.Now(), s.Feed.Box()
	r := Report{
		Schema: schema, Time: stamp(now), Version: version.Version, Node: s.Node, UptimeS: rounded(now.Sub(s.Started).Seconds()),
		CPUFallback: machine.Status.CPUFallback(), PassedOver: []feed.PassedOver{}, GPUs: []GPU{}, Cameras: []Camera{},
		GPUTemperatureC: machine.GPUTemperatureC, DiskFreeBytes: machine.DiskFreeBytes, ClockSynchronised: machine.ClockSynchronised,
		MQTT: s.MQTT, Sparkplug: s.Sparkplug,
		Store: Store{Epoch: s.Feed.Epoch(), Bytes: machine.StoreBytes, Backlog: machine.Backlog, Alarm: machine.StoreAlarm},
	}
	if status := machine.Status; status != nil {
		r.Ready, r.Engine, r.Precision = true, new(status.Engine), new(status.Precision)
		r.PassedOver = append(r.PassedOver, status.PassedOver...)
	}
	if last := s.LastReload; last != nil {
		r.LastReload = &Reload{Time: stamp(last.Time), Error: last.Error, RefusedModels: append([]string{}, last.RefusedModels...)}
	}
	for _, card := range s.Meter.newestCards() {
		r.GPUs = append(r.GPUs, describeCard(card))
	}
	for _, view := range s.Feed.Cameras() {
		c := describeCamera(view)
		if running := s.Running[c.Name]; running != nil {
			stats := running.Stats()
			c.ConnectionError, c.Shedding = running.ConnectionError(), stats.Shedding
			c.ReceivedFPS, c.AnalysedFPS = s.Meter.rates(c.Name, stats, now)
			if !stats.LastResult.IsZero() {
				c.ResultAgeS = new(rounded(max(0, time.Since(stats.LastResult).Seconds())))
			}
		}
		r.Cameras = append(r.Cameras, c)
	}
	return r
}

func describeCard(card box.Card) GPU {
	whole := func(value *float64, scale float64) *int64 {
		if value == nil {
			return nil
		}
		return new(int64(math.Round(*value * scale)))
	}
	return GPU{
		UUID: card.UUID, LoadPercent: whole(card.Utilisation, 100),
		MemoryUsedBytes: whole(card.MemoryUsedBytes, 1), MemoryTotalBytes: whole(card.MemoryTotalBytes, 1),
	}
}

func describeCamera(view feed.View) Camera {
	state := view.State
	c := Camera{
		Name: view.Camera.Name, Title: view.Camera.Title, Quality: string(state.Quality), Reason: state.Reason.String(),
		Warnings: []string{}, BlindSeconds: rounded(state.Blind.Seconds()),
		Counts: state.Counts, Zones: map[string]Zone{}, Rules: map[string]*bool{}, Lines: view.Lines,
	}
	for _, warning := range state.Warnings {
		c.Warnings = append(c.Warnings, warning.String())
	}
	for _, part := range view.Camera.Zones {
		c.Zones[part.Name] = Zone{}
		if zone, known := state.Zones[part.Name]; known {
			c.Zones[part.Name] = Zone{Count: new(zone.Count), Occupied: new(zone.Occupied)}
		}
	}
	for _, part := range view.Camera.Rules {
		c.Rules[part.Name] = nil
		if raised, known := state.Rules[part.Name]; known {
			c.Rules[part.Name] = &raised
		}
	}
	return c
}

func stamp(at time.Time) time.Time { return at.UTC().Truncate(time.Millisecond) }

func rounded(value float64) float64 { return math.Round(value*1000) / 1000 }
