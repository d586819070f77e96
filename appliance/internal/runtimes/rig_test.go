package runtimes

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"gantry/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func machine(name string, compute, driver int) Target {
	return Target{Cards: []Card{{name, compute}}, Driver: driver}
}

var (
	gtx1060 = machine("GTX 1060", 61, 13000)
	rtx3060 = machine("RTX 3060", 86, 13000)
)

// rig is a catalogue of small made-up wheels, a folder that has them all, and a place to install in.
type rig struct {
	*testing.T
	catalogue
	stock, dir string
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, stock: t.TempDir(), dir: filepath.Join(t.TempDir(), "lib", "gantry")}
	r.sets = published().sets
	for i := range r.sets {
		s := &r.sets[i]
		s.wheels = []wheel{
			r.makeWheel(CUDNN, fmt.Sprintf("made_up_dnn%d-9.%[1]d", s.cuda), "libcudnn.so.9", "libcudnn_graph.so.9"),
			r.makeWheel(NVRTC, fmt.Sprintf("made_up_compiler%d-%[1]d.0", s.cuda), fmt.Sprint("libnvrtc.so.", s.cuda)),
		}
		s.tensorRT = r.makeWheel(TensorRT, fmt.Sprintf("made_up_plugin%d-0.5", s.cuda), "libtensorrt_rtx.so.1.7")
		s.tensorRT.members[0].links = []string{"libtensorrt_rtx.so"}
	}
	r.onnxRuntime = r.makeWheel(ONNXRuntime, "made_up_runtime-1.25.1", "libonnxruntime.so.1.25.1")
	return r
}

// makeWheel gives each library the content "LIBRARY of RELEASE". The wheel holds more than is to be unpacked.
func (r *rig) makeWheel(title, release string, libraries ...string) wheel {
	w := wheel{title: title, file: release + "-py3-none-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl"}
	files := map[string]string{
		release + ".dist-info/METADATA": fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\nRequires-Dist: made-up-absent\n", w.project(), w.version()),
		release + ".dist-info/WHEEL":    "Wheel-Version: 1.0\n",
		"lib/libunwanted.so":            "",
	}
	for _, name := range libraries {
		files["lib/"+name] = name + " of " + release
		w.members = append(w.members, take("lib/"+name, int64(len(files["lib/"+name]))))
	}
	files["License.txt"] = "terms"
	w.members = append(w.members, member{path: "License.txt", name: title + "-LICENSE.txt", size: 5})
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, err := archive.Create(name)
		r.must(err)
		_, _ = io.WriteString(entry, files[name])
	}
	// No two wheels have the same size, as with the real ones.
	stocked, _ := os.ReadDir(r.stock)
	r.must(archive.SetComment(strings.Repeat(" ", 1000*len(stocked))))
	r.must(archive.Close())
	w.size, w.hash = int64(data.Len()), fmt.Sprintf("%x", sha256.Sum256(data.Bytes()))
	r.put(r.stock, w.file, data.String())
	return w
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) put(dir, name, content string) {
	r.Helper()
	r.must(os.MkdirAll(dir, 0o755))
	r.must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func (r *rig) options(target Target) InstallOptions {
	return InstallOptions{Target: target, From: r.stock, Dir: r.dir, Progress: io.Discard}
}

func (r *rig) try(options InstallOptions) (string, error) {
	return r.install(r.Context(), options, []string{r.dir})
}

func (r *rig) succeed(options InstallOptions) string {
	r.Helper()
	summary, err := r.try(options)
	r.must(err)
	return summary
}

// refuse expects an error with all the parts, and the folder as it was.
func (r *rig) refuse(options InstallOptions, parts ...string) {
	r.Helper()
	before := r.contents(r.dir)
	_, err := r.try(options)
	mentions(r.T, fmt.Sprint(err), parts...)
	if after := r.contents(r.dir); !maps.Equal(before, after) {
		r.Errorf("the folder changed from\n%v to\n%v", before, after)
	}
}

// contents follows links, and includes the folder itself as ".".
func (r *rig) contents(dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(filepath.Join(dir, name)); err == nil {
			files[name] = string(data)
		}
		return nil
	})
	return files
}

// holds expects exactly these libraries in the folder, each from the release given.
func (r *rig) holds(want map[string]string) {
	r.Helper()
	got := map[string]string{}
	for name, content := range r.contents(r.dir) {
		if strings.HasPrefix(name, "lib") || strings.HasPrefix(name, scratchName) {
			_, got[name], _ = strings.Cut(content, "made_up_")
		}
	}
	if !maps.Equal(got, want) {
		r.Errorf("the folder holds\n%v, want\n%v", got, want)
	}
}

func setOf(cuda int) map[string]string {
	dnn := fmt.Sprintf("dnn%d-9.%[1]d", cuda)
	return map[string]string{
		"libcudnn.so.9": dnn, "libcudnn_graph.so.9": dnn, fmt.Sprint("libnvrtc.so.", cuda): fmt.Sprintf("compiler%d-%[1]d.0", cuda),
		"libonnxruntime.so.1.25.1": "runtime-1.25.1",
	}
}

// usePip points the real pip at the stock, and at no index.
func (r *rig) usePip() {
	if exec.Command("python3", "-m", "pip", "--version").Run() != nil {
		testenv.Missing(r, "pip")
	}
	r.Setenv("PIP_CONFIG_FILE", os.DevNull)
	r.Setenv("PIP_NO_INDEX", "1")
	r.Setenv("PIP_FIND_LINKS", r.stock)
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %s", part, text)
		}
	}
}
