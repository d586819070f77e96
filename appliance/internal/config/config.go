// Package config reads the appliance's YAML file strictly, and reports every fault in it with its line.
package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/python"
	"gantry/appliance/internal/sources"
	"gantry/appliance/internal/sparkplug"
	"gantry/internal/textfile"
	"gantry/pipeline"
	"gantry/pipeline/count"
	"gantry/pipeline/decode"
	"gantry/pipeline/infer/repository"
)

const maxFileBytes = 1 << 20

// Config is a checked file, with its defaults filled in, its paths absolute and its password files read.
type Config struct {
	// Path is the absolute path of the file.
	Path           string
	Node, StateDir string
	Models         Models
	Server         Server
	// MQTT is nil if nothing is to be published.
	MQTT *publish.Config
	// Sparkplug and Modbus are nil if they are off.
	Sparkplug *sparkplug.Config
	Modbus    *modbus.Config
	// StoreBytes caps the store of events. 0 leaves that to the store.
	StoreBytes int64
	Shifts     feed.Shifts
	Evidence   evidence.Config
	Cameras    []Camera
	// DefaultSource is the source of camera_defaults.
	DefaultSource sources.Config
	// Digest tells whether a file still says what this was read from.
	Digest Digest
}

// FeedCameras describes the cameras' tags.
func (c *Config) FeedCameras() []feed.Camera {
	cameras := make([]feed.Camera, len(c.Cameras))
	for i, camera := range c.Cameras {
		cameras[i] = camera.Feed
	}
	return cameras
}

// Models says where the models are and what runs them.
type Models struct {
	Repository, Engine string
	Control            repository.Control
	// PollInterval is 0 for the default.
	PollInterval time.Duration
	Python       python.Options
	// ConfigName makes each model use its configs/NAME.pbtxt, if it has one.
	ConfigName string
}

// Server holds the addresses to listen on, of which an empty one is off, and who may use them.
type Server struct {
	HTTP, GRPC, Metrics string
	Access              access.Config
}

// Camera is one entry of cameras, over camera_defaults. The fields mean what they do in pipeline.CameraConfig.
type Camera struct {
	Name, Title                  string
	Source                       sources.Config
	Models                       []string
	Classifiers                  []Classifier
	FPS                          float64
	Confidence, IoU              float32
	LabelConfidence              map[string]float32
	Classes                      []string
	PictureTimeout, MaxResultAge time.Duration
	ColorRange                   decode.Range
	Counting                     count.Config
	View                         pipeline.ViewConfig
	Priority                     pipeline.Priority
	MaxFrameAge                  time.Duration
	MotionGate                   *pipeline.MotionGate
	// Evidence is nil if none is kept.
	Evidence *evidence.CameraConfig
	Feed     feed.Camera
	// ModelLabels are all that the camera's models know.
	ModelLabels []string
}

// Pipeline returns the camera's settings, for the caller to add a source, detectors and what those need.
func (c Camera) Pipeline() pipeline.CameraConfig {
	return pipeline.CameraConfig{
		Name: c.Name, FPS: c.FPS, Confidence: c.Confidence, LabelConfidence: c.LabelConfidence, IoU: c.IoU, Classes: c.Classes,
		PictureTimeout: c.PictureTimeout, MaxResultAge: c.MaxResultAge, ColorRange: c.ColorRange, Counting: c.Counting, View: c.View,
		Priority: c.Priority, MaxFrameAge: c.MaxFrameAge, MotionGate: c.MotionGate,
	}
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
		View: pipeline.ViewConfig{
			Frozen: pipeline.Fail, Covered: pipeline.Fail, Dark: pipeline.Fail, Blurred: pipeline.Fail, Moved: pipeline.Fail,
		},
		Feed: feed.Camera{ModbusAddress: feed.NoAddress},
	}
}

// Load reads the file and the files that it names, and contacts nothing. If it can be read but is wrong,
// the error is a *Faults.
func Load(path string) (*Config, error) { return load(path, &reader{}) }

// LoadServing is Load for a box that may run other versions than the newest on disk: these labels, by model, stand in
// for those of the files.
func LoadServing(path string, labels map[string][]string) (*Config, error) {
	return load(path, &reader{serving: labels})
}

// Parse is Load, as if the file at path held this content.
func Parse(path string, content []byte) (*Config, error) { return (&reader{}).read(path, content) }

// Check is Load for a person at a shell. It passes over credentials that only root may read, and has notes on those
// and on whatever else is no fault but may not be what was meant.
func Check(path string) (Notes, error) {
	r := &reader{checking: true}
	_, err := load(path, r)
	return r.notes, err
}

// LoadRules is Load for trying a camera's rules on a recording: it needs no camera's address, no secret and no broker.
// Given labels, it needs no model either.
func LoadRules(path string, labels []string) (*Config, error) {
	return load(path, &reader{rulesOnly: true, labels: slices.Clone(labels)})
}

func load(path string, r *reader) (*Config, error) {
	content, err := textfile.Bytes(path, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	return r.read(path, content)
}

func (r *reader) read(path string, content []byte) (*Config, error) {
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("config: %s is too large; the limit is %d bytes", path, maxFileBytes)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	r.dir, r.faults, r.notes.File, r.addresses = filepath.Dir(absolute), &Faults{File: path}, path, map[blockOwner]*value{}
	var config *Config
	root := r.parse(textfile.Decode(content))
	if root != nil {
		config = r.config(root)
	}
	if len(r.faults.List) > 0 {
		r.faults.sort()
		return nil, r.faults
	}
	config.Path, config.Digest = absolute, root.digest()
	return config, nil
}
