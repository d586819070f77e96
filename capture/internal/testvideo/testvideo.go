// Package testvideo makes pictures and clips for the tests of capture.
package testvideo

import (
	"bytes"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

// JPEG returns a picture of seeded noise, whose scan has many stuffed bytes.
func JPEG(t testing.TB, seed byte, side int) []byte {
	t.Helper()
	picture := image.NewGray(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(picture.Pix) // never fails
	var data bytes.Buffer
	if err := jpeg.Encode(&data, picture, nil); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

// FFmpeg runs ffmpeg in dir with arguments split at spaces, and returns its output.
func FFmpeg(t testing.TB, dir string, input []byte, arguments string) []byte {
	t.Helper()
	command := exec.Command(testenv.Program(t, "ffmpeg"), strings.Fields("-v error -y "+arguments)...)
	var said bytes.Buffer
	command.Dir, command.Stdin, command.Stderr = dir, bytes.NewReader(input), &said
	output, err := command.Output()
	if err != nil {
		t.Fatalf("ffmpeg %s: %v\n%s", arguments, err, &said)
	}
	return output
}

// Checksums decodes the video of an input, given as FFmpeg's arguments, and returns a checksum of each picture.
func Checksums(t testing.TB, data []byte, input string) (sums []string) {
	t.Helper()
	for line := range strings.Lines(string(FFmpeg(t, "", data, "-r 25 "+input+" -an -f framecrc -"))) {
		if !strings.HasPrefix(line, "#") {
			sums = append(sums, strings.TrimSpace(strings.Split(line, ",")[5]))
		}
	}
	return sums
}
