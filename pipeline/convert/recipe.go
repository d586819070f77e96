package convert

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gantry/pipeline/backend/builtin"
	"gantry/pipeline/internal/graph"
	"gantry/pipeline/internal/yolo"
)

const usualCrop = 224

// parseSides reads "256", which gives a height of 0, or "320x240". Empty text gives zeros.
func parseSides(flag, text string) (width, height int, err error) {
	if text == "" {
		return 0, 0, nil
	}
	first, second, both := strings.Cut(strings.ToLower(text), "x")
	width, _ = strconv.Atoi(strings.TrimSpace(first))
	height, _ = strconv.Atoi(strings.TrimSpace(second))
	if width < 1 || both && height < 1 || max(width, height) > 2*maxSize {
		return 0, 0, fmt.Errorf("%s is %.40q, must be pixels from 1 to %d, such as 256, or a width and height, such as 320x240", flag, text, 2*maxSize)
	}
	return width, height, nil
}

// chooseRecipe takes each setting from the options, else from the graph, else from how such networks are mostly trained.
func chooseRecipe(model *graph.Model, f form, options Options) (builtin.Classifier, error) {
	mean, std := []float64{0.485, 0.456, 0.406}, []float64{0.229, 0.224, 0.225} // ImageNet's
	switch {
	case yolo.IsClassifier(model):
		mean, std = []float64{0}, []float64{1}
	case f.grey:
		mean, std = []float64{0.449}, []float64{0.226}
	}
	recipe := builtin.Classifier{
		Format: builtin.ClassifierFormat, Filter: cmp.Or(options.Filter, builtin.FilterBilinear),
		Mean: perChannel(options.Mean, mean), Std: perChannel(options.Std, std), Order: f.order, Outputs: f.outputs, Scores: f.scores,
	}
	if err := chooseSizes(&recipe, model, f, options); err != nil {
		return recipe, err
	}
	return recipe, recipe.Check()
}

func perChannel(given, usual []float64) []float64 {
	if len(given) == 0 {
		given = usual
	}
	if len(given) == 1 {
		return slices.Repeat(given, 3)
	}
	return given
}

func chooseSizes(recipe *builtin.Classifier, model *graph.Model, f form, options Options) error {
	resizeWidth, resizeHeight, resizeErr := parseSides("resize", options.Resize)
	width, height, cropErr := parseSides("crop", options.Crop)
	if err := cmp.Or(resizeErr, cropErr); err != nil {
		return err
	}
	width = cmp.Or(width, options.Size)
	height = cmp.Or(height, width)
	exportWidth, exportHeight := yolo.ExportSize(model)
	switch {
	case width != 0 && (cmp.Or(f.width, width) != width || cmp.Or(f.height, height) != height):
		return fmt.Errorf("this export works only at %dx%d; leave out --crop and --size", cmp.Or(f.width, width), cmp.Or(f.height, height))
	case width != 0:
	case f.width != 0 || f.height != 0:
		width, height = cmp.Or(f.width, f.height), cmp.Or(f.height, f.width)
	case resizeHeight != 0:
		width, height = resizeWidth, resizeHeight
	case exportWidth != 0:
		width, height = exportWidth, exportHeight
	case resizeWidth != 0:
		return errors.New("this network takes any size, so --resize needs --crop too")
	default:
		width, height = usualCrop, usualCrop
	}
	recipe.Width, recipe.Height = width, height
	switch {
	case resizeHeight != 0:
		recipe.ResizeWidth, recipe.ResizeHeight = resizeWidth, resizeHeight
	case resizeWidth != 0:
		recipe.ShorterSide = resizeWidth
	case width != height:
		recipe.ResizeWidth, recipe.ResizeHeight = width, height
	case yolo.IsClassifier(model):
		recipe.ShorterSide = width
	default:
		recipe.ShorterSide = usualResize(width)
	}
	return nil
}

// usualResize crops 7/8 of the shorter side, as 224 of 256, but takes off at most 32 pixels, as in 480 of 512.
// Thumbnails are used whole.
func usualResize(crop int) int {
	const thumbnail, mostMargin = 64, 32
	if crop <= thumbnail {
		return crop
	}
	return min(int(math.Round(float64(crop)*8/7)), crop+mostMargin)
}

// describePreprocessing is a recipe in the words of the flags that set it.
func describePreprocessing(c builtin.Classifier) string {
	sides := func(width, height int) string { return fmt.Sprintf("%dx%d", width, height) }
	list := func(v []float64) string { return fmt.Sprintf("%g,%g,%g", v[0], v[1], v[2]) }
	resize, crop := strconv.Itoa(c.ShorterSide), strconv.Itoa(c.Width)
	if c.ShorterSide == 0 {
		resize = sides(c.ResizeWidth, c.ResizeHeight)
	}
	if c.Width != c.Height {
		crop = sides(c.Width, c.Height)
	}
	return fmt.Sprintf("--resize %s --crop %s --filter %s --mean %s --std %s", resize, crop, c.Filter, list(c.Mean), list(c.Std))
}

// warnOfNewRecipe catches flags that were given for the last version and forgotten for this one.
func (a *addition) warnOfNewRecipe() {
	versions, _ := a.versions(rolePreprocess) // chooseVersion has reported any fault
	if a.network.kind != Classifier || len(versions) == 0 {
		return
	}
	last := slices.Max(versions)
	earlier, err := builtin.ReadClassifier(a.path(rolePreprocess, formatVersion(last)))
	if err == nil && describePreprocessing(earlier) != describePreprocessing(a.network.recipe) {
		a.network.warnings = append(a.network.warnings, fmt.Sprintf("version %d has another recipe: %s", last, describePreprocessing(earlier)))
	}
}
