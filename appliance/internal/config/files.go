package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gantry/internal/textfile"
)

// credentialsFolder, beside the config, holds the files that the unit's LoadCredential lines hand to the service.
const credentialsFolder = "credentials"

// credentialName matches the ways to name one of systemd's credentials.
var credentialName = regexp.MustCompile(`^(?:\$CREDENTIALS_DIRECTORY|\$\{CREDENTIALS_DIRECTORY\}|%d|/run/credentials/[^/]+)/(.+)$`)

func (r *reader) path(v *value) string { return r.resolve(v, r.text(v)) }

func (r *reader) resolve(v *value, path string) string {
	switch {
	case path == "":
		return ""
	case path == "~" || strings.HasPrefix(path, "~/"):
		home, err := os.UserHomeDir()
		if err != nil {
			r.fault(v, "this user has no home folder for ~ to stand for; give the whole path")
			return ""
		}
		return filepath.Join(home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(r.dir, path)
}

// places lists where a secret's file may be, in order. A shell has no folder of credentials, so there their sources stand in.
func (r *reader) places(v *value) (paths []string) {
	name, ordinary := v.text, true
	if match := credentialName.FindStringSubmatch(v.text); match != nil {
		if name, ordinary = match[1], false; filepath.IsAbs(v.text) {
			paths = append(paths, filepath.Clean(v.text))
		}
	} else if r.text(v) == "" {
		return nil
	}
	systemd := os.Getenv("CREDENTIALS_DIRECTORY")
	isName := filepath.IsLocal(name) && !strings.HasPrefix(name, "~/")
	switch {
	case isName && systemd != "":
		paths = append(paths, filepath.Join(systemd, name))
	case isName:
		paths = append(paths, filepath.Join(r.dir, credentialsFolder, name))
	case !ordinary && paths == nil:
		r.fault(v, "a credential's name cannot lead out of its folder")
	}
	if ordinary {
		if path := r.resolve(v, name); path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// locate returns the path of the secret's file that v names, or "" if it cannot be read. A fault leaves the name out:
// it may be the password itself, typed under password_file.
func (r *reader) locate(v *value) string {
	paths := r.places(v)
	if len(paths) == 0 || r.rulesOnly {
		return ""
	}
	sources := filepath.Join(r.dir, credentialsFolder)
	var failure error
	for _, path := range paths {
		err := readable(path)
		if err == nil {
			if name, ok := strings.CutPrefix(path, sources+"/"); ok {
				r.notes.add(v, fmt.Sprintf("read from %s; under systemd the unit needs LoadCredential=%s:%[1]s", path, name))
			}
			return path
		}
		if failure == nil || !errors.Is(err, fs.ErrNotExist) {
			failure = err
		}
		if _, unseen := os.Stat(path); unseen == nil {
			break // another file of that name must not stand in for this one
		}
	}
	const handOver = "hand it to the service with LoadCredential="
	denied := errors.Is(failure, fs.ErrPermission)
	switch {
	case denied && r.checking && errors.Is(readable(sources+"/."), fs.ErrPermission):
		r.notes.skip(v, "not checked, as this user may not read "+sources+"; run the check with sudo")
	case denied:
		r.fault(v, "cannot read that file: %v; run this with sudo, or %s", failure, handOver)
	case credentialName.MatchString(v.text):
		r.fault(v, "cannot read that credential: %v; put it in %s, and %s", failure, sources, handOver)
	default:
		r.fault(v, "cannot read that file: %v; a relative path starts from systemd's credentials, or else from %s", failure, r.dir)
	}
	return ""
}

// readable refuses a pipe or a device, which could stall a reload. Its error leaves the path out.
func readable(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a plain file")
	}
	if err == nil {
		var file *os.File
		if file, err = os.Open(path); err == nil {
			return file.Close()
		}
	}
	return errors.Unwrap(err)
}

// file returns the text of the secret's file that v names, or "" if there is none.
func (r *reader) file(v *value, read func(string, int64) (string, error), limit int64) string {
	path := r.locate(v)
	if path == "" {
		return ""
	}
	text, err := read(path, limit)
	switch {
	case err != nil:
		r.fault(v, "%v", err)
	case strings.TrimSpace(text) == "":
		r.fault(v, "%s is empty", path)
	default:
		return text
	}
	return ""
}

// pem takes any bytes, and leaves it to the PEM parser to say what is missing.
func (r *reader) pem(v *value) string {
	return r.file(v, func(path string, limit int64) (string, error) {
		data, err := textfile.Bytes(path, limit)
		return textfile.Decode(data), err
	}, maxPEMBytes)
}
