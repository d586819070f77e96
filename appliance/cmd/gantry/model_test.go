package main

import (
	"os"
	"path/filepath"
	"testing"

	"gantry/internal/testmodel"
)

func TestModelAddCommandLine(t *testing.T) {
	source, repository := testmodel.Checkpoint(t, testmodel.Options{}), filepath.Join(t.TempDir(), "models")
	files := t.TempDir()
	testmodel.Install(t, files, "colours", 1, testmodel.Classifier(8), "")
	testmodel.Install(t, files, "sums", 1, testmodel.Accumulator(), "")
	classifier, plain := filepath.Join(files, "colours/1/model.onnx"), filepath.Join(files, "sums/1/model.onnx")
	for _, c := range []struct {
		args  []string
		exit  int
		wrote string
	}{
		{[]string{source, "--name", "../up"}, exitUsage, ""},
		{[]string{source, "--version", "0"}, exitUsage, ""},
		{[]string{classifier, "--resize", "big"}, exitUsage, ""},
		{[]string{source, "--size", "0"}, exitUsage, ""},
		{[]string{source + ".absent"}, exitFailure, ""},
		{[]string{source}, 0, "tiny_pipeline/1"},
		{[]string{source, "--name", "ppe", "--version", "7", "--size", "320"}, 0, "ppe/7/model.onnx"},
		{[]string{source, "--name", "ppe", "--version", "7"}, exitFailure, "ppe/7/model.onnx"},
		{[]string{classifier, "--resize", "12x10", "--crop", "8", "--filter", "bicubic", "--mean", "0.1,0.2,0.3", "--std", "0.5"}, 0, "colours_classify/1"},
		{[]string{plain}, 0, "sums/1/model.onnx"},
	} {
		exit := execute(append([]string{"model", "add", "--repository", repository}, c.args...))
		_, err := os.Stat(filepath.Join(repository, c.wrote))
		if exit != c.exit || (err == nil) != (c.wrote != "") {
			t.Errorf("%q: exit %d, want %d; looking for %q: %v", c.args, exit, c.exit, c.wrote, err)
		}
	}
}
