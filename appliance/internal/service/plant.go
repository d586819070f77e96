package service

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
)

// leastKeptFree is the disk that evidence leaves to the system, however small the store of events is.
const leastKeptFree = 512e6

// plant is all that faces the control room: the feed, and the outputs that read it.
type plant struct {
	log      *slog.Logger
	feed     *feed.Feed
	tags     tags // as the feed has them
	evidence *evidence.Store
	stopBox  func()

	modbus    output[modbus.Config]
	mqtt      output[publish.Config]
	sparkplug output[sparkplug.Config]
	// Each is nil while its output is off.
	publisher atomic.Pointer[publish.Publisher]
	node      atomic.Pointer[sparkplug.Node]

	mu      sync.Mutex
	cameras map[string]camera
	// toAccept holds the cameras whose view was accepted while they were not running.
	toAccept map[string]bool
}

// tags is the part of a config that the feed holds.
type tags struct {
	cameras  []feed.Camera
	shifts   feed.Shifts
	readers  []string
	maxBytes int64
}

func tagsOf(c *config.Config) tags {
	t := tags{cameras: c.FeedCameras(), shifts: c.Shifts, maxBytes: c.StoreBytes}
	if c.MQTT != nil {
		t.readers = append(t.readers, publish.Reader)
	}
	if c.Sparkplug != nil {
		t.readers = append(t.readers, sparkplug.Reader)
	}
	return t
}

func openPlant(c *config.Config, metrics prometheus.Registerer, log *slog.Logger) (p *plant, err error) {
	p = &plant{log: log, tags: tagsOf(c), cameras: map[string]camera{}, toAccept: map[string]bool{}}
	if p.feed, err = feed.Open(feed.Config{
		Dir: c.StateDir, MaxBytes: p.tags.maxBytes, Shifts: p.tags.shifts, Cameras: p.tags.cameras, Readers: p.tags.readers, Log: log,
		AcceptView:      p.acceptView,
		QualityEvidence: func(camera string, at time.Time) feed.Evidence { return p.recorder(camera).Quality(at) },
	}); err != nil {
		return nil, err
	}
	p.watchBox(c.StateDir)
	p.defineOutputs(c.StateDir)
	// Evidence is opened even if no camera keeps any, so that old files are still served, and age out.
	if p.evidence, err = evidence.Open(p.evidenceSettings(c)); err == nil {
		err = p.openOutputs(c)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	metrics.MustRegister(p.feed.Collector(), p.evidence.Collector(), &p.modbus, &p.mqtt, &p.sparkplug)
	return p, nil
}

func (p *plant) evidenceSettings(c *config.Config) evidence.Config {
	settings := c.Evidence
	settings.Dir, settings.KeepFree, settings.Log = filepath.Join(c.StateDir, "evidence"), max(leastKeptFree, 2*c.StoreBytes), p.log
	return settings
}

// follow changes what differs from the config. Its removed and changed cameras must have ended.
func (p *plant) follow(c *config.Config) error {
	p.closeOutputs(c)
	if next := tagsOf(c); !same(p.tags, next) {
		p.tags = tags{} // unknown, should this fail halfway
		if err := p.feed.Reconfigure(next.cameras, next.shifts, next.readers, next.maxBytes); err != nil {
			return err
		}
		p.tags = next
	}
	if err := p.openOutputs(c); err != nil {
		return err
	}
	p.evidence.SetLimits(p.evidenceSettings(c)) // last, as what it deletes cannot be put back
	return nil
}

func (p *plant) watchBox(dir string) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { box.Watch(ctx, dir, p.feed.SetBox) })
	p.stopBox = func() {
		cancel()
		watching.Wait()
	}
}

// recorder returns nil, which records nothing, for a camera that keeps no evidence.
func (p *plant) recorder(camera string) *evidence.Recorder {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cameras[camera].recorder
}

func (p *plant) attach(c camera) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cameras[c.name] = c; p.toAccept[c.name] {
		delete(p.toAccept, c.name)
		c.AcceptView()
	}
}

func (p *plant) detach(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.cameras, name)
}

func (p *plant) acceptView(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if camera, running := p.cameras[name]; running {
		camera.AcceptView()
	} else {
		p.toAccept[name] = true
	}
}

// close tells the plant that the box has stopped. The cameras must have ended, and the engines must still be open.
func (p *plant) close() {
	p.feed.Stop()
	p.closeOutputs(&config.Config{})
	p.stopBox()
	if p.evidence != nil {
		p.evidence.Close()
	}
	if err := p.feed.Close(); err != nil {
		p.log.Error("cannot close the store of events", "err", err)
	}
}
