package pipeline

import (
	"bytes"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// viewRig shows a viewWatch a scene of patches, one picture a second.
type viewRig struct {
	*viewWatch
	picture *vision.Picture
	at      time.Duration
	logged  bytes.Buffer // read it once the watch is closed
}

func newViewRig(t *testing.T, config ViewConfig) *viewRig {
	t.Helper()
	const width, height = 128, 72
	pool := tensor.NewPool(nil)
	pixels, err := tensor.New(pool, tensor.Uint8, width*height)
	if err != nil {
		t.Fatal(err)
	}
	plane := vision.Plane{Pitch: width, Step: 1, SubX: 1, SubY: 1}
	r := &viewRig{picture: &vision.Picture{Pixels: pixels, Layout: vision.Layout{
		Width: width, Height: height, SourceWidth: width, SourceHeight: height, Orientation: 1, Planes: [3]vision.Plane{plane, plane, plane},
	}}}
	if r.viewWatch, err = newViewWatch(config, slog.New(slog.NewTextHandler(&r.logged, nil))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.close(); pixels.Release(); pool.Close() })
	return r
}

// show pans the scene by some pixels, and adds noise of up to some levels.
func (r *viewRig) show(seconds, pan, noise int) (bad Reason, warnings []Reason) {
	var patches [1024]byte
	_, _ = rand.NewChaCha8([32]byte{}).Read(patches[:]) // never fails
	for range seconds {
		r.at += time.Second
		sensor, pixels := rand.New(rand.NewPCG(uint64(r.at), 0)), r.picture.Pixels.Bytes()
		for i := range pixels {
			x, y := i%r.picture.Width+pan, i/r.picture.Width
			pixels[i] = 60 + patches[y/5*40+x/7]/2 + byte(sensor.IntN(noise+1))
		}
		bad, warnings = r.inspect(r.at, r.picture, nil)
	}
	return bad, warnings
}

func TestViewSeverities(t *testing.T) {
	for _, c := range []struct {
		config   ViewConfig
		bad      Reason
		warnings []Reason
	}{
		{ViewConfig{}, ReasonOK, nil},
		{ViewConfig{Frozen: Ignore, Dark: Fail}, ReasonOK, nil},
		{ViewConfig{Frozen: Fail, Moved: Fail}, ReasonFrozen, nil},
		{ViewConfig{Frozen: Warn, Moved: Fail}, ReasonMoved, []Reason{ReasonFrozen}},
		{ViewConfig{Frozen: Warn, Moved: Warn}, ReasonOK, []Reason{ReasonFrozen, ReasonMoved}},
	} {
		r := newViewRig(t, c.config)
		r.show(4, 0, 5)
		if bad, _ := r.show(1, 20, 0); bad != ReasonOK || r.doubtful() != (c.config.Moved == Fail) {
			t.Errorf("%+v: one moved picture gives %v, and doubt: %v", c.config, bad, r.doubtful())
		}
		if bad, warnings := r.show(13, 20, 0); bad != c.bad || !slices.Equal(warnings, c.warnings) {
			t.Errorf("%+v: moved and frozen gives %v and %v", c.config, bad, warnings)
		}
	}
	if _, err := newViewWatch(ViewConfig{Dark: "on"}, nil); err == nil || !strings.Contains(err.Error(), `dark check is set to "on"`) {
		t.Errorf("an unknown severity gives %v", err)
	}
}

func TestViewIsKeptUntilAnotherIsAccepted(t *testing.T) {
	config := ViewConfig{Moved: Fail, File: filepath.Join(t.TempDir(), "views", "dock")}
	for run, c := range []struct {
		pan    int
		accept bool
		want   Reason
	}{{0, false, ReasonOK}, {20, false, ReasonMoved}, {20, true, ReasonOK}, {20, false, ReasonOK}, {0, false, ReasonMoved}} {
		r := newViewRig(t, config)
		r.show(1, c.pan, 5)
		if c.accept {
			r.accept()
		}
		if bad, _ := r.show(4, c.pan, 5); bad != c.want {
			t.Errorf("run %d: %v, want %v", run, bad, c.want)
		}
		r.close()
	}
}

func TestViewFileThatIsDamagedIsSetAside(t *testing.T) {
	config := ViewConfig{Moved: Fail, File: filepath.Join(t.TempDir(), "dock")}
	if err := os.WriteFile(config.File, []byte("rubbish"), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newViewRig(t, config)
	r.show(4, 0, 5)
	r.close()
	if kept, _ := os.ReadFile(config.File + ".damaged"); string(kept) != "rubbish" || !strings.Contains(r.logged.String(), "not a saved view") {
		t.Errorf("kept %q and logged %q", kept, &r.logged)
	}
	if bad, _ := newViewRig(t, config).show(1, 20, 5); bad != ReasonMoved {
		t.Errorf("no new view was saved: %v", bad)
	}
}

func TestViewFileIsWrittenOnceTheDiskAllows(t *testing.T) {
	obstacle := filepath.Join(t.TempDir(), "views")
	synctest.Test(t, func(t *testing.T) {
		config := ViewConfig{Moved: Fail, File: filepath.Join(obstacle, "dock")}
		r := newViewRig(t, config)
		if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		r.show(4, 0, 5)
		time.Sleep(5 * viewRetryInterval / 2)
		if bad, _ := r.show(10, 20, 5); bad != ReasonMoved {
			t.Errorf("with no disk: %v", bad)
		}
		if err := os.Remove(obstacle); err != nil {
			t.Fatal(err)
		}
		time.Sleep(viewRetryInterval)
		if _, err := os.Stat(config.File); err != nil {
			t.Error(err)
		}
		if r.close(); strings.Count(r.logged.String(), "cannot save") != 1 {
			t.Errorf("logged %q", &r.logged)
		}
	})
}
