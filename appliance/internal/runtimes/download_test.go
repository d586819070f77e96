package runtimes

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDownloadThenInstallOffline(t *testing.T) {
	r := newRig(t)
	r.usePip()
	// The second download goes on from the first, which breaks off at the last wheel.
	stock := r.contents(r.stock)
	r.put(r.stock, r.onnxRuntime.file, stock[r.sets[0].wheels[0].file])
	var progress strings.Builder
	options := DownloadOptions{Target: machine("RTX 3060", 86, 0), Folder: filepath.Join(t.TempDir(), "my stick"), Progress: &progress}
	_, err := r.download(t.Context(), options)
	mentions(t, fmt.Sprint(err), "pip could not fetch "+r.onnxRuntime.file, "again")
	mentions(t, progress.String(), "NVIDIA's licences apply", "Downloading cuDNN 9.12", "HASHES")

	r.put(r.stock, r.onnxRuntime.file, stock[r.onnxRuntime.file])
	r.put(options.Folder, r.onnxRuntime.file, "cut short")
	r.must(os.Remove(filepath.Join(r.stock, r.sets[1].wheels[0].file)))
	summary, err := r.download(t.Context(), options)
	r.must(err)
	mentions(t, summary, "CUDA 12", "install --from")
	want := []string{".", guideName, r.sets[1].wheels[1].file, r.sets[1].wheels[0].file, r.onnxRuntime.file}
	if got := slices.Sorted(maps.Keys(r.contents(options.Folder))); !slices.Equal(got, want) {
		t.Errorf("the folder holds %q, want %q", got, want)
	}

	t.Setenv("PATH", "")
	install := r.options(rtx3060)
	install.From = options.Folder
	r.succeed(install)
	r.holds(setOf(12))
}

func TestInstallThroughPip(t *testing.T) {
	r := newRig(t)
	r.usePip()
	options := r.options(rtx3060)
	options.From = ""
	r.succeed(options)
	r.holds(setOf(13))

	r.must(os.Remove(filepath.Join(r.stock, r.sets[1].wheels[0].file)))
	options.Target = gtx1060
	r.refuse(options, "pip could not fetch "+r.sets[1].wheels[0].file, "download --for 6.1", "--from")
}

func TestWithoutPip(t *testing.T) {
	r := newRig(t)
	t.Setenv("PATH", "")
	options := r.options(gtx1060)
	options.From = ""
	r.refuse(options, "apt install python3-pip", "download --for 6.1")
	_, err := r.download(t.Context(), DownloadOptions{Target: gtx1060, Folder: r.dir, Progress: io.Discard})
	mentions(t, fmt.Sprint(err), "apt install python3-pip")
}
