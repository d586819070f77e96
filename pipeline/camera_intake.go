package pipeline

import (
	"context"
	"errors"
	"time"

	"gantry/capture"
	"gantry/pipeline/decode"
)

// receive runs on the source's own goroutine, and so only queues.
func (c *Camera) receive(packet capture.Packet) {
	if packet.Received.IsZero() {
		packet.Received = time.Now()
	}
	if c.config.Packets != nil {
		c.config.Packets(packet)
	}
	c.update(func() {
		c.stats.Received++
		c.stats.ReceivedBytes += uint64(len(packet.Data))
		if packet.AfterGap && c.connected {
			c.stats.Gaps++
		}
		c.connected = true
		if c.health.packet(packet.Received, packet.Keyframe, packet.AfterGap) {
			c.pacer.reset()
		}
		if packet.Codec != capture.JPEG {
			c.stats.Overflowed += uint64(c.backlog.push(packet))
			signal(c.packetReady)
		}
	})
	if packet.Codec == capture.JPEG {
		c.offer(decode.JPEGFrame(packet, c.config.Pool, c.config.GPU))
	}
}

func (c *Camera) disconnected(err error) {
	c.update(func() {
		c.connected = false
		c.stats.Disconnects++
		c.health.disconnected(errors.Is(err, capture.ErrLoginRefused))
	})
}

// decodeVideo decodes every packet of the backlog, as later pictures need them all.
func (c *Camera) decodeVideo(ctx context.Context) {
	decoder := videoStage{camera: c}
	defer decoder.close()
	for await(ctx, c.packetReady) {
		for ctx.Err() == nil {
			c.mu.Lock()
			packet, ok := c.backlog.pop()
			c.mu.Unlock()
			if !ok {
				break
			}
			if err := decoder.decode(packet); err != nil {
				c.decodeFailed(err)
			}
		}
	}
}

func (c *Camera) decodeFailed(err error) {
	c.count(func(s *Stats) { s.DecodeErrors++ })
	if !c.noteLost(err) {
		c.decodeLog.note(time.Now(), err)
	}
}

// videoStage holds the decoder for the codec that the camera sends now.
type videoStage struct {
	camera *Camera
	codec  capture.Codec
	video  decode.Video
}

func (s *videoStage) decode(packet capture.Packet) error {
	c := s.camera
	defer c.timing(&c.decoding)()
	if packet.Codec != s.codec {
		s.close()
	}
	if s.video == nil {
		if !packet.Keyframe {
			c.count(func(s *Stats) { s.Unreferenced++ })
			return nil
		}
		// Trying at each keyframe picks up a library that has been installed meanwhile.
		video, err := c.openVideo(packet.Codec, decode.VideoOptions{Pool: c.config.Pool, Range: c.config.ColorRange, GPU: c.config.GPU})
		if err != nil {
			return err
		}
		s.video, s.codec = video, packet.Codec
	}
	before := s.video.Dropped()
	err := s.video.Decode(packet, c.offer)
	if dropped := s.video.Dropped() - before; dropped > 0 {
		c.count(func(s *Stats) { s.Unreferenced += dropped })
	}
	return err
}

func (s *videoStage) close() {
	if s.video != nil {
		s.video.Close()
		s.video = nil
	}
}

// offer takes over a frame, and keeps it as the newest if the FPS cap admits it or it replaces one that was admitted.
func (c *Camera) offer(frame decode.Frame) {
	c.mu.Lock()
	if c.health.current(frame.Received) && (c.newest.Surface != nil || c.pacer.admit(time.Now())) {
		frame, c.newest = c.newest, frame
		signal(c.frameReady)
	}
	if frame.Surface != nil {
		c.stats.Skipped++
	}
	c.mu.Unlock()
	if frame.Surface != nil {
		frame.Release()
	}
}

// takeNewest hands over the waiting frame.
func (c *Camera) takeNewest() (frame decode.Frame, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	frame, c.newest = c.newest, decode.Frame{}
	select {
	case <-c.frameReady: // left by a frame that came while this camera waited for its turn
	default:
	}
	return frame, frame.Surface != nil
}
