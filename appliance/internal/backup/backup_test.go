package backup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gantry/appliance/internal/feed"
)

func TestTotalsGoOnInANewEpoch(t *testing.T) {
	for _, live := range []bool{true, false} {
		dir := t.TempDir()
		write(t, dir, map[string]string{"gantry.yaml": plainConfig})
		old := run(t, dir)
		if old.cross(t, 3); !live {
			old.stop()
		}
		archive, _ := backUp(t, dir, false)
		if !live {
			old = run(t, dir)
		}
		old.cross(t, 2)

		idOf, placeOf := map[string]string{}, map[string]string{}
		audit := func(box running, want ...uint64) {
			events, err := box.Reader("mqtt").Next(t.Context(), 99)
			check(t, err)
			var totals []uint64
			for _, e := range events {
				place := fmt.Sprint(e.Epoch, "/", e.Seq)
				if (idOf[place] != "" || placeOf[e.ID] != "") && (idOf[place] != e.ID || placeOf[e.ID] != place) {
					t.Errorf("%s or %s names two events", place, e.ID)
				}
				if idOf[place], placeOf[e.ID] = e.ID, place; e.Kind == "line_crossed" {
					totals = append(totals, e.Total)
				}
			}
			if !slices.Equal(totals, want) {
				t.Errorf("live %t: the unsent crossings have the totals %v, want %v", live, totals, want)
			}
		}
		audit(old, 1, 2, 3, 4, 5)
		for range 2 {
			next := t.TempDir()
			_, err := Restore(t.Context(), archive, into(next))
			check(t, err)
			box := run(t, next)
			box.cross(t, 1)
			audit(box, 1, 2, 3, 4)
			box.stop()
			if again := run(t, next); box.Epoch() == old.Epoch() || again.Epoch() != box.Epoch() {
				t.Errorf("the epochs are %s, %s and %s", old.Epoch(), box.Epoch(), again.Epoch())
			}
		}
	}
}

func TestWhatIsTakenAndWhatIsLeft(t *testing.T) {
	dir, store := t.TempDir(), t.TempDir()
	taken := map[string]string{
		"gantry.yaml":   plainConfig + "cameras: [{url: clips/a.mp4, password_file: s3cr3t}, {url: ../b.mp4, password_file: '%d/cam'}]",
		"mqtt.password": "a", "credentials/cam": "b", "clips/a.mp4": "c", "state/mqtt.json": "{}", "state/views/Süd tor.view": "d",
		"state/models/m/1/model.onnx": "e", "state/models/m_pipeline/1/": "",
	}
	write(t, dir, taken)
	write(t, dir, map[string]string{"notes.txt": "", "state/cache/plan": "", "state/evidence/v1/dock/a.jpg": "f", "state/models/.adding/x": ""})
	write(t, store, map[string]string{"blob": "g"})
	check(t, os.Symlink(filepath.Join(store, "blob"), filepath.Join(dir, "state/models/m/labels.txt")))
	check(t, os.Symlink("..", filepath.Join(dir, "state/models/m/1/loop")))
	check(t, syscall.Mkfifo(filepath.Join(dir, "state/models/m/pipe"), 0o600))
	taken["state/models/m/labels.txt"] = "g"

	for _, evidence := range []bool{false, true} {
		archive, contents := backUp(t, dir, evidence)
		leftOut := strings.Join(contents.LeftOut, "\n")
		for _, want := range []string{"totals and events", "cameras[0].password_file", "video of cameras[1].url", "loop: a link", "pipe: not a plain"} {
			if !strings.Contains(leftOut, want) || len(contents.LeftOut) != 5 || strings.Contains(leftOut, "s3cr3t") {
				t.Errorf("want %q in\n%s", want, leftOut)
			}
		}
		if info, err := os.Stat(archive); err != nil || info.Mode().Perm() != 0o600 || len(tree(t, filepath.Dir(archive))) != 2 {
			t.Errorf("the archive is not alone, or has %v, %v", info, err)
		}
		next := t.TempDir()
		done, err := Restore(t.Context(), archive, into(next))
		check(t, err)
		expectFiles(t, next, taken, "notes.txt", "state/cache/", "state/models/.adding/", "state/store.unsaved")
		if _, got := tree(t, next)["state/evidence/v1/dock/a.jpg"]; got != evidence || !strings.Contains(fmt.Sprint(done.Notes), "LoadCredential=cam:") {
			t.Errorf("evidence %t: got %t, and the notes %q", evidence, got, done.Notes)
		}
	}
}

func TestAFailedBackupLeavesTheLastOne(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{"gantry.yaml": plainConfig})
	archive, _ := backUp(t, dir, false)
	before, options := tree(t, filepath.Dir(archive)), Options{Config: filepath.Join(dir, "gantry.yaml")}
	fails := func(ctx context.Context, archive, text string) {
		t.Helper()
		_, err := Create(ctx, archive, options)
		expectError(t, err, text)
	}
	fails(t.Context(), options.Config, "is no backup")
	fails(t.Context(), dir, "not a plain file")
	fails(t.Context(), filepath.Join(dir, "missing", "b.tar.gz"), "cannot write in")
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	fails(interrupted, archive, "no backup was made")

	deaf, err := feed.Open(feed.Config{Dir: filepath.Join(dir, "state")})
	check(t, err)
	fails(t.Context(), archive, "does not answer")
	deaf.Stop()
	check(t, deaf.Close())
	write(t, dir, map[string]string{"state/store.db": "junk"})
	fails(t.Context(), archive, "damaged")
	if expectFiles(t, filepath.Dir(archive), before); len(tree(t, filepath.Dir(archive))) != len(before) {
		t.Error("files are left")
	}
}

func TestStateDirOfABrokenConfig(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{
		"state_dir: a\nmqtt: {password_file: missing, typo: 1}":         dir + "/a",
		"cameras: [{name: \r\nstate_dir: '/b c' # here\r\n\tx: ]]'\r\n": "/b c",
		"\ufeffstate_dir: /d\nnode: \"":                                 "/d",
		"{node: x, state_dir: /e}":                                      "/e",
		"# state_dir: /f\nnode: x":                                      defaultStateDir,
		"node: [":                                                       "",
	} {
		write(t, dir, map[string]string{"gantry.yaml": text})
		if got, err := StateDir(filepath.Join(dir, "gantry.yaml")); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}
