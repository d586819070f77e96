package detect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"gantry/appliance/internal/sources"
	"gantry/capture"
	"gantry/pipeline/decode"
)

// errEnough ends an input that has given Options.MaxFrames.
var errEnough = errors.New("enough frames")

// videoReader starts a job for every frame of one file.
type videoReader struct {
	start     func(frame uint64, surface decode.Surface)
	options   decode.VideoOptions
	maxFrames uint64
	stop      context.CancelCauseFunc

	video  decode.Video
	frames uint64
	damage error // the first
}

func (r *run) readVideo(ctx context.Context, place int, in input) error {
	source, err := sources.Open(sources.Config{URL: in.location}, r.Log)
	if err != nil {
		return err
	}
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	v := &videoReader{
		start:   func(frame uint64, surface decode.Surface) { r.start(place, in, frame, surface, r.detecting(ctx)) },
		options: decode.VideoOptions{Pool: r.Pool, GPU: r.GPU, Recorded: true}, maxFrames: r.MaxFrames, stop: stop,
	}
	ended := source.Stream(reading, func(packet capture.Packet) {
		if reading.Err() == nil {
			v.decode(packet)
		}
	})
	if v.video != nil {
		defer v.video.Close()
		if reading.Err() == nil {
			v.damage = cmp.Or(v.damage, v.video.Flush(v.emit))
		}
	}
	return v.outcome(cmp.Or(context.Cause(reading), ended))
}

func (v *videoReader) decode(packet capture.Packet) {
	if v.video == nil {
		video, err := decode.OpenVideo(packet.Codec, v.options)
		if err != nil {
			v.stop(err)
			return
		}
		v.video = video
	}
	v.damage = cmp.Or(v.damage, v.video.Decode(packet, v.emit))
}

func (v *videoReader) emit(frame decode.Frame) {
	if v.maxFrames > 0 && v.frames == v.maxFrames {
		frame.Release()
		return
	}
	v.frames++
	// Lost frames keep their numbers, so that the rest can be found in a player.
	v.start(v.frames+v.video.Dropped(), frame.Surface)
	if v.frames == v.maxFrames {
		v.stop(errEnough)
	}
}

func (v *videoReader) outcome(ended error) error {
	switch {
	case ended != nil && !errors.Is(ended, errEnough) && ended != io.EOF: //nolint:errorlint // a wrapped EOF is a file cut short
		return ended
	case v.damage != nil:
		return fmt.Errorf("%w; %d frames were left out", v.damage, v.video.Dropped())
	case v.frames == 0:
		return errors.New("the video has no frame that can be decoded")
	}
	return nil
}
