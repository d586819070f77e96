package simulate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime/multipart"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gantry/capture"
)

const ffmpeg = "ffmpeg"

// convert returns FFmpeg reading a clip. The rate is nominal: fixing it makes one picture come out for each that goes in.
func convert(ctx context.Context, video *clip, output ...string) (*exec.Cmd, *bytes.Buffer) {
	format := map[capture.Codec]string{capture.JPEG: "mjpeg", capture.H264: "h264", capture.H265: "hevc"}[video.codec]
	command := exec.CommandContext(ctx, ffmpeg, slices.Concat([]string{"-v", "fatal", "-r", "25", "-f", format, "-i", "pipe:0"}, output)...)
	pictures := make([]io.Reader, len(video.pictures))
	for i, picture := range video.pictures {
		pictures[i] = bytes.NewReader(picture.Data)
	}
	said := new(bytes.Buffer)
	command.Stdin, command.Stderr, command.WaitDelay = io.MultiReader(pictures...), said, time.Second
	// Ctrl-C goes to the whole process group, and FFmpeg must not seem to fail before the simulator knows of it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command, said
}

// toH264 encodes an MJPEG clip.
func toH264(ctx context.Context, video *clip, log *slog.Logger) (*clip, error) {
	dir, err := os.MkdirTemp("", "gantry-simulate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "clip.h264")
	log.Info("encoding the video for RTSP", "pictures", len(video.pictures))
	command, said := convert(ctx, video,
		"-vf", "crop=trunc(iw/2)*2:trunc(ih/2)*2:0:0,scale=out_range=tv,format=yuv420p", "-colorspace", "smpte170m", "-color_range", "tv",
		"-c:v", "libx264", "-preset", "superfast", "-tune", "zerolatency", "-crf", "20", "-g", "25", "file:"+path)
	if err := command.Run(); err != nil {
		return nil, failed(ctx, "encode H.264 (--rtsp off does without)", err, said)
	}
	return load(ctx, path, float64(len(video.pictures))/video.length.Seconds(), log)
}

// toJPEG decodes an H.264 or H.265 clip, at the pace at which each takes the pictures, until each returns false.
func toJPEG(ctx context.Context, video *clip, each func([]byte) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	command, said := convert(ctx, video,
		"-vf", "scale=out_color_matrix=bt601:out_range=pc,format=yuvj420p", "-q:v", "3", "-f", "mpjpeg", "-boundary_tag", boundary, "pipe:1")
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("start FFmpeg: %w", err)
	}
	count := 0
	for parts := multipart.NewReader(output, boundary); ; count++ {
		var picture []byte
		part, err := parts.NextRawPart()
		if err == nil {
			picture, err = io.ReadAll(part)
		}
		if err != nil || len(picture) == 0 {
			break // the stream has no closing delimiter; FFmpeg's exit tells whether it was whole
		}
		if !each(bytes.Clone(picture)) { // the copy has no spare capacity
			cancel()
			break
		}
	}
	if err = command.Wait(); err == nil && count == 0 {
		err = errors.New("it gave no picture")
	}
	if err != nil {
		return failed(ctx, "make JPEG pictures (--http off does without)", err, said)
	}
	return nil
}

func failed(ctx context.Context, step string, err error, said *bytes.Buffer) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("FFmpeg could not %s: %w %s", step, err, strings.TrimSpace(said.String()))
}
