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
		c.connected, c.connectionError = true, ""
		newSpell := c.health.packet(packet.Received, packet.Keyframe, packet.AfterGap)
		if newSpell {
			c.pacer.reset()
			c.health.lapses.restart()
		}
		c.age.packet(packet.Received, newSpell)
		if packet.Codec != capture.JPEG {
			c.shed(&c.stats.Overflowed, c.backlog.push(packet), time.Now())
			signal(c.packetReady)
		}
	})
	if packet.Codec == capture.JPEG {
		c.offer(decode.JPEGFrame(packet, c.config.Pool, c.config.GPU))
	}
}

func (c *Camera) disconnected(err error) {
	words := inWords(err)
	c.update(func() {
		c.connected, c.connectionError = false, words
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
	c.spoilt(&c.stats.DecodeErrors, 1)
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
			c.spoilt(&c.stats.Unreferenced, 1)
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
		c.spoilt(&c.stats.Unreferenced, dropped)
	}
	return err
}

func (s *videoStage) close() {
	if s.video != nil {
		s.video.Close()
		s.video = nil
	}
}
