package dataset

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

func (s *Set) readCOCO(pictures []file, labels string) error {
	f, err := parseCOCO(labels)
	if err != nil {
		return err
	}
	s.Format = COCO
	classes, err := f.classes(s)
	if err != nil {
		return err
	}
	objects, err := f.objects(s, classes)
	if err != nil {
		return err
	}
	slices.SortStableFunc(f.images, func(a, b entry[cocoImage]) int { return a.value.ID.compare(b.value.ID) })
	paths, err := f.locate(pictures)
	if err != nil {
		return err
	}
	var missing, unlisted []string
	used := map[string]bool{}
	for i, e := range f.images {
		image := e.value
		if paths[i] == "" {
			missing = append(missing, image.FileName)
			continue
		}
		used[paths[i]] = true
		picture := Picture{Path: paths[i], Objects: objects[image.ID.text]}
		if image.Width > 0 && image.Height > 0 {
			picture.width, picture.height = float64(image.Width), float64(image.Height)
		}
		s.Pictures = append(s.Pictures, picture)
	}
	if len(s.Pictures) == 0 {
		return fmt.Errorf("none of the pictures that %s lists (%s) is in --images", labels, List(missing))
	}
	for _, picture := range pictures {
		if !used[picture.path] {
			unlisted = append(unlisted, picture.path)
		}
	}
	s.Missing = len(missing)
	s.noteEach("labelled pictures left out because --images lacks them", missing)
	s.noteEach("pictures left out because the labels do not list them", unlisted)
	return nil
}

// classes names the set's classes, and returns them by category id.
func (f *cocoFile) classes(s *Set) (map[string]int, error) {
	classes, index := map[string]int{}, classIndex{}
	for _, e := range f.categories {
		name := strings.TrimSpace(e.value.Name.text)
		switch class, taken := classes[e.value.ID.text]; {
		case e.value.ID.text == "" || name == "":
			return nil, f.faultf(e.place, "a category needs an id and a name")
		case taken && s.Classes[class] != name:
			return nil, f.faultf(e.place, "the id %.40q is also that of %.80q", e.value.ID.text, s.Classes[class])
		case len(classes) == maxClasses:
			return nil, f.faultf(e.place, "there are over %d categories", maxClasses)
		}
		classes[e.value.ID.text] = index.add(s, name)
	}
	return classes, nil
}

// objects returns the annotations by image id. Like pycocotools it drops those of no image, as left by trimming that list.
func (f *cocoFile) objects(s *Set, classes map[string]int) (map[string][]Object, error) {
	objects := map[string][]Object{}
	for _, e := range f.images {
		if _, taken := objects[e.value.ID.text]; taken {
			return nil, f.faultf(e.place, "another image has the id %.40q too", e.value.ID.text)
		} else if e.value.ID.text == "" || e.value.FileName == "" {
			return nil, f.faultf(e.place, "an image needs an id and a file_name")
		}
		objects[e.value.ID.text] = nil
	}
	var strays []entry[cocoAnnotation]
	largest := 0.0
	for _, e := range f.annotations {
		a := e.value
		class, named := classes[a.Category.text]
		switch _, listed := objects[a.Image.text]; {
		case a.Image.text == "":
			return nil, f.faultf(e.place, "image_id is missing")
		case !listed:
			strays = append(strays, e)
			continue
		case !named:
			return nil, f.faultf(e.place, "category_id %.40q is not among the categories", a.Category.text)
		case len(a.Box) != 4 || slices.Contains(a.Box, nil):
			return nil, f.faultf(e.place, "bbox needs 4 numbers: left, top, width and height in pixels")
		case *a.Box[2] < 0 || *a.Box[3] < 0 || a.Area != nil && *a.Area < 0:
			return nil, f.faultf(e.place, "the width, height or area is negative; bbox is left, top, width and height in pixels")
		case a.Crowd != 0 && a.Crowd != 1:
			return nil, f.faultf(e.place, "iscrowd is %g, must be 0 or 1", a.Crowd)
		}
		object := Object{Class: class, Crowd: a.Crowd == 1}
		for i, value := range a.Box {
			object.Box[i], largest = float64(*value), max(largest, float64(*value))
		}
		if object.Area = object.Box[2] * object.Box[3]; a.Area != nil && *a.Area > 0 {
			object.Area = float64(*a.Area)
		}
		objects[a.Image.text] = append(objects[a.Image.text], object)
	}
	if len(strays) > 0 {
		first := f.faultf(strays[0].place, "image_id %.40q is not among the images", strays[0].value.Image.text)
		if len(strays) == len(f.annotations) {
			return nil, first
		}
		s.notef("annotations left out because they have no image: %d (the first is %v)", len(strays), first)
	}
	if largest <= 1 {
		return nil, f.faultf(f.annotations[0].place, "no bbox has a value above 1; COCO boxes are in pixels, not in fractions of the picture")
	}
	return objects, nil
}

// locate returns each image's file, or "". A file_name may start with folders of the labeller's machine, or lack ours.
func (f *cocoFile) locate(pictures []file) ([]string, error) {
	byName := map[string][]file{}
	for _, picture := range pictures {
		byName[fold(picture.name())] = append(byName[fold(picture.name())], picture)
	}
	paths, fits, owners := make([]string, len(f.images)), make([]int, len(f.images)), map[string]int{}
	for i, e := range f.images {
		parts := strings.Split(path.Clean(strings.ReplaceAll(e.value.FileName, `\`, "/")), "/")
		var best []string
		for _, picture := range byName[fold(parts[len(parts)-1])] {
			if fit := fitOf(parts, picture); fit > fits[i] {
				best, fits[i] = []string{picture.path}, fit
			} else if fit > 0 && fit == fits[i] {
				best = append(best, picture.path)
			}
		}
		if len(best) > 1 {
			return nil, f.faultf(e.place, "%.200q could be any of %s; give --images the folder of one", e.value.FileName, List(best))
		} else if len(best) == 1 {
			paths[i] = best[0]
			if owner, taken := owners[paths[i]]; !taken || fits[i] > fits[owner] {
				owners[paths[i]] = i
			}
		}
	}
	for i, found := range paths {
		if owner := owners[found]; found != "" && owner != i {
			if fits[i] == fits[owner] {
				return nil, f.faultf(f.images[i].place, "images[%d] stands for %s too; list each picture once", f.images[owner].index, found)
			}
			paths[i] = ""
		}
	}
	return paths, nil
}

// fitOf ranks how well a file_name names a picture. It is 0 if the two are in different subfolders.
func fitOf(parts []string, picture file) int {
	common := commonEnd(parts, picture.parts)
	if common < min(len(parts), picture.depth) {
		return 0
	}
	fit := 4 * common
	if len(parts) == picture.depth {
		fit += 2
	}
	if parts[len(parts)-1] == picture.name() {
		fit++
	}
	return fit
}
