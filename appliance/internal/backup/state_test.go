package backup

import (
	"bytes"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/feed"
)

func TestAllStateIsTakenOnceAndNoScratch(t *testing.T) {
	const mqtt = "\nmqtt: {password_file: secret}"
	for text, want := range map[string]string{
		"state_dir: ." + mqtt: "config/secret models/m/1/w state/future.json state/future/a/b state/store.db state/views/a.view",
		"state_dir: .\nmodels: {repository: future/a/..}" + mqtt: "config/secret models/a/b state/future.json state/store.db state/views/a.view",
	} {
		dir := t.TempDir()
		run(t, dir) // for a store, and a socket
		dir = filepath.Join(dir, "state")
		write(t, dir, map[string]string{"gantry.yaml": text})
		for _, name := range strings.Fields(`secret credentials/unused future.json future/a/b views/a.view models/m/1/w views/a.view.new mqtt.json.new
			cache/plan evidence/v1/a.jpg store.db.damaged-1 gantry-snapshot-1 replaced-1/store.db .nv/cache .profile lost+found/1
			.console-sessions.json .config-save config-history/000001-20270104T091500Z.yaml`) {
			write(t, dir, map[string]string{name: "x"})
		}
		for _, name := range []string{"first.tar.gz", "views/second.tar.gz", "first.tar.gz"} {
			contents, err := Create(t.Context(), filepath.Join(dir, name), Options{Config: filepath.Join(dir, "gantry.yaml")})
			check(t, err)
			archive, err := os.ReadFile(filepath.Join(dir, name))
			check(t, err)
			m, err := scan(t.Context(), bytes.NewReader(archive), func(string, io.Reader) error { return nil })
			check(t, err)
			maps.DeleteFunc(m.Entries, func(name string, s sum) bool { return s == sum{} || name == configEntry })
			if got := strings.Join(slices.Sorted(maps.Keys(m.Entries)), " "); got != want {
				t.Errorf("%q, %s:\n got %s\nwant %s", text, name, got, want)
			}
			if spare := strings.Contains(text, "repository"); (len(contents.LeftOut) == 1) != spare || len(contents.LeftOut) > 1 {
				t.Errorf("%q leaves out %q", text, contents.LeftOut)
			}
		}
		next := t.TempDir()
		done, err := Restore(t.Context(), filepath.Join(dir, "first.tar.gz"), into(next))
		if expectFiles(t, next, map[string]string{"future.json": "x", "future/a/b": "x", "secret": "x"}); err != nil || len(done.Kept) > 0 {
			t.Errorf("%q: got %v, and a restore to an empty folder replaced %q", text, err, done.Kept)
		}
	}
}

func TestTheFirstStartAfterARestoreSaysSo(t *testing.T) {
	old, dir := t.TempDir(), t.TempDir()
	write(t, old, map[string]string{"gantry.yaml": plainConfig})
	run(t, old).cross(t, 1)
	archive, _ := backUp(t, old, false)
	_, err := Restore(t.Context(), archive, into(dir))
	check(t, err)
	for _, first := range []bool{true, false} {
		var log bytes.Buffer
		f, err := feed.Open(feed.Config{Dir: filepath.Join(dir, "state"), Log: slog.New(slog.NewTextHandler(&log, nil))})
		check(t, err)
		f.Stop()
		check(t, f.Close())
		if strings.Contains(log.String(), "restored from a backup") != first || strings.Contains(log.String(), "the last run") {
			t.Errorf("first start %t logs %s", first, &log)
		}
	}
}

func TestCredentialsAreNoModel(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{"gantry.yaml": plainConfig + "models: {repository: .}", "credentials/mqtt.password": "x", "m/1/w": "x"})
	if _, contents := backUp(t, dir, false); !slices.Equal(contents.Models, []string{"m"}) || contents.Named != 1 {
		t.Errorf("got %+v", contents)
	}
}
