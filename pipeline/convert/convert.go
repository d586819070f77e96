// Package convert brings a model into a model repository: a network, and for a detector or classifier the ensemble around it.
package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// The range of Options.Size, in pixels.
const (
	minSize = 32
	maxSize = 4096
)

// Options say what to add, and where.
type Options struct {
	// Source is a local YOLOv8 or YOLO11 checkpoint, an ONNX file, or a DETR's safetensors file or folder.
	Source string
	// Repository is a folder, which is made if need be.
	Repository string
	// Name is the model's. Empty takes it from Source.
	Name string
	// Version 0 is the next one.
	Version int64
	// Size is the longest edge of a YOLO's input, or the shortest of a DETR's, in pixels. 0 keeps the source's own.
	Size int
	// DetectorOnly refuses any other kind of model.
	DetectorOnly bool
	// Canary holds the version back from service until it is promoted.
	Canary bool

	// The rest is for a classifier. What is empty is chosen from its graph.

	// Labels is a file with the name of each class.
	Labels string
	// Resize is the picture's shorter side, such as "256", or its width and height, such as "320x240".
	// Crop is the centre of that, likewise, which the network takes.
	Resize, Crop string
	// Filter is "bilinear" or "bicubic".
	Filter string
	// Mean and Std have a value for each of red, green and blue, which run from 0 to 1, or one for all.
	Mean, Std []float64
}

// Added is the version that Add wrote. Its ensemble, unless it is Plain, is Name + "_pipeline".
type Added struct {
	Name    string
	Version int64
	// Labels has a name for each class id, which is empty for an id that stands for nothing.
	Labels []string
	Kind   Kind
	// Recipe is how a Classifier's pictures are prepared, as flags of `gantry model add`.
	Recipe string
	// WhyPlain says why a Plain model has no ensemble.
	WhyPlain string
	Warnings []string
}

// Check finds the faults in the options that show without reading a file.
func (o Options) Check() error {
	switch {
	case o.Repository == "":
		return errors.New("the repository is not named; give a folder")
	case o.Version < 0 || o.Version > maxVersion:
		return fmt.Errorf("version is %d, must be 1 to %d", o.Version, maxVersion)
	case o.Size != 0 && (o.Size < minSize || o.Size > maxSize):
		return fmt.Errorf("size is %d, must be %d to %d pixels", o.Size, minSize, maxSize)
	case o.Size != 0 && o.Crop != "":
		return errors.New("size and crop are the same for a classifier; give only --crop")
	case o.Name != "" && checkName(o.Name) != nil:
		return checkName(o.Name)
	}
	_, _, resizeErr := parseSides("resize", o.Resize)
	_, _, cropErr := parseSides("crop", o.Crop)
	return cmp.Or(resizeErr, cropErr)
}

// checkAgainst refuses options that would have no effect on this kind of model.
func (o Options) checkAgainst(n *network) error {
	what := "this is " + n.kind.phrase()
	if n.kind == Plain {
		what = fmt.Sprintf("%s (%v)", what, n.whyPlain)
	}
	switch {
	case o.DetectorOnly && n.kind != Detector:
		call := map[Kind]string{Classifier: "NAME_pipeline", Plain: "NAME"}[n.kind]
		return fmt.Errorf("%s, and this command needs a detector; add it with `gantry model add`, run `gantry serve`, and call /v2/models/%s/infer", what, call)
	case n.kind != Classifier && (o.Labels+o.Resize+o.Crop+o.Filter != "" || len(o.Mean)+len(o.Std) > 0):
		return fmt.Errorf("%s, and --labels, --resize, --crop, --filter, --mean and --std are for classifiers; leave them out", what)
	case n.kind == Plain && o.Size != 0:
		return fmt.Errorf("%s; leave out --size", what)
	}
	return nil
}

// Add writes a new version of a model and of its ensemble, and keeps any config.pbtxt that is there.
// If it fails or ctx ends, the repository is as it was. Adds to one repository, from any process, take turns.
func Add(ctx context.Context, options Options) (Added, error) {
	if err := options.Check(); err != nil {
		return Added{}, err
	}
	network, err := readSource(options)
	if err != nil {
		return Added{}, err
	}
	if err := ctx.Err(); err != nil {
		return Added{}, err
	}
	target := addition{repository: filepath.Clean(options.Repository), name: options.Name, version: options.Version, network: network, canary: options.Canary}
	if target.name == "" {
		target.name = defaultName(options.Source)
	}
	if err := target.install(ctx, os.Rename); err != nil {
		return Added{}, fmt.Errorf("add %s to %s: %w%s", target.name, options.Repository, err, diskAdvice(err))
	}
	added := Added{Name: target.name, Version: target.version, Labels: network.labels, Kind: network.kind, Warnings: network.warnings}
	switch network.kind {
	case Classifier:
		added.Recipe = describePreprocessing(network.recipe)
	case Plain:
		added.WhyPlain = network.whyPlain.Error()
	case Detector:
	}
	return added, nil
}

// addition is one version of one model, on its way into a repository.
type addition struct {
	repository, name string
	version          int64
	network          *network
	canary           bool
}

func (a *addition) install(ctx context.Context, rename func(from, to string) error) error {
	lock, err := lockFolder(ctx, a.repository)
	if err != nil {
		return err
	}
	defer lock.unlock()
	change := transaction{repository: a.repository, rename: rename}
	if err := change.mend(); err != nil {
		return err
	}
	if err := a.checkKind(); err != nil {
		return err
	}
	if err := a.chooseVersion(); err != nil {
		return err
	}
	if err := a.checkCanary(); err != nil {
		return err
	}
	if err := a.checkConfigs(); err != nil {
		return err
	}
	a.warnOfNewRecipe()
	files, err := a.files()
	if err != nil {
		return err
	}
	return change.commit(ctx, files)
}

func diskAdvice(err error) string {
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return "; run this as a user who can write there, or choose another repository"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return "; make room on that disk, such as by removing old versions"
	case errors.Is(err, syscall.EXDEV):
		return "; a model's folders must be on the same file system as the repository"
	}
	return ""
}
