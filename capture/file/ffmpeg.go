package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"gantry/capture"
)

const maxComplaint = 4 << 10

// readWithFFmpeg has FFmpeg turn the file into H.264 or H.265 in MPEG-TS, without loss where it can.
func (s *Source) readWithFFmpeg(ctx context.Context, foreign *foreignError, out emit) error {
	program, err := exec.LookPath("ffmpeg")
	if err != nil {
		return fmt.Errorf("%w needs FFmpeg, and there is no ffmpeg on PATH; install it, or convert the file on another machine with: "+
			"ffmpeg -i FILE -an -c:v libx264 -pix_fmt yuv420p converted.mp4", foreign)
	}
	// Each filter refuses any codec but its own, before the first picture.
	for _, filter := range []string{"h264_mp4toannexb", "hevc_mp4toannexb"} {
		if !foreign.mayCopy {
			break
		}
		emitted := false
		err := s.runFFmpeg(ctx, program, []string{"-c:v", "copy", "-bsf:v", filter}, func(packet capture.Packet, due time.Duration) error {
			emitted = true
			return out(packet, due)
		})
		if emitted || ctx.Err() != nil {
			return err
		}
	}
	return s.runFFmpeg(ctx, program, []string{
		"-vf", "crop=trunc(iw/2)*2:trunc(ih/2)*2:0:0,scale=out_color_matrix=bt601:out_range=tv,format=yuv420p", "-colorspace", "smpte170m", "-color_range", "tv",
		"-c:v", "libx264", "-preset", "superfast", "-tune", "zerolatency", "-crf", "16", "-g", "50",
	}, out)
}

func (s *Source) runFFmpeg(ctx context.Context, program string, codec []string, out emit) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The prefix keeps a name from being read as an option or a protocol, and the list keeps a playlist off the network.
	command := exec.CommandContext(ctx, program, slices.Concat(
		[]string{"-nostdin", "-v", "error", "-protocol_whitelist", "file", "-i", "file:" + s.Path, "-map", "0:V:0"},
		codec, []string{"-f", "mpegts", "pipe:1"})...)
	var said complaint
	command.Stderr, command.WaitDelay = &said, time.Second
	video, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("start FFmpeg: %w", err)
	}
	readErr := s.readTS(&tsPackets{source: video, stride: tsPacketSize}, out)
	if empty := (*foreignError)(nil); errors.As(readErr, &empty) {
		readErr = nil // FFmpeg wrote no video, and says why itself
	}
	if readErr != nil {
		cancel()
	}
	exit := command.Wait()
	first := said.firstLine(s.Path)
	switch {
	case readErr != nil:
		return readErr
	case strings.Contains(string(said), "matches no streams"):
		return errors.New("the file holds no video")
	case exit != nil:
		return fmt.Errorf("the file is not video, or is damaged or cut off: FFmpeg says %q", cmp.Or(first, exit.Error()))
	case endedEarly.Match(said):
		return cutOff(fmt.Sprintf("(FFmpeg says %q)", first))
	case first != "":
		s.dropped(fmt.Errorf("FFmpeg says %q", first))
	}
	return nil
}

var (
	// FFmpeg exits with success from a file that is cut off.
	endedEarly = regexp.MustCompile(`(?i)ended prematurely|partial file|truncat`)
	component  = regexp.MustCompile(`^\[[^]]* @ [^]]*\] `)
)

// complaint keeps the beginning of what FFmpeg writes to its standard error.
type complaint []byte

func (c *complaint) Write(text []byte) (int, error) {
	*c = append(*c, text[:min(len(text), maxComplaint-len(*c))]...)
	return len(text), nil
}

func (c *complaint) firstLine(path string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(string(*c)), "\n")
	return strings.TrimPrefix(component.ReplaceAllString(line, ""), "file:"+path+": ")
}
