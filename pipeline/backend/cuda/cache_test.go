package cuda

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var silent = slog.New(slog.DiscardHandler)

func TestCacheKeepsValuesForOneCard(t *testing.T) {
	dir := t.TempDir()
	openCache(dir, "card A", silent).put("key", []byte("value"))
	if value, _ := openCache(dir, "card A", silent).get("key"); string(value) != "value" {
		t.Errorf("a later start read %q", value)
	}
	if _, ok := openCache(dir, "card B", silent).get("key"); ok {
		t.Error("another card read the value")
	}
}

func TestDamagedCacheFileCountsAsAbsent(t *testing.T) {
	c := openCache(t.TempDir(), "card", silent)
	c.put("key", []byte("a plan that cuDNN would trust"))
	whole, err := os.ReadFile(c.path("key"))
	if err != nil {
		t.Fatal(err)
	}
	flipped := append([]byte(nil), whole...)
	flipped[len(flipped)/2] ^= 1
	for _, damaged := range [][]byte{nil, whole[:len(whole)-3], flipped} {
		if err := os.WriteFile(c.path("key"), damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if value, ok := c.get("key"); ok {
			t.Errorf("read %q from a damaged file", value)
		}
	}
}

func TestCacheWithoutADiskRemembersChoices(t *testing.T) {
	notAFolder := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notAFolder, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{"", notAFolder} {
		c := openCache(dir, "card", silent)
		c.put("key", []byte("value"))
		if value, _ := c.get("key"); string(value) != "value" {
			t.Errorf("in %q: read %q", dir, value)
		}
	}
}

func TestTrimRemovesTheOldest(t *testing.T) {
	c := openCache(t.TempDir(), "card", silent)
	c.put("old", []byte("value"))
	c.put("new", []byte("value"))
	if err := os.Chtimes(c.path("old"), time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	c.trim(50) // a file is about 30 bytes
	_, old := c.get("old")
	if _, recent := c.get("new"); old || !recent {
		t.Errorf("kept old: %v, kept new: %v", old, recent)
	}
}
