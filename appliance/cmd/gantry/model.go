package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"gantry/appliance/internal/hub"
	"gantry/pipeline/convert"
)

type modelCommand struct {
	Add modelAddCommand `cmd:"" help:"Add a detector and its ensemble to a model repository."`
}

type modelAddCommand struct {
	Source     string `arg:"" help:"A YOLOv8 .pt or .onnx file, a DETR's model.safetensors or folder, or a hub name: yolov8s or detr-resnet-50."`
	Repository string `required:"" placeholder:"DIR" help:"The model repository. It is made if need be."`
	Name       string `help:"The model's name. The default is the source's."`
	Version    *int64 `placeholder:"N" help:"The version to write. The default is the next one."`
	Size       *int   `placeholder:"PX" help:"The input's longest edge for YOLOv8, or shortest for DETR. The default is the size it was trained at."`
}

func (c *modelAddCommand) options(source string) convert.Options {
	options := convert.Options{Source: source, Repository: c.Repository, Name: c.Name}
	if c.Version != nil {
		options.Version = *c.Version
	}
	if c.Size != nil {
		options.Size = *c.Size
	}
	return options
}

// Validate runs before any download.
func (c *modelAddCommand) Validate() error {
	switch {
	case c.Version != nil && *c.Version == 0:
		return errors.New("versions start at 1; leave out --version to add the next one")
	case c.Size != nil && *c.Size == 0:
		return errors.New("size is 0; leave out --size to keep the model's own")
	case c.Repository == "":
		return errors.New("--repository must name a folder")
	}
	return c.options(c.Source).Check()
}

func (c *modelAddCommand) Run(ctx context.Context) error {
	source, err := hub.Resolve(ctx, c.Source, os.Stderr)
	if err != nil {
		return err
	}
	added, err := convert.Add(ctx, c.options(source))
	if err != nil {
		return err
	}
	_, err = fmt.Printf("Added version %d of %s and %s_pipeline to %s.\n%s\n",
		added.Version, added.Name, added.Name, c.Repository, summarizeLabels(added.Labels))
	return err
}

func summarizeLabels(labels []string) string {
	const mostShown = 8
	named := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return label == "" })
	if len(named) > mostShown {
		return fmt.Sprintf("Labels: %s and %d more.", strings.Join(named[:mostShown], ", "), len(named)-mostShown)
	}
	return fmt.Sprintf("Labels: %s.", strings.Join(named, ", "))
}
