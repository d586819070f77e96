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
	Add modelAddCommand `cmd:"" help:"Add a detector or classifier with its ensemble, or any ONNX model, to a model repository."`
}

type modelAddCommand struct {
	Source     string `arg:"" help:"A YOLOv8 or YOLO11 .pt file, an .onnx file, a DETR's model.safetensors or folder, or a hub name: yolov8s or detr-resnet-50."`
	Repository string `required:"" placeholder:"DIR" help:"The model repository. It is made if need be."`
	Name       string `help:"The model's name. The default is the source's."`
	Version    *int64 `placeholder:"N" help:"The version to write. The default is the next one."`
	Size       *int   `placeholder:"PX" help:"The input's longest edge for YOLO, or shortest for DETR. The default is the size it was trained at."`
	Canary     bool   `help:"Hold the version back from service, to try it with \"gantry canary\"."`

	Labels string    `group:"Classifiers" placeholder:"FILE" help:"The classes' names, one on each line. The default is the ONNX metadata's, or numbers."`
	Resize string    `group:"Classifiers" placeholder:"PX|WxH" help:"The shorter side, or the size, to resize to. The default is 256 for a crop of 224, and 512 for 480."`
	Crop   string    `group:"Classifiers" placeholder:"PX|WxH" help:"The centre crop. The default is the network's input, or 224 if that is free."`
	Filter string    `group:"Classifiers" placeholder:"NAME" help:"The resize's filter: bilinear (the default) or bicubic."`
	Mean   []float64 `group:"Classifiers" placeholder:"R,G,B" help:"What to subtract from levels of 0 to 1. The default is ImageNet's."`
	Std    []float64 `group:"Classifiers" placeholder:"R,G,B" help:"What then to divide by. The default is ImageNet's."`
}

func (c *modelAddCommand) options(source string) convert.Options {
	options := convert.Options{
		Source: source, Repository: c.Repository, Name: c.Name, Canary: c.Canary,
		Labels: c.Labels, Resize: c.Resize, Crop: c.Crop, Filter: c.Filter, Mean: c.Mean, Std: c.Std,
	}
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
	for _, warning := range added.Warnings {
		fmt.Fprintf(os.Stderr, "Warning: %s.\n", warning)
	}
	text := describeAdded(added, c.Repository)
	if c.Canary {
		text += fmt.Sprintf("It is held back. Try it with: gantry canary start %s\n", added.Name)
	}
	_, err = fmt.Print(text)
	return err
}

func describeAdded(added convert.Added, repository string) string {
	if added.Kind == convert.Plain {
		return fmt.Sprintf("Added version %d of %s to %s, as a plain model with no ensemble: %s.\nClients can send it tensors, but cameras cannot run it.\n",
			added.Version, added.Name, repository, added.WhyPlain)
	}
	text := fmt.Sprintf("Added version %d of %s and %s_pipeline to %s.\n", added.Version, added.Name, added.Name, repository)
	if added.Kind == convert.Classifier {
		text += fmt.Sprintf("It is a classifier. Its recipe must be the one it was validated with: %s\n", added.Recipe)
	}
	return text + summarizeLabels(added.Labels) + "\n"
}

func summarizeLabels(labels []string) string {
	const mostShown = 8
	named := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return label == "" })
	if len(named) > mostShown {
		return fmt.Sprintf("Labels: %s and %d more.", strings.Join(named[:mostShown], ", "), len(named)-mostShown)
	}
	return fmt.Sprintf("Labels: %s.", strings.Join(named, ", "))
}
