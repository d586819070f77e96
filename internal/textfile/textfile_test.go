package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachWayOfSavingGivesTheSameText(t *testing.T) {
	for _, saved := range []string{
		"a\nü", "\uFEFFa\r\nü", "\uFEFF\uFEFFa\rü", "a\r\r\nü\x1a", "\xff\xfea\x00\r\x00\n\x00\xfc\x00", "\xfe\xff\x00a\x00\n\x00\xfc",
	} {
		if got, err := Read(write(t, saved), 100); got != "a\nü" || err != nil {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
}

func TestWhatWouldTakeAGuessIsRefusedWithItsLine(t *testing.T) {
	for saved, want := range map[string]string{
		"a\r\n\xfc": ":2: " + NotUTF8, "\uFEFFa\n\xfc": ":2: " + NotUTF8, "\xff\xfea\x00b": ":1: " + NotUTF8,
		"a\x00\n\x00": ":1: " + NotText, "\x00a": ":1: " + NotText, strings.Repeat("a", 101): "the limit is 100 bytes",
	} {
		if _, err := Read(write(t, saved), 100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", saved, err, want)
		}
	}
}
