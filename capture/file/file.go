// Package file reads video files: H.264 and H.265 in MP4, MOV, MPEG-TS or raw, and raw MJPEG, by itself;
// all else through FFmpeg.
package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"gantry/capture"
	"gantry/capture/internal/fold"
)

const (
	// defaultInterval stands for the frame rate of a file that states none.
	defaultInterval = time.Second / 25
	// maxLag is how far a paced file catches up after a stall. Beyond it, play goes on from where it was.
	maxLag = time.Second
)

// Source is a capture.Source. A picture's PTS counts from the first one shown.
type Source struct {
	Path string
	// Loop starts again at the end, with timestamps that go on rising.
	Loop bool
	// Paced plays in real time. Otherwise the file goes as fast as deliver takes it.
	Paced bool
	// Log may be nil.
	Log *slog.Logger

	damage fold.Log
}

// emit takes a picture and the time at which it is due for decoding, which never falls.
type emit func(packet capture.Packet, due time.Duration) error

// Stream implements capture.Source.
func (s *Source) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	p := player{ctx: ctx, paced: s.Paced, deliver: deliver}
	for {
		err := s.read(ctx, p.play)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return fmt.Errorf("%s: %w", s.Path, err)
		case !p.decodable || p.count == 0:
			return fmt.Errorf("%s: the file holds no picture that can be decoded; it may be cut off, or not be video", s.Path)
		case !s.Loop:
			return io.EOF
		}
		p.rewind()
	}
}

func (s *Source) read(ctx context.Context, out emit) error {
	info, err := os.Stat(s.Path)
	if err == nil && !info.Mode().IsRegular() {
		return errors.New("this is a folder or a device; give the path of a video file")
	}
	var f *os.File
	if err == nil {
		f, err = os.Open(s.Path)
	}
	if named := (*fs.PathError)(nil); errors.As(err, &named) {
		return named.Err
	} else if err != nil {
		return err
	}
	defer f.Close()
	err = s.readNative(io.NewSectionReader(f, 0, info.Size()), out)
	if foreign := (*foreignError)(nil); errors.As(err, &foreign) {
		return s.readWithFFmpeg(ctx, foreign, out)
	}
	return err
}

func (s *Source) dropped(cause error) { s.damage.Warn(s.Log, "video data dropped", cause) }

// player paces pictures, and joins passes through the file into one timeline.
type player struct {
	ctx     context.Context
	paced   bool
	deliver func(capture.Packet)

	epoch     time.Time     // when the timeline began on the wall clock
	offset    time.Duration // where this pass begins on the timeline
	decodable bool

	begun            bool // this pass has had a picture
	count            int  // of pictures shown in this pass
	earliest, latest time.Duration
	firstDue         time.Duration
}

func (p *player) play(packet capture.Packet, due time.Duration) error {
	if !p.begun {
		p.begun, packet.AfterGap = true, p.offset == 0 || !packet.Keyframe
	}
	p.decodable = p.decodable || packet.Keyframe
	if !packet.Hidden { // a hidden one takes no time
		if p.count == 0 {
			p.earliest, p.latest, p.firstDue = packet.PTS, packet.PTS, due
		}
		p.count++
		p.earliest, p.latest = min(p.earliest, packet.PTS), max(p.latest, packet.PTS)
		if p.paced {
			p.wait(p.offset + due - p.firstDue)
		}
	}
	if err := p.ctx.Err(); err != nil {
		return err
	}
	packet.PTS += p.offset
	packet.Received = time.Now()
	p.deliver(packet)
	return nil
}

func (p *player) wait(due time.Duration) {
	if p.epoch.IsZero() || time.Since(p.epoch.Add(due)) > maxLag {
		p.epoch = time.Now().Add(-due)
	}
	select {
	case <-p.ctx.Done():
	case <-time.After(time.Until(p.epoch.Add(due))):
	}
}

func (p *player) rewind() {
	length, interval := p.latest-p.earliest, defaultInterval
	if length > 0 {
		interval = length / time.Duration(p.count-1)
	}
	p.offset += length + interval
	p.count, p.begun, p.decodable = 0, false, false
}

// duration converts ticks of a clock without overflowing on long recordings.
func duration(ticks, perSecond int64) time.Duration {
	return time.Duration(ticks/perSecond)*time.Second + time.Duration(ticks%perSecond)*time.Second/time.Duration(perSecond)
}
