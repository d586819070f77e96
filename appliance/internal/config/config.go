// Package config reads the appliance's YAML file strictly, and reports every fault in it with its line.
package config

import (
	"fmt"
	"path/filepath"
	"time"

	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sources"
	"gantry/internal/textfile"
	"gantry/pipeline/decode"
)

const maxFileBytes = 1 << 20

// Config is a checked file, with its defaults filled in, its paths absolute and its password files read.
type Config struct {
	Node, StateDir string
	Models         Models
	Server         Server
	// MQTT is nil if nothing is to be published.
	MQTT    *publish.Config
	Cameras []Camera
}

// Models says where the models are and what runs them.
type Models struct{ Repository, Engine string }

// Server holds the addresses to listen on. An empty one is off.
type Server struct{ HTTP, GRPC, Metrics string }

// Camera is one entry of cameras, over camera_defaults. The fields mean what they do in pipeline.CameraConfig.
type Camera struct {
	Name, Title                  string
	Source                       sources.Config
	Models                       []string
	FPS                          float64
	Confidence, IoU              float32
	LabelConfidence              map[string]float32
	Classes                      []string
	PictureTimeout, MaxResultAge time.Duration
	ColorRange                   decode.Range
}

func defaults() Config {
	return Config{
		StateDir: "/var/lib/gantry",
		Models:   Models{Engine: "auto"},
		Server:   Server{HTTP: "127.0.0.1:8000", GRPC: "127.0.0.1:8001", Metrics: "127.0.0.1:8002"},
	}
}

func cameraDefaults() Camera {
	return Camera{
		Source: sources.Config{Transport: "tcp", Loop: true, Paced: true},
		Models: []string{"yolov8s"}, FPS: 5, PictureTimeout: 4 * time.Second,
	}
}

// Load reads the file and the files that it names, and contacts nothing. If it can be read but is wrong,
// the error is a *Faults.
func Load(path string) (*Config, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	r := &reader{dir: dir, faults: &Faults{File: path}}
	var config *Config
	if root := r.parse(text); root != nil {
		config = r.config(root)
	}
	if len(r.faults.List) > 0 {
		r.faults.sort()
		return nil, r.faults
	}
	return config, nil
}
