package rtsp_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"gantry/capture/internal/testvideo"
	"gantry/capture/rtsp"
)

func TestGStreamerPicturesEqualTheFile(t *testing.T) {
	if os.Getenv("GANTRY_TEST_GSTREAMER") == "" {
		t.Skip("run by make gstreamer-test")
	}
	dir := t.TempDir()
	script, _ := filepath.Abs("testdata/gstreamer_camera.py")
	server := exec.CommandContext(t.Context(), "/usr/bin/python3", script)
	server.Dir, server.Stderr = dir, os.Stderr
	output, err := server.StdoutPipe()
	if err != nil || server.Start() != nil {
		t.Fatal("cannot start the server", err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	var port string
	if _, err := fmt.Fscanln(output, &port); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ encoder, format string }{
		"h264": {"libx264 -bf 0", "h264"}, "h265": {"libx265 -x265-params bframes=0", "hevc"}, "jpeg": {"mjpeg -huffman default -pix_fmt yuvj420p -force_duplicated_matrix 1", "mjpeg"},
	} {
		testvideo.FFmpeg(t, dir, nil, "-f lavfi -i testsrc2=s=320x240:d=2 -c:v "+c.encoder+" "+name+".mkv")
		want := testvideo.Checksums(t, nil, "-i "+filepath.Join(dir, name+".mkv"))[:10]
		for _, udp := range []bool{false, true} {
			packets, err := take(t, &rtsp.Source{URL: &url.URL{Scheme: "rtsp", Host: "127.0.0.1:" + port, Path: "/" + name}, UDP: udp}, len(want))
			if err != nil {
				t.Fatalf("%s, UDP %v: %v", name, udp, err)
			}
			var stream []byte
			for _, packet := range packets {
				stream = append(stream, packet.Data...)
			}
			if got := testvideo.Checksums(t, stream, "-f "+c.format+" -i -"); !slices.Equal(got, want) {
				t.Errorf("%s, UDP %v: got %v, want %v", name, udp, got, want)
			}
		}
	}
}
