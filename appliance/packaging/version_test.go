package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestVersionsAreValidAndRiseInEveryStateOfGit(t *testing.T) {
	if _, err := exec.LookPath("dpkg"); err != nil {
		t.Skip("only dpkg can judge a version")
	}
	script, err := filepath.Abs("version.sh")
	if err != nil {
		t.Fatal(err)
	}
	dir, previous := t.TempDir(), "0"
	const commit = "git commit -q --allow-empty -am work"
	for day, step := range []struct{ change, prefix string }{
		{"true", "0.0.0\n"},
		{"git init -q; touch file; git add file; " + commit, "0.0.0+20260102"},
		{"echo 1 >file", "0.0.0+20260102"},
		{commit + "; git tag not/a_release", "0.0.0+20260104"},
		{"git tag v1.2.0-rc1", "1.2.0~rc1\n"},
		{commit, "1.2.0~rc1+20260106"},
		{"git tag -am release v1.2.0", "1.2.0\n"},
		{"echo 2 >file", "1.2.0+0dirty\n"},
		{commit + "; git checkout -q --detach", "1.2.0+20260109"},
		{"set -- v2_beta/3", "2.beta.3\n"},
	} {
		command := exec.Command("bash", "-ec", step.change+`; version=$("$0" "$@"); echo "$version"
			dpkg --validate-version "$version"; dpkg --compare-versions "$version" gt `+previous, script)
		command.Dir = dir
		command.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "EMAIL=test@example.com", "GIT_AUTHOR_NAME=test",
			"GIT_COMMITTER_NAME=test", fmt.Sprintf("GIT_COMMITTER_DATE=2026-01-%02dT12:00:00Z", day+1)}
		output, err := command.CombinedOutput()
		if err != nil || !strings.HasPrefix(string(output), step.prefix) {
			t.Fatalf("after %q: got %q and %v, want %q, above %s", step.change, output, err, step.prefix, previous)
		}
		previous = strings.TrimSpace(string(output))
	}
}
