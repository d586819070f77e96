package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"gantry/capture"
	"gantry/capture/file"
	"gantry/pipeline"
	"gantry/pipeline/decode"
)

const (
	// maxClipBytes is minutes of any camera. Of a longer file, only the beginning is used.
	maxClipBytes = 256 << 20
	// stillRate is for a file with no times of its own, and is the simulator's choice too.
	stillRate = 25
)

// Clip is a video file in memory, from its first keyframe on.
type Clip struct {
	path    string
	codec   capture.Codec
	packets []capture.Packet
	period  time.Duration // the mean time between pictures
}

// ReadClip reads a file's packets, and decodes none.
func ReadClip(ctx context.Context, path string, log *slog.Logger) (*Clip, error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	c, size := &Clip{path: path, period: time.Second / stillRate}, 0
	err := (&file.Source{Path: path, Log: log}).Stream(reading, func(packet capture.Packet) {
		if size > maxClipBytes && packet.Keyframe || size > 2*maxClipBytes {
			stop()
		}
		if reading.Err() == nil && (len(c.packets) > 0 || packet.Keyframe) {
			c.packets, size = append(c.packets, packet), size+len(packet.Data)
		}
	})
	switch cut := reading.Err() != nil && ctx.Err() == nil; {
	case !cut && err != io.EOF: //nolint:errorlint // a wrapped EOF is a file cut short
		return nil, err
	case len(c.packets) == 0:
		return nil, fmt.Errorf("%s has no keyframe; give a longer recording", path)
	}
	c.codec = c.packets[0].Codec
	first, last := c.packets[0].PTS, c.packets[0].PTS
	for _, packet := range c.packets {
		first, last = min(first, packet.PTS), max(last, packet.PTS)
	}
	if last > first {
		c.period = max((last-first)/time.Duration(len(c.packets)-1), time.Millisecond)
	}
	return c, nil
}

// packet is the nth of the clip played in a loop, as if it had just arrived.
func (c *Clip) packet(n int) capture.Packet {
	packet := c.packets[n%len(c.packets)]
	packet.PTS += time.Duration(n-n%len(c.packets)) * c.period
	packet.AfterGap, packet.Received = n == 0, time.Now()
	return packet
}

// tryClip takes the first frame to boxes, so that a clip which cannot get there fails at once. It returns its size.
func (b *Bench) tryClip(ctx context.Context, clip *Clip) (width, height int, err error) {
	video, err := b.openVideo(clip.codec)
	if err != nil {
		return 0, 0, fmt.Errorf("%s: %w", clip.path, err)
	}
	defer video.Close()
	var frames []decode.Frame
	defer func() {
		for _, frame := range frames {
			frame.Release()
		}
	}()
	keep := func(frame decode.Frame) { frames = append(frames, frame) }
	if err = errors.Join(video.Decode(clip.packet(0), keep), video.Flush(keep)); err == nil && len(frames) == 0 {
		err = errors.New("its first keyframe gives no picture; give another recording")
	}
	if err != nil {
		return 0, 0, fmt.Errorf("%s: %w", clip.path, err)
	}
	picture, err := frames[0].Picture(b.Detector.Fit())
	if err != nil {
		return 0, 0, fmt.Errorf("%s: %w", clip.path, err)
	}
	defer picture.Release()
	_, err = b.Detector.Detect(ctx, picture, pipeline.Thresholds{})
	return picture.SourceWidth, picture.SourceHeight, err
}

// openVideo opens a decoder as a camera does.
func (b *Bench) openVideo(codec capture.Codec) (decode.Video, error) {
	return decode.OpenVideo(codec, decode.VideoOptions{Pool: b.Engines.Pool(), GPU: b.Engines.Decoders()})
}
