package pipeline

import (
	"cmp"
	"context"
	"slices"
	"time"

	"gantry/pipeline/decode"
	"gantry/pipeline/vision"
)

// analysis is one picture on its way through the camera's detectors.
type analysis struct {
	frame      decode.Frame // for its times: the surface has been released
	picture    *vision.Picture
	detections []vision.Detection
}

// analyse returns when ctx ends, or the GPU is lost.
func (c *Camera) analyse(ctx context.Context) {
	thresholds := Thresholds{Confidence: c.filter.lowest(), IoU: c.config.IoU}
	for await(ctx, c.frameReady) {
		err := c.analyseNewest(ctx, thresholds)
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

// analyseNewest returns only a detector's error. It holds one turn at a time, so cameras cannot block each other.
func (c *Camera) analyseNewest(ctx context.Context, thresholds Thresholds) error {
	work := analysis{detections: []vision.Detection{}}
	defer func() {
		if work.picture != nil {
			work.picture.Release()
		}
	}()
	for _, detector := range c.config.Detectors {
		err := detector.inTurn(ctx, func() error {
			if work.picture == nil && !c.takePicture(&work) {
				return nil
			}
			found, err := detector.Detect(ctx, work.picture, thresholds)
			work.detections = append(work.detections, found...)
			return err
		})
		if err != nil || work.picture == nil {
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
	picture, err := work.frame.Picture(c.fit)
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
	detections, counts := c.filter.apply(work.detections)
	slices.SortStableFunc(detections, func(a, b vision.Detection) int { return cmp.Compare(b.Score, a.Score) })
	result := Result{
		Camera: c.config.Name, Time: work.frame.Received, Latency: time.Since(work.frame.Received), PTS: work.frame.PTS,
		Width: work.picture.SourceWidth, Height: work.picture.SourceHeight, Model: c.model,
		Detections: detections, Picture: work.picture,
	}
	c.update(func() {
		c.stats.Analysed++
		c.stats.LastResult, result.Frame = result.Time, c.stats.Analysed
		c.health.result(result.Time, counts)
	})
	c.sinkMu.Lock()
	defer c.sinkMu.Unlock()
	c.sink.Detections(result)
}
