package repository

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	onnxBackend   = "onnxruntime"
	planBackend   = "tensorrt"
	pythonBackend = "python"
)

// format is a kind of model file, for which any one of the three names implies the others.
type format struct{ backend, platform, file string }

var formats = []format{
	{onnxBackend, "onnxruntime_onnx", "model.onnx"},
	{planBackend, "tensorrt_plan", "model.plan"},
	{pythonBackend, "", "model.py"},
}

// format works out the backend, platform and file from whichever of them is known.
func (c *config) format(versionDir string) (format, error) {
	given := format{c.GetBackend(), c.GetPlatform(), c.GetDefaultModelFilename()}
	unnamed := given.backend == "" && given.platform == ""
	for _, f := range formats {
		file := cmp.Or(given.file, f.file)
		if given.backend == f.backend || given.platform != "" && given.platform == f.platform ||
			unnamed && filepath.Ext(file) == filepath.Ext(f.file) && exists(filepath.Join(versionDir, file)) {
			return format{f.backend, f.platform, file}, nil
		}
	}
	switch {
	case given.backend != "":
		return given, nil
	case given.platform != "":
		return format{}, c.at("platform").errorf("platform %q is not supported; export the model to ONNX", given.platform)
	}
	return format{}, fmt.Errorf("%s names no backend, and %s has no %s", c.path, versionDir, cmp.Or(given.file, formats[0].file))
}

// modelFiles lists the files to try in turn, and never none. A plan loads only on the kind of card that it was built
// for, so trying those of cc_model_filenames finds this card's. Any other file runs anywhere, so the default comes first.
func (c *config) modelFiles(versionDir string) []string {
	capability := func(card string) float64 {
		number, _ := strconv.ParseFloat(card, 64) // one that is no number comes last
		return number
	}
	cards := sortedKeys(c.GetCcModelFilenames())
	slices.SortStableFunc(cards, func(a, b string) int { return cmp.Compare(capability(b), capability(a)) })
	var files []string
	for _, card := range cards {
		if file := c.GetCcModelFilenames()[card]; file != "" && !slices.Contains(files, file) && exists(filepath.Join(versionDir, file)) {
			files = append(files, file)
		}
	}
	usual := c.GetDefaultModelFilename()
	switch present := exists(filepath.Join(versionDir, usual)); {
	case len(files) == 0, present && c.GetBackend() != planBackend:
		return []string{usual}
	case present && !slices.Contains(files, usual):
		return append(files, usual)
	}
	return files
}
