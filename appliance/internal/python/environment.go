package python

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gantry/appliance/internal/scratch"
	"gantry/pipeline/infer"
)

const (
	environmentParameter = "EXECUTION_ENV_PATH"
	modelDirVariable     = "$$TRITON_MODEL_DIRECTORY"
	maxEnvironmentBytes  = 64 << 30
)

// withheld matches the variables that are Gantry's own: systemd's sockets and credentials, and its keys.
var withheld = regexp.MustCompile(`^(NOTIFY_SOCKET|WATCHDOG_\w+|LISTEN_\w+|CREDENTIALS_DIRECTORY|GANTRY_\w+|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN))=`)

// environment is the interpreter of one model, and the variables that it gets.
type environment struct {
	interpreter string
	variables   []string
	unpacked    *scratch.Folder // nil unless it came as an archive
}

func openEnvironment(ctx context.Context, interpreter string, spec infer.Spec) (_ *environment, err error) {
	env := &environment{variables: slices.DeleteFunc(os.Environ(), withheld.MatchString)}
	if path := spec.Parameters[environmentParameter]; path != "" {
		if interpreter, err = env.enter(ctx, strings.ReplaceAll(path, modelDirVariable, filepath.Dir(spec.Dir))); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", environmentParameter, err), env.close())
		}
	}
	if env.interpreter, err = exec.LookPath(interpreter); err != nil {
		return nil, errors.Join(fmt.Errorf("no interpreter: %w; install Python 3 with NumPy, and give the path of its program", err), env.close())
	}
	env.prepend("PATH", filepath.Dir(env.interpreter))
	return env, nil
}

// enter takes up a model's own environment, and returns its interpreter.
func (env *environment) enter(ctx context.Context, path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	root := path
	if !info.IsDir() {
		if env.unpacked, err = scratch.New("", "gantry-python-"); err != nil {
			return "", err
		}
		root = filepath.Join(env.unpacked.Path, "environment")
		if err := unpack(ctx, path, root); err != nil {
			return "", fmt.Errorf("unpack %s, which must be a folder or a .tar.gz: %w", path, err)
		}
	}
	env.variables = slices.DeleteFunc(env.variables, func(variable string) bool { return strings.HasPrefix(variable, "PYTHONHOME=") })
	env.prepend("LD_LIBRARY_PATH", filepath.Join(root, "lib"))
	for _, name := range []string{"python3", "python"} {
		if interpreter, err := exec.LookPath(filepath.Join(root, "bin", name)); err == nil {
			return interpreter, nil
		}
	}
	return "", fmt.Errorf("%s has no bin/python that can run here; make it with conda-pack, or as a virtual environment on this machine", path)
}

// prepend relies on the last value of a variable being the one that a command gets.
func (env *environment) prepend(variable, dir string) {
	env.variables = append(env.variables, variable+"="+strings.TrimSuffix(dir+":"+os.Getenv(variable), ":"))
}

func (env *environment) close() error {
	if env.unpacked == nil {
		return nil
	}
	return env.unpacked.Remove()
}

func unpack(ctx context.Context, archive, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	inflated, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	room := int64(maxEnvironmentBytes)
	for entries := tar.NewReader(inflated); ctx.Err() == nil; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if room -= header.Size; room < 0 {
			return fmt.Errorf("it holds over %d GiB, which is the limit", maxEnvironmentBytes>>30)
		}
		if err := unpackEntry(root, header, entries); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name := filepath.Clean(header.Name)
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(header.Linkname, name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, header.FileInfo().Mode().Perm()|0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	}
	return nil
}
