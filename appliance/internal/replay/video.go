package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"gantry/appliance/internal/sources"
	"gantry/capture"
	"gantry/capture/file"
	"gantry/pipeline/decode"
)

// firstStep is the time between frames that is assumed until the video has shown its own.
const firstStep = 40 * time.Millisecond

// player decodes one file, and analyses every frame before it reads on.
type player struct {
	*run
	ctx  context.Context
	stop context.CancelCauseFunc
	fit  decode.Fit

	video    decode.Video
	frames   int
	lastPTS  time.Duration
	lastStep time.Duration
	damage   error // the first
}

// OpenVideo finds a missing file at once, as loading a model can take minutes.
func OpenVideo(path string, log *slog.Logger) (capture.Source, error) {
	source, err := sources.Open(sources.Config{URL: path}, log)
	if recording, ok := source.(*file.Source); ok {
		var info os.FileInfo
		if info, err = os.Stat(recording.Path); err == nil && info.IsDir() {
			err = fmt.Errorf("%s is a folder; name one video file", path)
		}
	}
	return source, err
}

// Video replays a file with the camera's detectors and picture checks. Frames that cannot be decoded are passed over,
// and reported at the end.
func Video(ctx context.Context, source capture.Source, options Options) error {
	r, err := start(options, nil)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p := &player{run: r, ctx: ctx, stop: stop, fit: r.pipeline.Fit(), lastStep: firstStep}
	ended := source.Stream(ctx, p.decode)
	if p.video != nil {
		defer p.video.Close()
		p.damage = cmp.Or(p.damage, p.video.Flush(p.analyse))
	}
	return r.finish(p.outcome(cmp.Or(context.Cause(ctx), ended)))
}

func (p *player) decode(packet capture.Packet) {
	if p.ctx.Err() != nil {
		return
	}
	if p.video == nil {
		video, err := decode.OpenVideo(packet.Codec,
			decode.VideoOptions{Pool: p.Camera.Pool, GPU: p.Camera.GPU, Range: p.Camera.ColorRange, Recorded: true})
		if err != nil {
			p.stop(err)
			return
		}
		p.video = video
	}
	p.damage = cmp.Or(p.damage, p.video.Decode(packet, p.analyse))
}

func (p *player) analyse(frame decode.Frame) {
	defer frame.Release()
	if p.ctx.Err() != nil {
		return
	}
	p.frames++
	picture, err := frame.Picture(p.fit)
	if err != nil {
		p.damage = cmp.Or(p.damage, err)
		return
	}
	defer picture.Release()
	at := p.mediaTime(frame.PTS)
	// Lost frames keep their numbers, so that the rest can be found in a player.
	number := p.frames + int(p.video.Dropped())
	if err := p.step(p.ctx, number, at, func() error { return p.pipeline.Picture(p.ctx, at, picture) }); err != nil {
		p.stop(err)
	}
}

// mediaTime starts at 0, and rises even where the file's clock goes back, as it does where recordings were joined.
func (p *player) mediaTime(pts time.Duration) time.Duration {
	step := pts - p.lastPTS
	p.lastPTS = pts
	if p.summary.frames == 0 {
		return 0
	}
	if step > 0 {
		p.lastStep = step
	}
	return p.at + p.lastStep
}

func (p *player) outcome(ended error) error {
	switch {
	case ended != nil && ended != io.EOF: //nolint:errorlint // a wrapped EOF is a file cut short
		return ended
	case p.damage != nil:
		return fmt.Errorf("%w; %d frames were left out", p.damage, p.frames-p.summary.frames+int(p.video.Dropped()))
	case p.frames == 0:
		return errors.New("the video has no frame that can be decoded")
	}
	return nil
}
