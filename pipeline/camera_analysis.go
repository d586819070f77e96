package pipeline

import (
	"context"
	"time"

	"gantry/pipeline/decode"
	"gantry/pipeline/vision"
)

// analysis is one picture on its way through the camera's models.
type analysis struct {
	frame   decode.Frame // for its times: the surface has been released
	picture *vision.Picture
	// unchanged says that the motion gate spares it the models.
	unchanged bool
}

func (a *analysis) release() {
	if a.picture != nil {
		a.picture.Release()
	}
	*a = analysis{}
}

// analyse returns when ctx ends, or the GPU is lost.
func (c *Camera) analyse(ctx context.Context) {
	defer c.passTurn(nil)
	for await(ctx, c.frameReady) {
		c.setBusy(true)
		err := c.analyseNewest(ctx)
		c.setBusy(false)
		if err == nil || ctx.Err() != nil {
			continue
		}
		c.observer.gate.forget()
		c.update(func() {
			c.stats.DetectErrors++
			c.health.detectorFailed = true
			c.health.lapses.lose(time.Now())
		})
		if c.noteLost(err) {
			return
		}
		c.detectLog.note(time.Now(), err)
	}
}

// analyseNewest returns only a model's error.
func (c *Camera) analyseNewest(ctx context.Context) error {
	var work analysis
	defer work.release()
	if c.observer.gate != nil { // it looks first, since an unchanged picture needs no turn
		if !c.takePicture(&work) || work.unchanged {
			c.passTurn(nil)
			c.report(&work)
			return nil
		}
		c.hold()
	}
	err := c.runModels(ctx, &work)
	// Asking before the turn ends keeps a lower camera from slipping in between two pictures of this one.
	if c.hasFrame() {
		c.passTurn(c.models[0])
	} else {
		c.passTurn(nil)
	}
	if err == nil {
		c.report(&work)
	}
	return err
}

// runModels waits for each model's turn here, and not in the model's queue, so as to choose the picture at the last
// moment. It never waits for one turn while it has another, so cameras cannot block each other.
func (c *Camera) runModels(ctx context.Context, work *analysis) error {
	c.found, c.classes = c.found[:0], c.classes[:0]
	for i, model := range c.models {
		if i > 0 || c.turn == nil {
			c.passTurn(model)
		}
		if err := c.turn.wait(ctx); err != nil {
			return err
		}
		if i == 0 && (!c.takePicture(work) || work.unchanged) {
			return nil
		}
		began := time.Now()
		if err := c.runModel(ctx, i, work.picture); err != nil {
			return err
		}
		c.offerLook(i, work.picture, began)
	}
	return nil
}

// runModel runs the one at that place in models.
func (c *Camera) runModel(ctx context.Context, i int, picture *vision.Picture) error {
	if i < len(c.config.Detectors) {
		found, err := c.config.Detectors[i].detect(ctx, picture, c.observer.thresholds[i], true)
		c.found = append(c.found, found)
		return err
	}
	class, err := c.observer.readings[i-len(c.config.Detectors)].take(ctx, picture, true)
	c.classes = append(c.classes, class)
	return err
}

// passTurn asks for a turn at the next model, unless that is nil, and then ends the present one.
func (c *Camera) passTurn(next *served) {
	present := c.turn
	if c.turn = nil; next != nil {
		c.turn = next.turns().ask(c.config.Priority)
	}
	present.end()
}

// takePicture leaves work with the newest picture there is, or with none if that is too old or does not decode.
func (c *Camera) takePicture(work *analysis) (ok bool) {
	frame, ok := c.takeNewest()
	if !ok {
		if work.picture != nil && c.expired(work.frame.Received) {
			work.release()
		}
		return work.picture != nil
	}
	defer frame.Release()
	work.release()
	if c.expired(frame.Received) {
		return false
	}
	defer c.timing(&c.copying)()
	picture, err := frame.Picture(c.observer.fit())
	if err != nil {
		c.decodeFailed(err)
		c.mu.Lock()
		c.pacer.reset() // so that one bad picture does not cost a whole period
		c.mu.Unlock()
		return false
	}
	*work = analysis{frame, picture, c.observer.gate.spares(time.Since(c.created), picture)}
	return true
}

// report does nothing if the work has no picture.
func (c *Camera) report(work *analysis) {
	if work.picture == nil {
		return
	}
	s := scene{
		width: work.picture.SourceWidth, height: work.picture.SourceHeight, picture: work.picture,
		found: c.found, classes: c.classes, unchanged: work.unchanged,
	}
	c.mu.Lock()
	s.blind, s.resumed = c.health.foresee(work.frame.Received, time.Now())
	c.mu.Unlock()
	s.at = c.clock.advance(work.frame.PTS, work.frame.Received, s.resumed)
	detections, events := c.observer.observe(&s)
	result := Result{
		Camera: c.config.Name, Time: work.frame.Received, Latency: time.Since(work.frame.Received), PTS: work.frame.PTS,
		Width: s.width, Height: s.height, Model: c.observer.model, Detections: detections, Events: events, Picture: work.picture,
		Unchanged: work.unchanged,
	}
	c.update(func() {
		c.stats.Analysed++
		if work.unchanged {
			c.stats.Unchanged++
		}
		c.stats.LastResult, result.Frame = result.Time, c.stats.Analysed
		c.health.result(result.Time, time.Now(), c.observer.sight)
	})
	c.sinkMu.Lock()
	defer c.sinkMu.Unlock()
	c.sink.Detections(result)
}
