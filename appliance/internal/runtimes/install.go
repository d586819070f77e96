package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"gantry/internal/librarypath"
)

// InstallOptions say what to install, and where.
type InstallOptions struct {
	Target   Target
	TensorRT bool
	// From is a folder that Download filled. Empty means that pip fetches the wheels.
	From     string
	Dir      string
	Progress io.Writer
}

// Install makes Dir hold the libraries that fit the target, in place of any set that it installed before, and returns
// a summary for the user. If it fails or ctx ends, Dir is as it was.
func Install(ctx context.Context, options InstallOptions) (string, error) {
	if runtime.GOARCH != "amd64" {
		return "", fmt.Errorf("these libraries are for x86-64, and this machine is %s; install NVIDIA's own packages of cuDNN 9 and CUDA", runtime.GOARCH)
	}
	summary, err := published().install(ctx, options, librarypath.Dirs())
	return summary, explain(err, "choose another folder with --dir")
}

// installation is one run of Install.
type installation struct {
	InstallOptions
	*workplace
	catalogue catalogue
	searched  []string // the folders in which the program looks for libraries
	source    *folder  // nil means pip
	set       set
	old, next Manifest
	needed    []wheel  // what is not in the folder yet
	staged    []string // the names that wait in scratch
}

func (c catalogue) install(ctx context.Context, options InstallOptions, searched []string) (summary string, err error) {
	in := &installation{InstallOptions: options, catalogue: c, searched: searched}
	if err := in.chooseSet(); err != nil {
		return "", err
	}
	if in.Dir, err = filepath.Abs(in.Dir); err != nil {
		return "", err
	}
	if in.workplace, err = enter(in.Dir); err != nil {
		return "", err
	}
	defer in.leave()
	if in.old, err = ReadManifest(in.Dir); err != nil {
		return "", err
	}
	in.plan(ctx)
	for _, step := range []func(context.Context) error{in.checkPlace, in.checkSource, in.stage, in.commit} {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		if err := step(ctx); err != nil {
			return "", err
		}
	}
	return in.summary(), nil
}

func (in *installation) chooseSet() error {
	sets, err := in.catalogue.fitting(in.Target, in.TensorRT)
	if err != nil {
		return err
	}
	in.set = sets[0]
	if in.From == "" {
		return nil
	}
	if in.source, err = openFolder(in.From); err != nil {
		return err
	}
	in.set = in.source.choose(sets, in.TensorRT)
	return nil
}

// plan sorts the libraries into those that stay as they are and those that are needed.
func (in *installation) plan(ctx context.Context) {
	if !hasONNXRuntime(append([]string{in.Dir}, in.searched...), in.catalogue.onnxRuntime) {
		in.needed = append(in.needed, in.catalogue.onnxRuntime)
	}
	if in.set.cuda == 0 {
		in.next = in.old // a card that is out for repair does not lose its libraries
		return
	}
	in.next = Manifest{Format: manifestFormat, CUDA: in.set.cuda, For: in.Target.String()}
	for _, w := range append(slices.Clone(in.set.wheels), in.set.tensorRT) {
		unasked := w.title == TensorRT && !in.TensorRT
		if unasked && in.Target.CheckTensorRT() != nil {
			continue
		}
		if library, ok := in.old.intact(ctx, in.Dir, w); ok {
			in.next.Libraries = append(in.next.Libraries, library)
		} else if !unasked {
			in.needed = append(in.needed, w)
		}
	}
}

// hasONNXRuntime looks for a library as new as the wheel's, or one whose name does not tell.
func hasONNXRuntime(dirs []string, w wheel) bool {
	var major, minor int
	_, _ = fmt.Sscanf(w.version(), "%d.%d", &major, &minor)
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // most of the folders do not exist
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), "libonnxruntime.so") {
				continue
			}
			path, err := filepath.EvalSymlinks(filepath.Join(dir, entry.Name()))
			found := make([]int, 2)
			_, unnamed := fmt.Sscanf(filepath.Base(path), "libonnxruntime.so.%d.%d", &found[0], &found[1])
			if err == nil && (unnamed != nil || slices.Compare(found, []int{major, minor}) >= 0) {
				return true
			}
		}
	}
	return false
}

// checkPlace finds what is wrong with the folder before anything is fetched.
func (in *installation) checkPlace(context.Context) error {
	if err := in.checkExecutable(); err != nil {
		return err
	}
	if err := in.checkStrangers(); err != nil {
		return err
	}
	var room int64
	for _, w := range in.needed {
		room += w.unpackedSize()
	}
	if _, largest := sizes(in.needed); in.source == nil {
		room += largest // pip's second copy of a wheel is gone before the wheel is unpacked, and is smaller
	}
	return in.checkRoom(room)
}

// checkStrangers refuses to overwrite another's files, or to lie beside parts of another cuDNN, which ours would load.
// A stranger of the right size may be the very file that is wanted: unpack looks closer.
func (in *installation) checkStrangers() error {
	entries, err := os.ReadDir(in.Dir)
	if err != nil {
		return err
	}
	wanted := map[string]int64{}
	for _, w := range slices.Concat(in.set.wheels, in.needed) {
		for _, m := range w.members {
			for _, name := range m.names() {
				wanted[name] = m.size
			}
		}
	}
	var strangers []string
	owned := in.old.owned()
	for _, entry := range entries {
		name := entry.Name()
		size, isWanted := wanted[name]
		info, err := os.Stat(filepath.Join(in.Dir, name))
		differs := isWanted && (err != nil || info.Size() != size)
		mixes := !isWanted && in.set.cuda != 0 && strings.HasPrefix(name, "libcudnn") && strings.Contains(name, ".so.9")
		if !owned[name] && (differs || mixes) {
			strangers = append(strangers, name)
		}
	}
	return in.inTheWay(strangers...)
}

func (in *installation) inTheWay(names ...string) error {
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%s holds files that `gantry runtime install` did not put there, and that clash with its own: %s; "+
		"move them away, or choose another folder with --dir", in.Dir, strings.Join(names, ", "))
}

func (in *installation) checkSource(ctx context.Context) error {
	if in.source == nil {
		return nil
	}
	faults, err := in.source.verify(ctx, in.needed, in.Progress)
	if err != nil || len(faults) == 0 {
		return err
	}
	if in.source.count(in.set.wheels) == 0 {
		faults = append(in.source.misfits(in.catalogue, in.Target), faults...)
	}
	return fmt.Errorf("%s cannot supply %s, and nothing was changed:\n  %s\nOn a machine with internet, run `%s` with this version of Gantry",
		in.From, in.Target, strings.Join(faults, "\n  "), in.Target.DownloadCommand(in.TensorRT))
}

// stage unpacks every needed wheel into scratch.
func (in *installation) stage(ctx context.Context) error {
	if len(in.needed) == 0 {
		return nil
	}
	if in.set.cuda != 0 {
		fmt.Fprint(in.Progress, licenceNotice)
	}
	if in.source != nil {
		for _, w := range in.needed {
			path, _ := in.source.find(w)
			if err := in.unpack(ctx, w, path); err != nil {
				return err
			}
		}
		return nil
	}
	err := in.stageFromPip(ctx)
	if errors.Is(err, errNoPip) || errors.Is(err, errFetch) {
		return fmt.Errorf("%w.\nWithout internet here, run `%s` on another machine, bring the folder, and add --from FOLDER",
			err, in.Target.DownloadCommand(in.TensorRT))
	}
	return err
}

func (in *installation) stageFromPip(ctx context.Context) error {
	client, err := findPip(ctx, in.Progress)
	if err != nil {
		return err
	}
	for _, w := range in.needed {
		path, err := client.fetch(ctx, w, in.scratch)
		if err != nil {
			return err
		}
		if err := errors.Join(in.unpack(ctx, w, path), os.Remove(path)); err != nil {
			return err
		}
	}
	return nil
}

func (in *installation) summary() string {
	var text strings.Builder
	if len(in.needed) == 0 {
		fmt.Fprintf(&text, "Nothing to fetch: Gantry has %s for %s.\n", in.set, in.Target)
	} else {
		var titles []string
		for _, w := range in.needed {
			titles = append(titles, w.String())
		}
		fmt.Fprintf(&text, "Installed in %s, for %s: %s.\n", in.Dir, in.Target, strings.Join(titles, ", "))
	}
	if _, had := in.old.Library(TensorRT); had {
		if _, has := in.next.Library(TensorRT); !has {
			fmt.Fprintf(&text, "%s went with the earlier set. On a card that can use it, --tensorrt brings it back.\n", TensorRT)
		}
	}
	text.WriteString(in.searchWarning())
	text.WriteString("Check with `gantry doctor`, and restart Gantry if it is running.\n")
	return text.String()
}

// searchWarning speaks up if the program will not load what is in the folder.
func (in *installation) searchWarning() string {
	here, err := os.Stat(in.Dir)
	if err != nil {
		return "" // made for nothing, and about to go
	}
	advice := fmt.Sprintf("set %s=%s for it, in its systemd unit too.\n", librarypath.Variable, in.Dir)
	for _, dir := range in.searched {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, here) {
			return ""
		}
		if _, err := os.Stat(filepath.Join(dir, "libcudnn.so.9")); err == nil && in.set.cuda != 0 {
			return fmt.Sprintf("Gantry will find the cuDNN in %s first: remove that, or %s", dir, advice)
		}
	}
	return "Gantry does not search that folder: " + advice
}
