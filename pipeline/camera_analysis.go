package pipeline

import (
	"context"
	"time"

	"gantry/pipeline/decode"
	"gantry/pipeline/vision"
)

// analysis is one picture on its way through the camera's detectors.
type analysis struct {
	frame   decode.Frame // for its times: the surface has been released
	picture *vision.Picture
}

// analyse returns when ctx ends, or the GPU is lost.
func (c *Camera) analyse(ctx context.Context) {
	for await(ctx, c.frameReady) {
		err := c.analyseNewest(ctx)
		if err == nil || ctx.Err() != nil {
			continue
		}
		c.update(func() {
			c.stats.DetectErrors++
			c.health.detectorFailed = true
		})
		if c.noteLost(err) {
			return
		}
		c.detectLog.note(time.Now(), err)
	}
}

// analyseNewest returns only a model's error. It holds one turn at a time, so cameras cannot block each other.
func (c *Camera) analyseNewest(ctx context.Context) error {
	var work analysis
	c.found, c.classes = c.found[:0], c.classes[:0]
	defer func() {
		if work.picture != nil {
			work.picture.Release()
		}
	}()
	// inTurn reports false if the analysis cannot go on.
	var err error
	inTurn := func(model *served, run func() error) bool {
		err = model.inTurn(ctx, func() error {
			if work.picture == nil && !c.takePicture(&work) {
				return nil
			}
			return run()
		})
		return err == nil && work.picture != nil
	}
	for i, detector := range c.config.Detectors {
		if !inTurn(detector.served, func() error {
			found, err := detector.detect(ctx, work.picture, c.observer.thresholds[i], true)
			c.found = append(c.found, found)
			return err
		}) {
			return err
		}
	}
	for _, reading := range c.observer.readings {
		if !inTurn(reading.Classifier.served, func() error {
			class, err := reading.take(ctx, work.picture, true)
			c.classes = append(c.classes, class)
			return err
		}) {
			return err
		}
	}
	c.report(&work)
	return nil
}

// takePicture decodes or copies the newest frame. It is called when the turn has come, so that none is fresher.
func (c *Camera) takePicture(work *analysis) (ok bool) {
	if work.frame, ok = c.takeNewest(); !ok {
		return false
	}
	defer work.frame.Release()
	defer c.timing(&c.copying)()
	picture, err := work.frame.Picture(c.observer.fit())
	if err != nil {
		c.decodeFailed(err)
		c.mu.Lock()
		c.pacer.reset() // so that one bad picture does not cost a whole period
		c.mu.Unlock()
		return false
	}
	work.picture = picture
	return true
}

func (c *Camera) report(work *analysis) {
	s := scene{width: work.picture.SourceWidth, height: work.picture.SourceHeight, picture: work.picture, found: c.found, classes: c.classes}
	c.mu.Lock()
	s.blind, s.resumed = c.health.foresee(work.frame.Received, time.Now())
	c.mu.Unlock()
	s.at = c.clock.advance(work.frame.PTS, work.frame.Received, s.resumed)
	detections, events := c.observer.observe(&s)
	result := Result{
		Camera: c.config.Name, Time: work.frame.Received, Latency: time.Since(work.frame.Received), PTS: work.frame.PTS,
		Width: s.width, Height: s.height, Model: c.observer.model, Detections: detections, Events: events, Picture: work.picture,
	}
	c.update(func() {
		c.stats.Analysed++
		c.stats.LastResult, result.Frame = result.Time, c.stats.Analysed
		c.health.result(result.Time, c.observer.sight)
	})
	c.sinkMu.Lock()
	defer c.sinkMu.Unlock()
	c.sink.Detections(result)
}
