package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestTheSampleOfFormat1(t *testing.T) {
	dir := t.TempDir()
	_, err := Restore(t.Context(), sample, into(dir))
	check(t, err)
	expectFiles(t, dir, map[string]string{"gantry.yaml": plainConfig, "mqtt.password": "example", "state/models/m/1/model.onnx": "weights"})
	if total := run(t, dir).total(); total != 3 {
		t.Errorf("the total is %d", total)
	}
}

func TestTotalsAreReplacedOnlyByForceAndKept(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{"gantry.yaml": "state_dir: state", "state/models/m/2/model.onnx": "newer", "state/models/other/1/": ""})
	box, forced, elsewhere := run(t, dir), into(dir), into(t.TempDir())
	box.cross(t, 7)
	forced.Force, forced.StateDir, elsewhere.StateDir = true, t.TempDir(), filepath.Join(dir, "state")
	for _, options := range []RestoreOptions{forced, elsewhere} {
		_, err := Restore(t.Context(), sample, options)
		expectError(t, err, "a gantry is running")
	}
	box.stop()
	expectRefused(t, sample, dir, into(dir), "--force")

	store := tree(t, dir)["state/store.db"]
	forced.StateDir = ""
	done, err := Restore(t.Context(), sample, forced)
	if err != nil || len(done.Kept) != 3 {
		t.Fatalf("got %+v, %v", done, err)
	}
	for i, kept := range []map[string]string{{"m/2/model.onnx": "newer"}, {"store.db": store}, {"gantry.yaml": "state_dir: state"}} {
		expectFiles(t, done.Kept[i], kept)
	}
	expectFiles(t, dir, map[string]string{"state/models/other/1/": ""}, "state/models/m/2/")
	if total := run(t, dir).total(); total != 3 {
		t.Errorf("the total is %d", total)
	}
}

func TestAMoveThatFailsUndoesTheOthers(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{"etc/state/models/m/1/model.onnx": "mine", "elsewhere/": ""})
	check(t, os.Symlink(filepath.Join(dir, "elsewhere"), filepath.Join(dir, "etc/state/views")))
	expectRefused(t, sample, dir, into(filepath.Join(dir, "etc")), "escapes")
}

// altered returns the sample with one entry changed, or dropped if the change empties its name.
func altered(t *testing.T, name string, change func(*tar.Header, *[]byte)) []byte {
	file, err := os.Open(sample)
	check(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(t, err)
	var archive bytes.Buffer
	zip := gzip.NewWriter(&archive)
	from, to := tar.NewReader(unzipped), tar.NewWriter(zip)
	for header, err := from.Next(); err == nil; header, err = from.Next() {
		content, err := io.ReadAll(from)
		check(t, err)
		if header.Name == name {
			change(header, &content)
		}
		if header.Format = tar.FormatPAX; header.Name != "" && to.WriteHeader(header) == nil {
			_, _ = to.Write(content) // a header may promise another size
		}
	}
	_ = to.Close()
	check(t, zip.Close())
	return archive.Bytes()
}

func TestBadArchivesChangeNothing(t *testing.T) {
	const victim = "config/mqtt.password"
	whole, err := os.ReadFile(sample)
	check(t, err)
	renamed := func(name string) []byte { return altered(t, victim, func(h *tar.Header, _ *[]byte) { h.Name = name }) }
	linked := func(kind byte) []byte {
		return altered(t, victim, func(h *tar.Header, _ *[]byte) { h.Typeflag, h.Linkname, h.Size = kind, "gantry.yaml", 0 })
	}
	var junkStore bytes.Buffer
	w, err := newWriter(&junkStore, manifest{})
	check(t, err)
	check(t, w.file(configEntry, int64(len(plainConfig)), strings.NewReader(plainConfig)))
	check(t, w.file(storeEntry, 4, strings.NewReader("junk")))
	check(t, w.close())

	dir := t.TempDir()
	for want, archives := range map[string][][]byte{
		"no archive of":  {nil, []byte(plainConfig)},
		"cut short":      {whole[:len(whole)/2], whole[:len(whole)-3], altered(t, manifestEntry, func(h *tar.Header, _ *[]byte) { h.Name = "" })},
		"its checksum":   {altered(t, victim, func(_ *tar.Header, content *[]byte) { (*content)[0]++ }), renamed("config/other")},
		"are missing":    {renamed("")},
		"leads out":      {renamed("config/../../x"), renamed(filepath.Join(dir, "x"))},
		"no part of":     {renamed("etc/x")},
		"twice":          {renamed(storeEntry)},
		"is a link":      {linked(tar.TypeSymlink), linked(tar.TypeLink), linked(tar.TypeFifo)},
		"too large":      {altered(t, victim, func(h *tar.Header, _ *[]byte) { h.Size = maxFileBytes + 1 })},
		"a newer gantry": {altered(t, formatEntry, func(_ *tar.Header, content *[]byte) { *content = []byte("gantry backup 2\n") })},
		"cannot be used": {junkStore.Bytes()},
	} {
		for _, archive := range archives {
			write(t, dir, map[string]string{"bad.tar.gz": string(archive)})
			expectRefused(t, filepath.Join(dir, "bad.tar.gz"), dir, into(filepath.Join(dir, "new", "etc")), want)
		}
	}
}

func TestPathsFollowARestoreElsewhere(t *testing.T) {
	old, next := t.TempDir(), t.TempDir()
	const text = `state_dir: OLD/var # the disk
models: {repository: 'OLD/srv', engine: tensorrt}
mqtt:
  tls: {ca: ../ssl/ca.pem, cert: &own "OLD/etc/own.pem", key: *own}
cameras:
  - {name: tensorrt, title: OLD/var, password_file: OLD/cam}
  - password_file:
      OLD/cam
`
	write(t, old, map[string]string{
		"etc/gantry.yaml": strings.ReplaceAll(text, "OLD", old), "ssl/ca.pem": "a", "etc/own.pem": "b", "cam": "c", "srv/m/1/model.onnx": "d",
	})
	archive, _ := backUp(t, filepath.Join(old, "etc"), false)
	options := into(filepath.Join(next, "etc"))
	options.StateDir, options.AutoEngine = filepath.Join(next, "lib"), true
	_, err := Restore(t.Context(), archive, options)
	check(t, err)
	expectFiles(t, next, map[string]string{
		"etc/files/1-ca.pem": "a", "etc/own.pem": "b", "etc/files/1-cam": "c", "lib/models/m/1/model.onnx": "d",
		"etc/gantry.yaml": strings.NewReplacer("OLD", old, "NEW", next).Replace(`state_dir: "NEW/lib" # the disk
models: {repository: "NEW/lib/models", engine: "auto"}
mqtt:
  tls: {ca: "NEW/etc/files/1-ca.pem", cert: &own "NEW/etc/own.pem", key: *own}
cameras:
  - {name: tensorrt, title: OLD/var, password_file: "NEW/etc/files/1-cam"}
  - password_file:
      "NEW/etc/files/1-cam"
`),
	})

	done, err := Restore(t.Context(), archive, into(filepath.Join(old, "etc")))
	if err != nil || len(done.Notes) == 0 || !strings.Contains(done.Notes[0], "names the engine tensorrt") {
		t.Errorf("got %q, %v", done.Notes, err)
	}
	expectFiles(t, old, map[string]string{"etc/gantry.yaml": strings.ReplaceAll(text, "OLD", old)})
}

func TestAStateDirIsAddedToAnyLayout(t *testing.T) {
	for _, text := range []string{"# a: b\n---\nnode: x\n...\n", "  node: x", "{node: x}", "{\n  \"node\": \"x\"\n}"} {
		s, err := parseSite("gantry.yaml", []byte(text))
		check(t, err)
		if s, err = s.with(map[string]string{stateDirKey: `/a "$1" #b`}); err != nil || s.stateDir() != `/a "$1" #b` || s.settings["node"] != "x" {
			t.Errorf("%q became %q, %v", text, s.text, err)
		}
	}
}

func TestRootGivesTheFilesToTheService(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	const uid, gid = 4321, 4322
	dir := t.TempDir()
	write(t, dir, map[string]string{"state/": ""})
	check(t, os.Chown(filepath.Join(dir, "state"), uid, gid))
	_, err := Restore(t.Context(), sample, into(dir))
	check(t, err)
	for name := range tree(t, dir) {
		var got syscall.Stat_t
		check(t, syscall.Stat(filepath.Join(dir, name), &got))
		if name != "./" && (got.Gid != gid || (got.Uid == uid) != strings.HasPrefix(name, "state/") || got.Mode&0o667 != 0o640) {
			t.Errorf("%s belongs to %d:%d, with the mode %o", name, got.Uid, got.Gid, got.Mode)
		}
	}
}

func TestSavingStaysOnOrOff(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	const uid, gid = 4321, 4322
	for old, want := range map[rights]uint32{
		{0, gid, 0o660}: 0o660, {0, gid, 0o640}: 0o640, {0, 0, 0o664}: 0o640, {uid, gid, 0o600}: 0o660, {uid, gid, 0o444}: 0o440,
	} {
		dir := t.TempDir()
		config := into(dir).Config
		write(t, dir, map[string]string{"state/": "", "gantry.yaml": plainConfig})
		check(t, errors.Join(os.Chown(filepath.Join(dir, "state"), uid, gid), os.Chown(config, old.uid, old.gid), os.Chmod(config, old.mode)))
		_, err := Restore(t.Context(), sample, into(dir))
		var got, password syscall.Stat_t
		check(t, errors.Join(err, syscall.Stat(config, &got), syscall.Stat(filepath.Join(dir, "mqtt.password"), &password)))
		if got.Mode&0o777 != want || got.Gid != gid || password.Mode&0o777 != 0o640 {
			t.Errorf("%+v became %o of group %d, and the password %o", old, got.Mode, got.Gid, password.Mode)
		}
	}
}
