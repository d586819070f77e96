package runtimes

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestInstallFromAFolderNeedsNoPython(t *testing.T) {
	r := newRig(t)
	t.Setenv("PATH", "")
	defer syscall.Umask(syscall.Umask(0o077))
	var progress strings.Builder
	options := r.options(gtx1060)
	options.Progress = &progress
	mentions(t, r.succeed(options), r.dir, "GTX 1060", "cuDNN 9.12")
	mentions(t, progress.String(), "NVIDIA's licences apply", "Checking cuDNN", "Unpacking NVRTC")
	r.holds(setOf(12))
	for name, mode := range map[string]os.FileMode{"..": 0o755, ".": 0o755, "libcudnn.so.9": 0o644, "cuDNN-LICENSE.txt": 0o644, manifestName: 0o644} {
		if info, err := os.Stat(filepath.Join(r.dir, name)); err != nil || info.Mode().Perm() != mode {
			t.Errorf("%s: %v, %v; want mode %v", name, info, err, mode)
		}
	}
	m, err := ReadManifest(r.dir)
	if err != nil || m.CUDA != 12 || m.Unfinished || len(m.Libraries) != 2 || m.Damage(r.dir) != nil {
		t.Errorf("manifest %+v, %v", m, err)
	}
}

func TestANewSetReplacesTheOldWholeAndNothingElse(t *testing.T) {
	r := newRig(t)
	options := r.options(rtx3060)
	options.TensorRT = true
	r.succeed(options)
	r.put(r.dir, "libmine.so", "made_up_mine")
	r.put(r.dir, "libonnxruntime.so.1.25.1", "made_up_gpu build")

	mentions(t, r.succeed(r.options(gtx1060)), "TensorRT-RTX went")
	want := setOf(12)
	want["libmine.so"], want["libonnxruntime.so.1.25.1"] = "mine", "gpu build"
	r.holds(want)
	r.succeed(r.options(Target{}))
	r.holds(want)
}

func TestOnlyWhatIsLackingIsNeeded(t *testing.T) {
	r := newRig(t)
	options := r.options(rtx3060)
	r.succeed(options)
	r.must(os.Remove(filepath.Join(r.stock, r.sets[0].wheels[0].file)))
	r.must(os.Remove(filepath.Join(r.stock, r.sets[1].wheels[0].file)))
	mentions(t, r.succeed(options), "Nothing to fetch")

	options.TensorRT = true
	r.succeed(options)
	want := setOf(13)
	want["libtensorrt_rtx.so"], want["libtensorrt_rtx.so.1.7"] = "plugin13-0.5", "plugin13-0.5"
	r.holds(want)

	r.put(r.dir, "libnvrtc.so.13", strings.ToUpper(r.contents(r.dir)["libnvrtc.so.13"])) // damage that keeps the size
	r.succeed(r.options(rtx3060))
	r.holds(want)
}

func TestAFolderForAnOlderDriverServesANewer(t *testing.T) {
	r := newRig(t)
	for _, w := range r.sets[0].wheels {
		r.must(os.Remove(filepath.Join(r.stock, w.file)))
	}
	r.must(os.Rename(filepath.Join(r.stock, r.sets[1].wheels[0].file), filepath.Join(r.stock, "NVIDIA~1.WHL")))
	r.succeed(r.options(rtx3060))
	r.holds(setOf(12))
}

func TestEveryBadWheelIsNamed(t *testing.T) {
	r := newRig(t)
	r.succeed(r.options(rtx3060))
	dnn, compiler := r.sets[1].wheels[0], r.sets[1].wheels[1]
	stock := r.contents(r.stock)
	r.put(r.stock, dnn.file, stock[dnn.file][:100])
	r.put(r.stock, compiler.file, "X"+stock[compiler.file][1:])
	r.refuse(r.options(gtx1060), dnn.file+" is damaged: it has 100 bytes", compiler.file+" is damaged: its SHA-256", "download --for 6.1")

	r.must(os.Remove(filepath.Join(r.stock, dnn.file)))
	r.put(r.stock, "made_up_dnn12-9.99-py3-none-any.whl", "newer")
	r.refuse(r.options(gtx1060), dnn.file+" is missing", "made_up_dnn12-9.99")

	r.must(os.Remove(filepath.Join(r.stock, compiler.file)))
	r.refuse(r.options(gtx1060), r.sets[0].wheels[0].file+" does not fit: CUDA 13 does not run on GTX 1060")
	r.refuse(r.options(machine("T4", 75, 12020)), "CUDA 13 needs a newer driver than this one, which serves CUDA 12.2")
}

func TestBadPlacesAreRefused(t *testing.T) {
	r := newRig(t)
	options := r.options(gtx1060)
	options.From = filepath.Join(r.stock, "absent")
	r.refuse(options, "--from", "absent")

	options = r.options(gtx1060)
	options.Dir = filepath.Join(r.stock, r.onnxRuntime.file, "lib")
	r.refuse(options, r.onnxRuntime.file+" is a file")

	other, err := enter(r.dir)
	r.must(err)
	r.refuse(r.options(gtx1060), "another `gantry runtime` is at work")
	other.leave()

	r.sets[1].wheels[0].members[0].size = 1 << 60
	r.refuse(r.options(gtx1060), "free and has")
	_, err = r.try(r.options(gtx1060))
	mentions(t, explain(err, "go elsewhere").Error(), "make room, or go elsewhere")
}

func TestAFailureWhileUnpackingChangesNothing(t *testing.T) {
	r := newRig(t)
	r.sets[1].wheels[1].members[0].path = "lib/absent"
	r.refuse(r.options(gtx1060), "unpack libnvrtc.so.12")
	r.succeed(r.options(rtx3060))
	r.refuse(r.options(gtx1060), "unpack libnvrtc.so.12")
}

// onProgress calls a function as a step begins.
type onProgress struct {
	step string
	do   func()
}

func (p onProgress) Write(line []byte) (int, error) {
	if strings.HasPrefix(string(line), p.step) {
		p.do()
	}
	return len(line), nil
}

func TestAnInterruptChangesNothing(t *testing.T) {
	r := newRig(t)
	r.succeed(r.options(rtx3060))
	before := r.contents(r.dir)
	for _, step := range []string{"Checking NVRTC", "Unpacking NVRTC"} {
		ctx, cancel := context.WithCancel(t.Context())
		options := r.options(gtx1060)
		options.Progress = onProgress{step, cancel}
		if _, err := r.install(ctx, options, nil); !errors.Is(err, context.Canceled) || !maps.Equal(before, r.contents(r.dir)) {
			t.Errorf("%s: %v, leaving %v", step, err, r.contents(r.dir))
		}
	}
}

func TestAFailureHalfwayThroughTheSwapIsUndone(t *testing.T) {
	r := newRig(t)
	options := r.options(gtx1060)
	options.Progress = onProgress{"Unpacking NVRTC", func() { r.must(os.Remove(filepath.Join(r.dir, scratchName, "libcudnn_graph.so.9"))) }}
	r.refuse(options, "rename", "libcudnn_graph.so.9")
	r.succeed(r.options(rtx3060))
	r.refuse(options, "rename", "libcudnn_graph.so.9")
}

func TestWhatAPowerCutLeavesIsCleared(t *testing.T) {
	r := newRig(t)
	r.succeed(r.options(rtx3060))
	m, err := ReadManifest(r.dir)
	r.must(err)
	m.Unfinished = true
	m.Libraries = append(m.Libraries, Library{Name: NVRTC, Files: []File{{Name: "libnvrtc.so.12"}, {Name: "libnever.so"}}})
	r.must(m.write(r.dir, r.stock))
	r.put(r.dir, "libnvrtc.so.12", "arrived")
	r.put(filepath.Join(r.dir, scratchName), "libcudnn.so.9.old", "left")
	r.succeed(r.options(rtx3060))
	r.holds(setOf(13))
}

func TestOthersFilesAreNeverTouched(t *testing.T) {
	r := newRig(t)
	const same = "libnvrtc.so.12 of made_up_compiler12-12.0"
	for name, content := range map[string]string{
		"libcudnn.so.9": "theirs", "libcudnn_graph.so.9.14.0": "theirs", "libnvrtc.so.12": strings.ToUpper(same),
	} {
		r.put(r.dir, name, content)
		r.refuse(r.options(gtx1060), name, "move them away")
		r.must(os.Remove(filepath.Join(r.dir, name)))
	}
	r.put(r.dir, "libnvrtc.so.12", same)
	r.succeed(r.options(gtx1060))
	r.succeed(r.options(rtx3060))
	want := setOf(13)
	want["libnvrtc.so.12"] = "compiler12-12.0"
	r.holds(want)
}

func TestONNXRuntimeComesOnlyIfAbsent(t *testing.T) {
	for name, wanted := range map[string]bool{
		"libonnxruntime.so.1.9.0": true, "libonnxruntime_providers_shared.so": true, "libonnxruntime.so.1.30.0": false, "libonnxruntime.so": false,
	} {
		r, elsewhere := newRig(t), t.TempDir()
		r.put(elsewhere, name, "")
		_, err := r.install(t.Context(), r.options(Target{}), []string{elsewhere})
		r.must(err)
		if _, came := r.contents(r.dir)["libonnxruntime.so.1.25.1"]; came != wanted {
			t.Errorf("beside %s: installed is %v", name, came)
		}
	}
}

func TestAFolderThatWillNotBeLoadedIsPointedOut(t *testing.T) {
	r, first := newRig(t), t.TempDir()
	summary := func(searched ...string) string {
		text, err := r.install(t.Context(), r.options(gtx1060), searched)
		r.must(err)
		return text
	}
	mentions(t, summary(first), "does not search", "GANTRY_LIBRARY_PATH="+r.dir)
	if text := summary(first, r.dir); strings.Contains(text, "GANTRY_LIBRARY_PATH") {
		t.Error(text)
	}
	r.put(first, "libcudnn.so.9", "")
	mentions(t, summary(first, r.dir), "the cuDNN in "+first+" first")
}
