// Package convert brings a detector into a model repository, as a network and the ensemble around it.
package convert

import (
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
	// Source is a local YOLOv8 checkpoint or ONNX export, or a DETR's safetensors file or folder.
	Source string
	// Repository is a folder, which is made if need be.
	Repository string
	// Name is the model's. Empty takes it from Source.
	Name string
	// Version 0 is the next one.
	Version int64
	// Size is the longest edge of a YOLOv8's input, or the shortest of a DETR's, in pixels. 0 keeps the source's own.
	Size int
}

// Added is the version that Add wrote. Its ensemble is Name + "_pipeline".
type Added struct {
	Name    string
	Version int64
	// Labels has a name for each class id, which is empty for an id that stands for nothing.
	Labels []string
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
	case o.Name != "":
		return checkName(o.Name)
	}
	return nil
}

// Add writes a new version of a model and of its ensemble, and keeps any config.pbtxt that is there.
// If it fails or ctx ends, the repository is as it was. Adds to one repository, from any process, take turns.
func Add(ctx context.Context, options Options) (Added, error) {
	if err := options.Check(); err != nil {
		return Added{}, err
	}
	network, err := readSource(options.Source, options.Size)
	if err != nil {
		return Added{}, err
	}
	if err := ctx.Err(); err != nil {
		return Added{}, err
	}
	target := addition{repository: filepath.Clean(options.Repository), name: options.Name, version: options.Version, network: network}
	if target.name == "" {
		target.name = defaultName(options.Source)
	}
	if err := target.install(ctx, os.Rename); err != nil {
		return Added{}, fmt.Errorf("add %s to %s: %w%s", target.name, options.Repository, err, diskAdvice(err))
	}
	return Added{Name: target.name, Version: target.version, Labels: network.labels}, nil
}

// addition is one version of one model, on its way into a repository.
type addition struct {
	repository, name string
	version          int64
	network          *network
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
	if err := a.chooseVersion(); err != nil {
		return err
	}
	if err := a.checkConfigs(); err != nil {
		return err
	}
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
