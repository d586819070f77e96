package spool

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

func residentKB(t *testing.T, path string) int {
	mappings, err := os.ReadFile("/proc/self/smaps")
	must(t, err)
	found := regexp.MustCompile(regexp.QuoteMeta(path) + `\n(?s:.*?)\nRss: +(\d+) kB`).FindSubmatch(mappings)
	if found == nil {
		t.Fatalf("%s is not mapped", path)
	}
	size, err := strconv.Atoi(string(found[1]))
	must(t, err)
	return size
}

func TestReadingLeavesTheFileOutOfResidentMemory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	file, err := Create(path, 16<<20, Change{Append: entries(1, 5000)})
	must(t, err)
	defer file.Close()
	read := 0
	must(t, file.Scan(0, func(e Entry) bool {
		read += len(e.Body)
		return true
	}))
	if resident := residentKB(t, path); read != 5000*200 || resident > 128 {
		t.Errorf("%d kB are resident after reading %d bytes", resident, read)
	}
}
