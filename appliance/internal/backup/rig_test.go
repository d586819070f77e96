package backup

import (
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gantry/appliance/internal/control"
	"gantry/appliance/internal/feed"
	"gantry/pipeline/count"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	sample      = "testdata/format1.tar.gz"
	plainConfig = "# line 3\r\nstate_dir: state\r\nmqtt: {url: 'tcp://127.0.0.1:1', password_file: mqtt.password}\r\n"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// write makes files, and folders for the names that end in a slash.
func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755))
		if !strings.HasSuffix(name, "/") {
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		}
	}
}

// tree is the reverse of write.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			files[name+"/"] = ""
		} else if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, name))
			files[name] = string(content)
		}
		return err
	}))
	return files
}

func expectFiles(t *testing.T, dir string, want map[string]string, absent ...string) {
	t.Helper()
	got := tree(t, dir)
	for name, content := range want {
		if found, ok := got[name]; !ok || found != content {
			t.Errorf("%s: got %q (%t), want %q", name, found, ok, content)
		}
	}
	for _, name := range absent {
		if _, ok := got[name]; ok {
			t.Errorf("%s is there", name)
		}
	}
}

func into(dir string) RestoreOptions {
	return RestoreOptions{Config: filepath.Join(dir, "gantry.yaml")}
}

// expectRefused also fails if anything below dir has changed.
func expectRefused(t *testing.T, archive, dir string, options RestoreOptions, text string) {
	t.Helper()
	before := tree(t, dir)
	_, err := Restore(t.Context(), archive, options)
	expectError(t, err, text)
	if after := tree(t, dir); !maps.Equal(before, after) {
		t.Errorf("a refused restore left %.40q", after)
	}
}

func backUp(t *testing.T, dir string, evidence bool) (string, Contents) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "backup.tar.gz")
	contents, err := Create(t.Context(), archive, Options{Config: filepath.Join(dir, "gantry.yaml"), Evidence: evidence})
	check(t, err)
	return archive, contents
}

// running is a Gantry as far as its state_dir can tell.
type running struct {
	*feed.Feed
	stop func()
}

func run(t *testing.T, dir string) running {
	t.Helper()
	dir = filepath.Join(dir, "state")
	f, err := feed.Open(feed.Config{Dir: dir, Readers: []string{"mqtt"}, Cameras: []feed.Camera{{Name: "dock", Lines: []feed.Part{{Name: "gate"}}}}})
	check(t, err)
	server, err := control.Listen(dir, f, nil, slog.New(slog.DiscardHandler))
	check(t, err)
	stop := sync.OnceFunc(func() {
		server.Close()
		f.Stop()
		check(t, f.Close())
	})
	t.Cleanup(stop)
	return running{f, stop}
}

func (r running) cross(t *testing.T, times int) {
	for range times {
		r.Record("dock", time.Now(), count.Event{Kind: count.LineCrossed, Line: "gate", Direction: "in", Label: "person"}, feed.Evidence{})
	}
	check(t, r.SetNumber("stored", 1))
}

func (r running) total() uint64 { return r.Cameras()[0].Lines["gate"].In }
