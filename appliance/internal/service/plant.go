package service

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gantry/appliance/internal/box"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/control"
	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
	"gantry/pipeline"
)

// leastKeptFree is the disk that evidence leaves to the system, however small the store of events is.
const leastKeptFree = 512e6

// plant is all that faces the control room: the feed, and the outputs that read it.
type plant struct {
	log       *slog.Logger
	feed      *feed.Feed
	evidence  *evidence.Store
	publisher *publish.Publisher // nil without a broker
	control   *control.Server
	// outputs each end one reader of the feed.
	outputs []func()

	mu        sync.Mutex
	recorders map[string]*evidence.Recorder
	cameras   map[string]*pipeline.Camera
	// toAccept holds the cameras whose view was accepted while their models loaded.
	toAccept map[string]bool
}

func openPlant(c *config.Config, metrics prometheus.Registerer, log *slog.Logger) (*plant, error) {
	p := &plant{
		log: log, recorders: map[string]*evidence.Recorder{}, cameras: map[string]*pipeline.Camera{}, toAccept: map[string]bool{},
	}
	var readers []string
	if c.MQTT != nil {
		readers = append(readers, publish.Reader)
	}
	if c.Sparkplug != nil {
		readers = append(readers, sparkplug.Reader)
	}
	var err error
	if p.feed, err = feed.Open(feed.Config{
		Dir: c.StateDir, MaxBytes: c.StoreBytes, Shifts: c.Shifts, Cameras: c.FeedCameras(), Readers: readers, Log: log,
		AcceptView:      p.acceptView,
		QualityEvidence: func(camera string, at time.Time) feed.Evidence { return p.recorder(camera).Quality(at) },
	}); err != nil {
		return nil, err
	}
	metrics.MustRegister(p.feed.Collector())
	if err = p.openEvidence(c, metrics); err == nil {
		err = p.startOutputs(c, metrics)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// openEvidence does so even if no camera keeps any, so that old files are still served, and age out.
func (p *plant) openEvidence(c *config.Config, metrics prometheus.Registerer) (err error) {
	settings := c.Evidence
	settings.Dir, settings.KeepFree, settings.Log = filepath.Join(c.StateDir, "evidence"), max(leastKeptFree, 2*c.StoreBytes), p.log
	if p.evidence, err = evidence.Open(settings); err != nil {
		return err
	}
	metrics.MustRegister(p.evidence.Collector())
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, camera := range c.Cameras {
		if camera.Evidence != nil {
			p.recorders[camera.Name] = p.evidence.Camera(camera.Name, *camera.Evidence)
		}
	}
	return nil
}

// startOutputs binds first, so that a start that fails on a port says nothing to a broker.
func (p *plant) startOutputs(c *config.Config, metrics prometheus.Registerer) (err error) {
	if c.Modbus != nil {
		server, err := modbus.Start(*c.Modbus, p.feed, p.log)
		if err != nil {
			return err
		}
		p.outputs = append(p.outputs, server.Close)
		metrics.MustRegister(server.Collector())
	}
	// A read-only disk has no room for a socket, and is no reason to stay down.
	if p.control, err = control.Listen(c.StateDir, p.feed, p.log); err != nil {
		p.log.Warn("`gantry command` will not work", "err", err)
	}
	p.watchBox(c.StateDir)
	if c.MQTT != nil {
		if p.publisher, err = publish.Start(*c.MQTT, c.StateDir, p.feed, p.log); err != nil {
			return err
		}
		p.outputs = append(p.outputs, p.publisher.Close)
		metrics.MustRegister(mqttCollector(p.publisher))
	}
	if c.Sparkplug != nil {
		node := sparkplug.Start(*c.Sparkplug, p.feed, p.log)
		p.outputs = append(p.outputs, node.Close)
		metrics.MustRegister(node.Collector())
	}
	return nil
}

func (p *plant) watchBox(dir string) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { box.Watch(ctx, dir, p.feed.SetBox) })
	p.outputs = append(p.outputs, func() {
		cancel()
		watching.Wait()
	})
}

// recorder returns nil, which records nothing, for a camera that keeps no evidence.
func (p *plant) recorder(camera string) *evidence.Recorder {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.recorders[camera]
}

func (p *plant) attach(name string, camera *pipeline.Camera) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cameras[name] = camera; p.toAccept[name] {
		delete(p.toAccept, name)
		camera.AcceptView()
	}
}

func (p *plant) acceptView(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if camera := p.cameras[name]; camera != nil {
		camera.AcceptView()
	} else {
		p.toAccept[name] = true
	}
}

// close tells the plant that the box has stopped. The cameras must have ended, and the engines must still be open.
func (p *plant) close() {
	p.control.Close()
	p.feed.Stop()
	var closing sync.WaitGroup
	for _, end := range p.outputs {
		closing.Go(end)
	}
	closing.Wait()
	if p.evidence != nil {
		p.evidence.Close()
	}
	if err := p.feed.Close(); err != nil {
		p.log.Error("cannot close the store of events", "err", err)
	}
}
