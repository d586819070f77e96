package avcodec

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testenv"
)

func TestLoadSaysWhatToInstall(t *testing.T) {
	dir := t.TempDir()
	damaged := filepath.Join(dir, "libavcodec.so.60")
	if err := os.WriteFile(damaged, []byte("no library"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		filepath.Join(dir, "libavcodec.so.59"): "none was found",
		damaged:                                damaged + " is unusable",
		"libc.so.6":                            "undefined symbol",
	} {
		_, err := loadFirst([]string{path})
		if !errors.Is(err, errMissing) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "apt install ffmpeg") {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestOnlyCheckedVersionsAreAccepted(t *testing.T) {
	for major := uint32(oldestMajor - 2); major <= newestMajor+2; major++ {
		_, err := checkVersions(major, major-2)
		if want := major >= oldestMajor && major <= newestMajor; (err == nil) != want {
			t.Errorf("version %d: %v", major, err)
		}
	}
}

func TestNewDecoderNamesOneThatIsMissing(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	library, err := Load(nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := library.NewDecoder("h999", Options{}); err == nil || !strings.Contains(err.Error(), "without the h999 decoder") {
		t.Errorf("got %v", err)
	}
}
