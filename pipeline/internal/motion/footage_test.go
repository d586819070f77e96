package motion

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
	"time"

	"gantry/internal/testenv"
)

// changes marks each changed picture of a clip's start with an X. FFmpeg's options choose the pictures.
func changes(t *testing.T, clip string, options ...string) string {
	args := append([]string{"-nostdin", "-v", "error", "-threads", "1", "-i", testenv.Data(t, "video/"+clip+"-detection.mp4")}, options...)
	command := exec.Command(testenv.Program(t, "ffmpeg"), append(args, "-pix_fmt", "nv12", "-f", "rawvideo", "-")...)
	frames, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	s, marks := newStage(t, 768, 432), []byte{}
	for rest := bytes.NewBuffer(frames); rest.Len() > 0; {
		copy(s.picture.Pixels.Bytes(), rest.Next(len(s.wall)))
		marks = append(marks, map[bool]byte{true: 'X', false: '.'}[s.show(500*time.Millisecond)])
	}
	return string(marks)
}

// An encoder's noise is uneven, and a real camera trembles.
func TestEmptyRoomIsUnchangedUntilSomeoneComes(t *testing.T) {
	for name, filter := range map[string]string{"as recorded": "fps=2", "at night": "fps=2,noise=alls=10:allf=t"} {
		if got := changes(t, "one-by-one-person", "-vf", filter, "-t", "8"); !strings.HasPrefix(got, "X.........") || !strings.HasSuffix(got, "XXXX") {
			t.Errorf("%s: %s", name, got)
		}
	}
}
