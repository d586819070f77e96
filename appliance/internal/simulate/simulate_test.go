package simulate_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/simulate"
	"gantry/appliance/internal/sources"
	"gantry/capture"
	"gantry/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	pictures = 12
	password = "#@:/?!^,["
)

func ffmpeg(t *testing.T, arguments string) []byte {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, testenv.Program(t, "ffmpeg"), strings.Fields("-nostdin -v error "+arguments)...)
	var said bytes.Buffer
	command.Stderr = &said
	output, err := command.Output()
	if err != nil || said.Len() > 0 {
		t.Fatalf("ffmpeg %s: %v\n%s", arguments, err, &said)
	}
	return output
}

// h264Clip has one keyframe, and B-frames.
func h264Clip(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "clip.mp4")
	ffmpeg(t, fmt.Sprintf("-f lavfi -i testsrc=s=320x180:r=50 -frames:v %d -pix_fmt yuv420p -x264-params bframes=2:b-adapt=0 %s", pictures, path))
	return path
}

// h265Clip has two keyframes, the second with leading pictures.
func h265Clip(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "clip.mp4")
	ffmpeg(t, fmt.Sprintf("-f lavfi -i testsrc=s=320x180:r=50 -frames:v %d -pix_fmt yuv420p -c:v libx265 "+
		"-x265-params log-level=0:bframes=3:b-adapt=0:keyint=6:min-keyint=6 %s", pictures, path))
	return path
}

func mjpegClip(t *testing.T, side int) (path string, frames [][]byte) {
	for seed := range byte(3) {
		picture, data := image.NewGray(image.Rect(0, 0, side, side)), new(bytes.Buffer)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(picture.Pix)
		if err := jpeg.Encode(data, picture, nil); err != nil {
			t.Fatal(err)
		}
		frames = append(frames, data.Bytes())
	}
	path = filepath.Join(t.TempDir(), "clip.mjpeg")
	if err := os.WriteFile(path, slices.Concat(frames...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path, frames
}

func start(t *testing.T, config simulate.Config) *simulate.Camera {
	t.Helper()
	camera, err := simulate.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(camera.Close)
	return camera
}

// take returns the first n packets, or fewer and the error.
func take(t *testing.T, config sources.Config, n int) (packets []capture.Packet, err error) {
	source, err := sources.Open(config, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	err = source.Stream(ctx, func(packet capture.Packet) {
		if packets = append(packets, packet); len(packets) == n {
			cancel()
		}
	})
	if len(packets) >= n {
		return packets[:n], nil
	}
	return packets, err
}

func TestFFmpegSeesTheFileLoop(t *testing.T) { testFFmpegSeesTheLoop(t, h264Clip(t)) }

// With one keyframe, every client starts at the same picture.
func TestFFmpegSeesAnH265FileLoop(t *testing.T) {
	path := filepath.Join(t.TempDir(), "clip.mp4")
	ffmpeg(t, "-i "+h264Clip(t)+" -c:v libx265 -x265-params log-level=0 "+path)
	testFFmpegSeesTheLoop(t, path)
}

func testFFmpegSeesTheLoop(t *testing.T, clip string) {
	const size, raw = 320 * 180 * 3, " -vf setpts=N/TB/50 -r 50 -pix_fmt rgb24 -f rawvideo -"
	want := ffmpeg(t, "-i "+clip+raw)
	camera := start(t, simulate.Config{Video: clip, Username: "viewer", Password: "pass"})
	for input, tolerance := range map[string]int{"-rtsp_transport tcp -i " + camera.RTSPURL: 0, "-rtsp_transport udp -i " + camera.RTSPURL: 0, "-i " + camera.MJPEGURL: 3} {
		got := ffmpeg(t, "-probesize 32 "+strings.Replace(input, "//", "//viewer:pass@", 1)+fmt.Sprint(" -frames:v ", 2*pictures)+raw)
		if len(got) != 2*len(want) {
			t.Fatalf("%s: %d pictures", input, len(got)/size)
		}
		difference := 0
		for i, value := range got {
			difference += int(max(value, want[i%len(want)]) - min(value, want[i%len(want)]))
		}
		if difference > tolerance*len(got) {
			t.Errorf("%s: pixels differ from the file's by %.2f on average", input, float64(difference)/float64(len(got)))
		}
	}
}

func TestRTSPStartsAtAKeyframeAndItsClockRisesAcrossLoops(t *testing.T) {
	clip := h264Clip(t)
	want, _ := take(t, sources.Config{URL: clip}, pictures)
	camera := start(t, simulate.Config{Video: clip, FPS: 100, Name: "dock/1", HTTP: simulate.Off})
	for _, transport := range []string{"tcp", "udp"} {
		got, err := take(t, sources.Config{URL: camera.RTSPURL, Transport: transport}, 3*pictures)
		if err != nil {
			t.Fatal(err)
		}
		for i, packet := range got {
			original := want[i%pictures]
			at := original.PTS/2 + time.Duration(i/pictures*pictures)*10*time.Millisecond
			if !bytes.Equal(packet.Data, original.Data) || packet.PTS != at || packet.AfterGap != (i == 0) {
				t.Errorf("%s, picture %d: at %v, want %v; after gap %v", transport, i, packet.PTS, at, packet.AfterGap)
			}
		}
	}
}

func TestManyCamerasWithoutFFmpegCountWhatTheySend(t *testing.T) {
	const cameras = 12
	jpegs, _ := mjpegClip(t, 16)
	clips := []string{h264Clip(t), h265Clip(t), jpegs}
	t.Setenv("PATH", "")
	for _, clip := range clips {
		file, _ := take(t, sources.Config{URL: clip}, pictures)
		camera := start(t, simulate.Config{Video: clip, Cameras: cameras, Name: "dock", FPS: 50})
		urls := slices.Concat(camera.RTSPURLs, camera.MJPEGURLs)
		if len(urls) != cameras || !strings.Contains(urls[0], "/dock1") || !strings.Contains(urls[cameras-1], "/dock12") || camera.Sent() != 0 {
			t.Fatalf("%v; %d sent", urls, camera.Sent())
		}
		var (
			clients sync.WaitGroup
			usable  atomic.Uint64
		)
		for _, address := range urls {
			clients.Go(func() {
				got, err := take(t, sources.Config{URL: address}, 3*pictures)
				if err != nil {
					t.Error(err)
					return
				}
				// The first keyframe is left out, as capture marks it as a splice in H.265.
				got = got[1+slices.IndexFunc(got, func(p capture.Packet) bool { return p.Keyframe }):]
				usable.Add(uint64(len(got)))
				for _, packet := range got {
					if packet.AfterGap || !slices.ContainsFunc(file, func(p capture.Packet) bool { return bytes.Equal(p.Data, packet.Data) }) {
						t.Errorf("%s: a picture is not one of the file's", address)
					}
				}
			})
		}
		clients.Wait()
		if _, err := take(t, sources.Config{URL: strings.Replace(urls[0], "dock1", "dock13", 1)}, 1); err == nil || !strings.Contains(err.Error(), "404") {
			t.Errorf("a camera too many: %v", err)
		}
		if camera.Close(); usable.Load() < cameras*pictures || camera.Sent() < usable.Load() {
			t.Errorf("%d pictures came, and %d were sent", usable.Load(), camera.Sent())
		}
	}
}

func TestLoginsOnBothCamerasOfAnMJPEGFile(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	clip, _ := mjpegClip(t, 65)
	for _, auth := range []string{"basic", "digest"} {
		camera := start(t, simulate.Config{Video: clip, Username: "viewer", Password: password, Auth: auth})
		for _, address := range []string{camera.RTSPURL, camera.MJPEGURL} {
			if got, err := take(t, sources.Config{URL: address + "?a=1", Username: "viewer", Password: password}, 2); err != nil || !got[0].Keyframe {
				t.Errorf("%s %s: %v", auth, address, err)
			}
			if _, err := take(t, sources.Config{URL: address, Username: "viewer", Password: "guess"}, 1); !errors.Is(err, capture.ErrLoginRefused) {
				t.Errorf("%s %s with a wrong password: %v", auth, address, err)
			}
			if _, err := take(t, sources.Config{URL: address + "x", Username: "viewer", Password: password}, 1); err == nil || !strings.Contains(err.Error(), "404") {
				t.Errorf("%s %s with a wrong path: %v", auth, address, err)
			}
		}
	}
}

func TestHundredsOfMJPEGClientsWithoutFFmpeg(t *testing.T) {
	t.Setenv("PATH", "")
	clip, frames := mjpegClip(t, 64)
	camera := start(t, simulate.Config{Video: clip, FPS: 10})
	if camera.RTSPURL != "" {
		t.Errorf("RTSP is offered at %s", camera.RTSPURL)
	}
	var clients sync.WaitGroup
	for range 300 {
		clients.Go(func() {
			got, err := take(t, sources.Config{URL: camera.MJPEGURL}, 5)
			for _, packet := range got {
				if !slices.ContainsFunc(frames, func(frame []byte) bool { return bytes.Equal(frame, packet.Data) }) {
					err = errors.New("a picture is not one of the file's")
				}
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
}

// Each client takes 16 MB, which is more than the sockets of the stuck one can hold.
func TestStuckClientHoldsUpNeitherOthersNorTheStop(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	clip, _ := mjpegClip(t, 512)
	camera := start(t, simulate.Config{Video: clip, FPS: 100})
	var stuck sync.WaitGroup
	release := make(chan struct{})
	for _, address := range []string{camera.RTSPURL, camera.MJPEGURL} {
		source, err := sources.Open(sources.Config{URL: address}, nil)
		if err != nil {
			t.Fatal(err)
		}
		stuck.Go(func() { _ = source.Stream(t.Context(), func(capture.Packet) { <-release }) })
		if _, err := take(t, sources.Config{URL: address}, 110); err != nil {
			t.Error(err)
		}
	}
	camera.Close()
	close(release)
	stuck.Wait()
}

func TestSupervisedCameraIsMissedAndFoundAgain(t *testing.T) {
	clip := h264Clip(t)
	for _, scheme := range []string{"rtsp", "http"} {
		camera := start(t, simulate.Config{Video: clip})
		address, _ := url.Parse(map[string]string{"rtsp": camera.RTSPURL, "http": camera.MJPEGURL}[scheme])
		source, err := sources.Open(sources.Config{URL: address.String()}, nil)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		again := simulate.Config{Video: clip, RTSP: address.Host, HTTP: simulate.Off}
		if scheme == "http" {
			again.RTSP, again.HTTP = again.HTTP, again.RTSP
		}
		restarted := false
		capture.Supervise(ctx, source, capture.Options{
			Deliver: func(capture.Packet) {
				if camera.Close(); restarted {
					cancel()
				}
			},
			Ended: func(err error) {
				if !restarted && strings.Contains(err.Error(), "cannot reach "+address.Host) {
					start(t, again)
					restarted = true
				}
			},
		})
		if !errors.Is(ctx.Err(), context.Canceled) {
			t.Errorf("%s: no picture after the restart (restarted: %v)", scheme, restarted)
		}
		cancel()
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	t.Setenv("PATH", "")
	clip, _ := mjpegClip(t, 16)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	inUse := taken.Addr().String()
	for want, config := range map[string]simulate.Config{
		"--rtsp " + inUse + ": the port is in use": {Video: clip, RTSP: inUse},
		"--http " + inUse + ": the port is in use": {Video: clip, HTTP: inUse},
		"not an address":   {Video: clip, HTTP: "127.0.0.1:http:"},
		"both off":         {Video: clip, RTSP: simulate.Off, HTTP: simulate.Off},
		"needs FFmpeg":     {Video: clip, HTTP: simulate.Off},
		"--name":           {Video: clip, Name: "a b"},
		"--cameras":        {Video: clip, Cameras: 5000},
		"--fps":            {Video: clip, FPS: -1},
		"needs --username": {Video: clip, Password: password},
		"no such file":     {Video: clip + "x"},
	} {
		if _, err := simulate.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
