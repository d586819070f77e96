package detect

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gantry/appliance/internal/sources"
)

// maxImageBytes bounds what is read of one image file.
const maxImageBytes = 256 << 20

type kind int

const (
	imageInput kind = iota
	videoInput
	cameraInput
)

// input is one image, video or camera, or the reason why an argument names none.
type input struct {
	kind     kind
	location string // may hold a password
	source   string // the location as it is shown
	stem     string // for the names of annotated pictures
	err      error
}

// listInputs opens the folders among the arguments. Doing so before anything is written keeps annotated pictures out.
func listInputs(arguments []string) (inputs []input, skipped int) {
	for _, argument := range arguments {
		if strings.Contains(argument, "://") || sources.IsLive(argument) {
			inputs = append(inputs, urlInput(argument))
			continue
		}
		in := fileInput(argument)
		info, err := os.Stat(argument)
		switch {
		case err != nil:
			in.source, in.err = sources.Redact(argument), withoutPath(err) // it may be a mistyped URL
		case info.IsDir():
			images, others, err := listFolder(argument)
			skipped += others
			if in.err = err; err == nil {
				inputs = append(inputs, images...)
				continue
			}
		case info.Mode().IsRegular() && !isImage(argument) && !isOtherImage(argument):
			in.kind = videoInput
		}
		inputs = append(inputs, in)
	}
	return inputs, skipped
}

func fileInput(path string) input {
	return input{location: path, source: path, stem: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))}
}

func urlInput(address string) input {
	in := input{kind: videoInput, location: address, source: sources.Redact(address), stem: "camera"}
	if sources.IsLive(address) {
		in.kind = cameraInput
	}
	if parsed, err := url.Parse(in.source); err == nil && parsed.Scheme == "file" {
		in.stem = fileInput(parsed.Path).stem
	}
	return in
}

// listFolder returns the images in a folder by name, and counts its other entries.
func listFolder(dir string) (images []input, others int, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, 0, withoutPath(err)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") { // such as the ._photo.jpg that macOS leaves on a stick
			continue
		}
		path := filepath.Join(dir, entry.Name())
		// A broken link with an image's name stays in, to be reported.
		if info, err := os.Stat(path); (err != nil || info.Mode().IsRegular()) && isImage(path) {
			images = append(images, fileInput(path))
		} else {
			others++
		}
	}
	if len(images) == 0 {
		return nil, 0, errors.New("the folder holds no JPEG or PNG image; name its videos and subfolders one by one")
	}
	return images, others, nil
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

// isImage goes by the name, so that a damaged image is reported, and then by the first bytes.
func isImage(path string) bool {
	if hasExtension(path, ".jpg", ".jpeg", ".png") {
		return true
	}
	if hasExtension(path, ".mjpeg", ".mjpg") {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 4)
	_, _ = io.ReadFull(file, start) // a shorter file leaves zeros, which match nothing
	return bytes.HasPrefix(start, []byte("\xff\xd8\xff")) || string(start) == "\x89PNG"
}

// isOtherImage knows the formats that the image decoder refuses, with better advice than the video reader would give.
func isOtherImage(path string) bool {
	return hasExtension(path, ".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp")
}

func readImage(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil {
		data.Grow(int(min(info.Size(), maxImageBytes)) + bytes.MinRead)
	}
	if _, err := data.ReadFrom(io.LimitReader(file, maxImageBytes+1)); err != nil {
		return nil, withoutPath(err)
	}
	if data.Len() > maxImageBytes {
		return nil, fmt.Errorf("the file is over %d MiB; save the image smaller", maxImageBytes>>20)
	}
	return data.Bytes(), nil
}

// withoutPath strips the name of the file from an error that will be printed after that name.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
