package evidence

import (
	"io"
	"testing"
	"time"

	"gantry/appliance/internal/annotate"
	"gantry/capture"
	"gantry/internal/testenv"
	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
)

func realVideo(b *testing.B) string { return testenv.Data(b, "video/one-by-one-person-detection.mp4") }

func BenchmarkPacket(b *testing.B) {
	r, packets := open(b, Config{}).Camera("dock", CameraConfig{Clip: true}), packetsOf(b, realVideo(b))
	now, i := time.Now(), 0
	for b.Loop() {
		packet := packets[i%len(packets)]
		packet.Received, i = now.Add(time.Duration(i)*interval), i+1
		r.Packet(packet)
	}
}

func BenchmarkClipOfTenSeconds(b *testing.B) {
	packets := packetsOf(b, realVideo(b))[:100]
	for b.Loop() {
		movie, _ := newMovie(packets)
		check(b, movie.Marshal(io.Discard))
	}
}

func BenchmarkSnapshot1080p(b *testing.B) {
	packet := capture.Packet{Data: ffmpeg(b, "-i "+realVideo(b)+" -frames:v 1 -s 1920x1080 -f mjpeg -")}
	cause, err := decode.Image(packet.Data, tensor.NewPool(nil), decode.Fit{})
	check(b, err)
	defer cause.Release()
	memory := newMemory()
	for b.Loop() {
		job := snapshot{picture: memory.queued.Hold(cause), scene: annotate.Scene{Title: "dock", Width: 1920, Height: 1080}}
		_, _, err := job.encode()
		check(b, err)
	}
}
