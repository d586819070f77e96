package simulate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"time"

	"gantry/capture"
	"gantry/capture/file"
)

const (
	// maxClipBytes bounds the video held in memory, in each of its two forms.
	maxClipBytes  = 1 << 30
	stillInterval = time.Second / 25
	// maxLag is how far a player catches up after a stall before it skips.
	maxLag = time.Second
)

// clip is a video in memory, starting at a keyframe. All clients share it, and none changes it.
type clip struct {
	codec    capture.Codec
	pictures []capture.Packet // in decoding order
	// due is the display times, sorted. It paces both forms: the nth picture sent goes at the nth time.
	due    []time.Duration
	length time.Duration
}

func load(ctx context.Context, path string, fps float64, log *slog.Logger) (*clip, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	slow := time.AfterFunc(2*time.Second, func() { log.Info("reading the video", "file", path) })
	defer slow.Stop()
	c, size := &clip{}, 0
	err := (&file.Source{Path: path, Log: log}).Stream(reading, func(packet capture.Packet) {
		if len(c.pictures) > 0 || packet.Keyframe {
			c.pictures = append(c.pictures, packet)
			if size += len(packet.Data); size > maxClipBytes {
				stop()
			}
		}
	})
	if size > maxClipBytes && ctx.Err() == nil {
		log.Warn("the video is over 1 GiB, so only its beginning is played", "pictures", len(c.pictures))
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	c.codec = c.pictures[0].Codec
	c.retime(fps)
	return c, nil
}

// retime starts the clip at zero and, if fps is given, spaces its pictures evenly in their order of display.
func (c *clip) retime(fps float64) {
	order := make([]*capture.Packet, len(c.pictures))
	for i := range c.pictures {
		order[i] = &c.pictures[i]
	}
	slices.SortStableFunc(order, func(a, b *capture.Packet) int { return cmp.Compare(a.PTS, b.PTS) })
	first, span := order[0].PTS, order[len(order)-1].PTS-order[0].PTS
	interval := stillInterval
	switch {
	case fps > 0:
		interval = time.Duration(float64(time.Second) / fps)
	case span > 0:
		interval = max(span/time.Duration(len(order)-1), time.Second/maxFPS)
	}
	c.due = make([]time.Duration, len(order))
	for i, picture := range order {
		if picture.PTS -= first; fps > 0 || span == 0 {
			picture.PTS = time.Duration(i) * interval
		}
		c.due[i] = picture.PTS
	}
	c.length = c.due[len(c.due)-1] + interval
}

// interval is the mean time between pictures.
func (c *clip) interval() time.Duration { return c.length / time.Duration(len(c.pictures)) }

// phase spreads the pictures of n cameras evenly over one interval.
func (c *clip) phase(camera, n int) time.Duration {
	return c.interval() * time.Duration(camera) / time.Duration(n)
}

// group is the number of pictures from the first keyframe to the next.
func (c *clip) group() int {
	if next := slices.IndexFunc(c.pictures[1:], func(p capture.Packet) bool { return p.Keyframe }); next >= 0 {
		return next + 1
	}
	return len(c.pictures)
}

// lead is how far one of n cameras is ahead in the clip. It also spreads their keyframes over a group of pictures.
func (c *clip) lead(camera, n int) time.Duration {
	group := c.group()
	return c.interval()*time.Duration(camera*group/min(n, group)%group) + c.phase(camera, n)
}

// The positions below count pictures from the first loop on.

func (c *clip) picture(position int) capture.Packet {
	picture := c.pictures[position%len(c.pictures)]
	picture.PTS += time.Duration(position/len(c.pictures)) * c.length
	return picture
}

func (c *clip) dueAt(position int) time.Duration {
	return c.due[position%len(c.due)] + time.Duration(position/len(c.due))*c.length
}

// after returns the position of the first picture that is due after a time.
func (c *clip) after(at time.Duration) int {
	i, _ := slices.BinarySearch(c.due, at%c.length+1)
	return int(at/c.length)*len(c.due) + i
}

// keyframeBefore returns the position of the last keyframe that was due at a time.
func (c *clip) keyframeBefore(at time.Duration) int {
	position := c.after(at) - 1
	for !c.picture(position).Keyframe {
		position--
	}
	return position
}

// pacer holds a player to real time.
type pacer struct {
	epoch time.Time
	// After a stall the timeline moves by whole strides, so that players which were out of step stay so.
	stride time.Duration
}

// wait returns at a time on the player's timeline, or with false when ctx ends.
func (p *pacer) wait(ctx context.Context, due time.Duration) bool {
	if p.epoch.IsZero() {
		p.epoch = time.Now().Add(-due)
	} else if late := time.Since(p.epoch.Add(due)); late > maxLag {
		p.epoch = p.epoch.Add(late.Truncate(p.stride))
	}
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(p.epoch.Add(due))):
	}
	return ctx.Err() == nil
}
