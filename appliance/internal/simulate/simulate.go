// Package simulate plays a video file for ever, as RTSP cameras and as MJPEG cameras.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"gantry/capture"
)

// Off is the address that leaves that kind of camera out.
const Off = "off"

const (
	minFPS, maxFPS = 0.01, 1000.0
	maxCameras     = 1024
)

var validName = regexp.MustCompile(`^[\w-][\w.-]*(/[\w-][\w.-]*)*$`)

// Config says what to play and where.
type Config struct {
	Video string
	// RTSP and HTTP are HOST:PORT, a port on loopback, or Off. Port 0 is any free one; empty is a free one on loopback.
	RTSP, HTTP string
	// Name is the path of the URLs. Empty means cam.
	Name string
	// Cameras, if set, is how many cameras play the video, at Name1, Name2 and so on. Their keyframes and their
	// pictures are spread evenly in time. So with several, an RTSP client must wait for its camera's next keyframe.
	Cameras int
	// Username, if set, is demanded with Password, by Auth: basic, or digest (the default).
	Username, Password, Auth string
	// FPS plays every picture at this rate. Zero keeps the file's own times.
	FPS float64
	// Log may be nil.
	Log *slog.Logger
}

// Validate checks what can be checked without opening anything.
func (c Config) Validate() error {
	for _, address := range []string{c.RTSP, c.HTTP} {
		if _, port, err := net.SplitHostPort(fullAddress(address)); address != Off && (err != nil || !isPort(port)) {
			return fmt.Errorf("%q is not an address; give HOST:PORT, such as 127.0.0.1:8554, or off", address)
		}
	}
	switch {
	case c.RTSP == Off && c.HTTP == Off:
		return errors.New("--rtsp and --http are both off; leave one on")
	case c.Name != "" && !validName.MatchString(c.Name):
		return fmt.Errorf("--name is %q; use letters, digits and . _ - /", c.Name)
	case c.Cameras < 0 || c.Cameras > maxCameras:
		return fmt.Errorf("--cameras is %d; give a number from 1 to %d", c.Cameras, maxCameras)
	case c.Auth != "" && c.Auth != "basic" && c.Auth != "digest":
		return fmt.Errorf("--auth is %q; use basic or digest", c.Auth)
	case c.Username == "" && c.Password != "":
		return errors.New("--password needs --username")
	case c.FPS != 0 && (!(c.FPS >= minFPS) || c.FPS > maxFPS):
		return fmt.Errorf("--fps is %v; give a rate from %v to %v", c.FPS, minFPS, maxFPS)
	}
	return nil
}

// names returns the path of each camera.
func (c Config) names() []string {
	if c.Cameras == 0 {
		return []string{c.Name}
	}
	names := make([]string, c.Cameras)
	for i := range names {
		names[i] = c.Name + strconv.Itoa(i+1)
	}
	return names
}

// Camera is a running simulation.
type Camera struct {
	// RTSPURLs and MJPEGURLs have an entry for each camera, with no login. A kind has none if it is off, or needs
	// an FFmpeg that is not there.
	RTSPURLs, MJPEGURLs []string
	// RTSPURL and MJPEGURL are the first of each, or empty.
	RTSPURL, MJPEGURL string

	sent    atomic.Uint64
	config  Config
	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
}

// Start returns when all cameras accept clients. They run until Close, or until ctx ends.
func Start(ctx context.Context, config Config) (*Camera, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config.Name, config.Auth = cmp.Or(config.Name, "cam"), cmp.Or(config.Auth, "digest")
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	c := &Camera{config: config}
	c.ctx, c.stop = context.WithCancelCause(ctx)
	if err := c.start(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Sent counts the pictures sent to all clients so far, less those before a client's first keyframe.
func (c *Camera) Sent() uint64 { return c.sent.Load() }

// Close drops every client and frees the ports.
func (c *Camera) Close() {
	c.stop(nil)
	c.workers.Wait()
}

// Wait returns when the cameras have stopped, with the failure that stopped them if there was one.
func (c *Camera) Wait() error {
	<-c.ctx.Done()
	c.workers.Wait()
	if err := context.Cause(c.ctx); !errors.Is(err, c.ctx.Err()) {
		return err
	}
	return nil
}

func (c *Camera) start() error {
	// The ports come first, so that one in use is reported before a long conversion.
	rtspListener, err := c.listen("--rtsp", c.config.RTSP)
	if err != nil {
		return err
	}
	httpListener, err := c.listen("--http", c.config.HTTP)
	if err != nil {
		return err
	}
	video, err := load(c.ctx, c.config.Video, c.config.FPS, c.config.Log)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(ffmpeg); err != nil {
		direct, converted, kind := rtspListener, &httpListener, "MJPEG from an H.264 or H.265 file"
		if video.codec == capture.JPEG {
			direct, converted, kind = httpListener, &rtspListener, "RTSP from an MJPEG file"
		}
		if direct == nil {
			return fmt.Errorf("%s needs FFmpeg, and there is no ffmpeg on PATH; install it", kind)
		}
		if *converted != nil {
			c.config.Log.Warn("one kind of camera is left out; install FFmpeg to have it", "kind", kind)
			(*converted).Close()
			*converted = nil
		}
	}
	if rtspListener != nil {
		if err := c.serveRTSP(rtspListener, video); err != nil {
			return err
		}
	}
	if httpListener != nil {
		return c.serveMJPEG(httpListener, video)
	}
	return nil
}

// listen returns a listener that is closed when the camera stops, or nil for Off.
func (c *Camera) listen(flag, address string) (net.Listener, error) {
	if address == Off {
		return nil, nil
	}
	address = fullAddress(address)
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s %s: the port is in use; stop the program that has it, or give another (port 0 picks a free one)", flag, address)
	} else if err != nil {
		return nil, fmt.Errorf("%s %s: %w; give an address of this machine, and a port above 1023", flag, address, err)
	}
	c.atStop(func() { listener.Close() })
	return listener, nil
}

func (c *Camera) atStop(release func()) {
	c.workers.Go(func() {
		<-c.ctx.Done()
		release()
	})
}

func fullAddress(address string) string {
	if address == "" || isPort(address) {
		return "127.0.0.1:" + cmp.Or(address, "0")
	}
	return address
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// reachable returns a listener's address in a form that a client can connect to.
func reachable(listener net.Listener) string {
	address := listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		return "127.0.0.1:" + strconv.Itoa(address.Port)
	}
	return strings.Replace(address.String(), "%", "%25", 1)
}
