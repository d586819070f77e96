package backup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRootFollowsALinkOnlyAsFarAsTheServiceCould(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can read more than the owner of state_dir")
	}
	const service = 54321
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	write(t, dir, map[string]string{
		"gantry.yaml": "state_dir: state\nmqtt: {password_file: state/named, command_token_file: token}",
		"shared/blob": "weights", "shared/version/model.onnx": "more weights", "state/models/m/private.txt": "no link", "token.real": "token",
		"shared/root": "SECRET", "shared/group": "SECRET", "closed/SECRET": "SECRET",
	})
	for name, mode := range map[string]os.FileMode{
		"..": 0o755, ".": 0o755, "shared": 0o755, "shared/blob": 0o644, "shared/version": 0o755, "shared/version/model.onnx": 0o644,
		"shared/root": 0o600, "shared/group": 0o640, "closed": 0o700, "state/models/m/private.txt": 0o600, "token.real": 0o600,
	} {
		check(t, os.Chmod(filepath.Join(dir, name), mode))
	}
	check(t, os.Chown(dir+"/state", service, -1))
	refused := map[string]string{
		"state/models/m/a": "shared/root", "state/models/m/b": "shared/group", "state/models/m/c": "closed/SECRET",
		"state/models/folder": "closed", "state/evidence": "closed", "state/named": "shared/root",
	}
	followed := map[string]string{"state/models/m/blob": "shared/blob", "state/models/m/1": "shared/version", "token": "token.real"}
	for _, links := range []map[string]string{refused, followed} {
		for link, target := range links {
			check(t, os.Symlink(filepath.Join(dir, target), filepath.Join(dir, link)))
		}
	}

	archive, contents := backUp(t, dir, true)
	if leftOut := strings.Join(contents.LeftOut, "\n"); strings.Count(leftOut, "(uid 54321) may not read") != len(refused) {
		t.Errorf("want %d refused links in\n%s", len(refused), leftOut)
	}
	next := t.TempDir()
	_, err = Restore(t.Context(), archive, into(next))
	check(t, err)
	expectFiles(t, next, map[string]string{
		"state/models/m/blob": "weights", "state/models/m/1/model.onnx": "more weights", "state/models/m/private.txt": "no link", "token": "token",
	})
	for name, content := range tree(t, next) {
		if strings.Contains(name+content, "SECRET") {
			t.Errorf("the archive has %s", name)
		}
	}

	check(t, os.Symlink(dir+"/shared/root", dir+"/state/store.db"))
	_, err = Create(t.Context(), archive, Options{Config: dir + "/gantry.yaml"})
	expectError(t, err, "may not read")
}
