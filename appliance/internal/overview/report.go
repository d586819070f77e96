// Package overview is the one description of a running box, for people: `gantry status` shows it.
package overview

import (
	"time"

	"gantry/appliance/internal/canary"
	"gantry/appliance/internal/feed"
)

// Report is the box at one moment. Its JSON is public, and docs/status.md lists it. Whatever is nil is unknown.
type Report struct {
	Schema  int       `json:"schema"`
	Time    time.Time `json:"time"`
	Version string    `json:"version"`
	Node    string    `json:"node"`
	UptimeS float64   `json:"uptime_s"`
	// Ready is false while the first models load, and during a stop.
	Ready       bool              `json:"ready"`
	Engine      *string           `json:"engine"`
	Precision   *string           `json:"precision"`
	CPUFallback bool              `json:"cpu_fallback"`
	PassedOver  []feed.PassedOver `json:"passed_over"`
	GPUs        []GPU             `json:"gpus"`
	// GPUTemperatureC is that of the hottest card.
	GPUTemperatureC   *float64 `json:"gpu_temperature_c"`
	DiskFreeBytes     *int64   `json:"disk_free_bytes"`
	ClockSynchronised *bool    `json:"clock_synchronised"`
	// MQTT and Sparkplug are nil if they are not configured.
	MQTT      *Broker `json:"mqtt"`
	Sparkplug *Broker `json:"sparkplug"`
	Store     Store   `json:"store"`
	// LastReload is nil before the first.
	LastReload *Reload         `json:"last_reload"`
	Canaries   []canary.Status `json:"canaries"`
	Cameras    []Camera        `json:"cameras"`
}

// GPU is one card.
type GPU struct {
	UUID             string `json:"uuid"`
	LoadPercent      *int64 `json:"load_percent"`
	MemoryUsedBytes  *int64 `json:"memory_used_bytes"`
	MemoryTotalBytes *int64 `json:"memory_total_bytes"`
}

// Broker is one output's connection.
type Broker struct {
	Connected bool `json:"connected"`
}

// Store is the store of events and totals.
type Store struct {
	Epoch   string `json:"epoch"`
	Bytes   int64  `json:"bytes"`
	Backlog int    `json:"backlog"`
	Alarm   string `json:"alarm"`
}

// Reload is the outcome of one.
type Reload struct {
	Time time.Time `json:"time"`
	// Error is "" if the config was taken.
	Error string `json:"error"`
	// RefusedModels has a sentence for each camera's model that keeps an old version.
	RefusedModels []string `json:"refused_models"`
}

// Camera is one camera.
type Camera struct {
	Name            string   `json:"name"`
	Title           string   `json:"title"`
	Quality         string   `json:"quality"`
	Reason          string   `json:"reason"`
	Warnings        []string `json:"warnings"`
	ConnectionError string   `json:"connection_error"`
	// ReceivedFPS and AnalysedFPS cover the last few seconds.
	ReceivedFPS  *float64 `json:"received_fps"`
	AnalysedFPS  *float64 `json:"analysed_fps"`
	ResultAgeS   *float64 `json:"result_age_s"`
	Shedding     bool     `json:"shedding"`
	BlindSeconds float64  `json:"blind_seconds"`
	// Counts, and the values in Zones and Rules, are nil unless Quality is good.
	Counts map[string]int             `json:"counts"`
	Zones  map[string]Zone            `json:"zones"`
	Rules  map[string]*bool           `json:"rules"`
	Lines  map[string]feed.LineTotals `json:"lines"`
}

// Zone is what one zone holds.
type Zone struct {
	Count    *int  `json:"count"`
	Occupied *bool `json:"occupied"`
}
