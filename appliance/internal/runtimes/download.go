package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

const (
	licenceNotice = "These are NVIDIA's libraries, and NVIDIA's licences apply to their use. Each comes with its licence.\n"
	guideName     = "gantry-runtime.txt"
)

// DownloadOptions say what to fetch for another machine.
type DownloadOptions struct {
	Target   Target
	TensorRT bool
	Folder   string
	Progress io.Writer
}

// Download fills a folder with all that Install needs, and returns a summary for the user. Wheels that are there
// and whole stay, so a download that broke off goes on from the wheel that it had reached.
func Download(ctx context.Context, options DownloadOptions) (string, error) {
	summary, err := published().download(ctx, options)
	return summary, explain(err, "name another folder")
}

func (c catalogue) download(ctx context.Context, o DownloadOptions) (string, error) {
	sets, err := c.fitting(o.Target, o.TensorRT)
	if err != nil {
		return "", err
	}
	chosen, command := sets[0], "sudo gantry runtime install --from FOLDER"
	wheels := append(slices.Clone(chosen.wheels), c.onnxRuntime)
	if o.TensorRT {
		wheels, command = append(wheels, chosen.tensorRT), command+" --tensorrt"
	}
	folder, err := filepath.Abs(o.Folder)
	if err != nil {
		return "", err
	}
	place, err := enter(folder)
	if err != nil {
		return "", err
	}
	defer place.leave()
	if chosen.cuda != 0 {
		fmt.Fprint(o.Progress, licenceNotice)
	}
	if err := fetchMissing(ctx, place, wheels, o.Progress); err != nil {
		return "", err
	}
	guide := fmt.Sprintf("Copy this folder to the machine, and there run:\n  %s\n", command)
	if err := writeFile(filepath.Join(folder, guideName), fmt.Appendf(nil, "Libraries for Gantry on %s.\n%s", o.Target, guide)); err != nil {
		return "", err
	}
	size, _ := sizes(wheels)
	return fmt.Sprintf("%s holds %s for %s: %s.\n%s", o.Folder, chosen, o.Target, formatSize(size), guide), flush(folder)
}

func fetchMissing(ctx context.Context, place *workplace, wheels []wheel, out io.Writer) error {
	wheels = slices.DeleteFunc(slices.Clone(wheels), func(w wheel) bool {
		there := hasContent(ctx, filepath.Join(place.dir, w.file), w.size, w.hash)
		if there {
			fmt.Fprintf(out, "%s is there already\n", w)
		}
		return there
	})
	if len(wheels) == 0 {
		return nil
	}
	total, largest := sizes(wheels)
	if err := place.checkRoom(total + largest); err != nil { // pip holds a wheel twice
		return err
	}
	client, err := findPip(ctx, out)
	if err != nil {
		return err
	}
	for _, w := range wheels {
		path, err := client.fetch(ctx, w, place.scratch)
		if errors.Is(err, errFetch) {
			return fmt.Errorf("%w; run the command again to go on from here", err)
		} else if err != nil {
			return err
		}
		_ = os.Chmod(path, 0o644)           // a FAT stick has no modes
		if err := flush(path); err != nil { // the stick may be pulled as soon as the command ends
			return err
		}
		if err := os.Rename(path, filepath.Join(place.dir, w.file)); err != nil {
			return err
		}
	}
	return nil
}

func sizes(wheels []wheel) (total, largest int64) {
	for _, w := range wheels {
		total, largest = total+w.size, max(largest, w.size)
	}
	return total, largest
}
