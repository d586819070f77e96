package repository

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"gantry/internal/tritonpb/configpb"
)

const ensemblePlatform = "ensemble"

// config is a config.pbtxt, with its text so that errors can give a line.
type config struct {
	*configpb.ModelConfig
	path, text string
}

// format is a kind of model file, for which any one of the three names implies the others.
type format struct{ backend, platform, file string }

var formats = []format{
	{"onnxruntime", "onnxruntime_onnx", "model.onnx"},
	{"tensorrt", "tensorrt_plan", "model.plan"},
}

var (
	// prototext has its position only in the message, and varies the spaces in that on purpose.
	parserMessage = regexp.MustCompile(`(?s)\(line (\d+):\d+\):.(.*)`)
	// A token is a comment, a string, a word or a bracket.
	token = regexp.MustCompile(`#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\w+|[{}<>]`)
)

func parseConfig(path, text string) (*config, error) {
	c := &config{ModelConfig: &configpb.ModelConfig{}, path: path, text: text}
	err := prototext.Unmarshal([]byte(text), c.ModelConfig)
	if err == nil {
		return c, nil
	}
	if match := parserMessage.FindStringSubmatch(err.Error()); match != nil {
		return nil, fmt.Errorf("%s:%s: %s", path, match[1], match[2])
	}
	lastLine := strings.Count(strings.TrimRight(text, "\n"), "\n") + 1
	if strings.Contains(err.Error(), "unexpected EOF") {
		return nil, fmt.Errorf("%s:%d: the file ends too early; look for a bracket or quote that is not closed", path, lastLine)
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

// place returns "path:line" for a top-level field, or for the last of the names and strings that follow it in turn.
// If the text has no such field, it returns the path alone.
func (c *config) place(field string, following ...string) string {
	wanted := append([]string{field}, following...)
	place, depth, matched := c.path, 0, 0
	for _, span := range token.FindAllStringIndex(c.text, -1) {
		switch word := c.text[span[0]:span[1]]; {
		case word == "{" || word == "<":
			depth++
		case word == "}" || word == ">":
			depth--
		case matched == 0 && depth == 0 && word == field, matched > 0 && strings.Trim(word, `"'`) == wanted[matched]:
			place = fmt.Sprintf("%s:%d", c.path, strings.Count(c.text[:span[0]], "\n")+1)
			if matched++; matched == len(wanted) {
				return place
			}
		}
	}
	return place
}

func (c *config) isEnsemble() bool { return c.GetEnsembleScheduling() != nil }

// check finds the faults that do not depend on a version's files. It returns the settings that have no effect.
func (c *config) check(folderName string) (warnings []string, err error) {
	if name := c.GetName(); name != "" && name != folderName {
		return nil, fmt.Errorf("%s: name is %q, but the folder is %q; make them equal, or remove the name",
			c.place("name"), name, folderName)
	}
	if c.GetMaxBatchSize() < 0 {
		return nil, fmt.Errorf("%s: max_batch_size is %d, and must be 0 or more", c.place("max_batch_size"), c.GetMaxBatchSize())
	}
	for _, group := range c.GetInstanceGroup() {
		if group.GetCount() < 0 {
			return nil, fmt.Errorf("%s: count is %d, and must be 1 or more", c.place("instance_group", "count"), group.GetCount())
		}
	}
	if err := cmp.Or(c.checkPlatform(), c.checkFileNames()); err != nil {
		return nil, err
	}
	return c.checkSettings()
}

func (c *config) checkPlatform() error {
	platform, backend := c.GetPlatform(), c.GetBackend()
	switch {
	case platform == ensemblePlatform && !c.isEnsemble():
		return fmt.Errorf("%s: an ensemble needs ensemble_scheduling", c.place("platform"))
	case c.isEnsemble() && (backend != "" || platform != "" && platform != ensemblePlatform):
		return fmt.Errorf(`%s: ensemble_scheduling needs platform "ensemble" and no backend`, c.place("ensemble_scheduling"))
	case c.isEnsemble() && len(c.GetInstanceGroup()) > 0:
		return fmt.Errorf("%s: an ensemble has no instances; set instance_group in its steps", c.place("instance_group"))
	}
	for _, f := range formats {
		if platform != "" && backend != "" && (platform == f.platform) != (backend == f.backend) {
			return fmt.Errorf("%s: platform %q does not go with backend %q; remove one of them", c.place("platform"), platform, backend)
		}
	}
	return nil
}

func (c *config) checkFileNames() error {
	if name := c.GetDefaultModelFilename(); name != "" && !filepath.IsLocal(name) {
		return fmt.Errorf("%s: default_model_filename %q must lie inside the version's folder", c.place("default_model_filename"), name)
	}
	for _, output := range c.GetOutput() {
		if name := output.GetLabelFilename(); name != "" && !filepath.IsLocal(name) {
			return fmt.Errorf("%s: label_filename %q must lie inside the model's folder",
				c.place("output", output.GetName(), "label_filename"), name)
		}
	}
	return nil
}

// format works out the backend, platform and file from whichever of them is known.
func (c *config) format(versionDir string) (format, error) {
	given := format{c.GetBackend(), c.GetPlatform(), c.GetDefaultModelFilename()}
	unnamed := given.backend == "" && given.platform == ""
	for _, f := range formats {
		file := cmp.Or(given.file, f.file)
		if given.backend == f.backend || given.platform == f.platform ||
			unnamed && filepath.Ext(file) == filepath.Ext(f.file) && exists(filepath.Join(versionDir, file)) {
			return format{f.backend, f.platform, file}, nil
		}
	}
	switch {
	case given.backend != "":
		return given, nil
	case given.platform != "":
		return format{}, fmt.Errorf("%s: platform %q is not supported; export the model to ONNX", c.place("platform"), given.platform)
	}
	return format{}, fmt.Errorf("%s names no backend, and %s has no %s", c.path, versionDir, cmp.Or(given.file, formats[0].file))
}
