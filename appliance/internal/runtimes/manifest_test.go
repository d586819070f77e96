package runtimes

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gantry/internal/librarypath"
)

func TestManifestOfFormat1(t *testing.T) {
	r := newRig(t)
	sample, err := os.ReadFile("testdata/gantry-runtime-1.json") // from a real install for a GTX 1060
	r.must(err)
	r.put(r.dir, manifestName, string(sample))
	r.put(r.dir, "cuDNN-LICENSE.txt", string(make([]byte, 18174)))
	r.put(r.dir, "libnvjpeg.so.12", "cut short")
	m, err := ReadManifest(r.dir)
	r.must(err)
	dnn, _ := m.Library(CUDNN)
	if m.CUDA != 12 || dnn.Version != "9.10.2.21" || len(dnn.WheelHash) != 64 || len(dnn.Files[0].Hash) != 64 {
		t.Errorf("read %+v", m)
	}
	damage := m.Damage(r.dir)
	if !slices.Contains(damage, "libnvjpeg.so.12") || !slices.Contains(damage, "libcudnn.so.9") || slices.Contains(damage, "cuDNN-LICENSE.txt") {
		t.Errorf("damage: %v", damage)
	}
	r.succeed(r.options(rtx3060))
	r.holds(setOf(13))
}

func TestABadManifestStopsAnInstall(t *testing.T) {
	r := newRig(t)
	for content, want := range map[string]string{
		`{"format":1,"libr`: "delete it", `{}`: "no format", `{"format":2,"libraries":7}`: "newer Gantry",
		`{"format":1,"libraries":[{"files":[{"name":"../libother.so"}]}]}`: "not the name of a library",
	} {
		r.put(r.dir, manifestName, content)
		r.refuse(r.options(gtx1060), manifestName, want)
	}
}

func TestTheDefaultFolderIsTheOneWithASet(t *testing.T) {
	r, first := newRig(t), t.TempDir()
	r.succeed(r.options(gtx1060))
	t.Setenv(librarypath.Variable, first+string(filepath.ListSeparator)+r.dir)
	if got := DefaultDir(); got != r.dir {
		t.Errorf("got %s, want %s", got, r.dir)
	}
}
