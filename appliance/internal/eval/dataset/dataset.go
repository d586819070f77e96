// Package dataset reads COCO and YOLO-format labels, and pairs them with the pictures in a folder. It opens no picture.
package dataset

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The values of Set.Format.
const (
	COCO = "coco"
	YOLO = "yolo"
)

const (
	maxClasses = 100_000
	// maxListed is how many names a note spells out.
	maxListed = 5
)

// Set is labelled pictures.
type Set struct {
	Format string
	// Classes are the names that Object.Class indexes. YOLO labels that came with none have none until Name is called.
	Classes []string
	// Pictures are in the order that breaks ties between scores.
	Pictures []Picture
	// Missing counts the labelled pictures that the folder lacks, and LeftOut the folder's pictures that are not scored.
	Missing, LeftOut int
	// Notes tell the user what was assumed or left out.
	Notes []string

	// firstUse has the file and line that first uses each class id, while the classes have no names.
	firstUse map[int]string
}

// Picture is a file and all the objects in it.
type Picture struct {
	Path    string
	Objects []Object
	// width and height are what the objects were measured on: 1 for fractions, and 0 if the labels do not say.
	width, height float64
	fractions     bool
}

// Object is one labelled box.
type Object struct {
	Class int
	// Box is left, top, width and height.
	Box  [4]float64
	Area float64
	// Crowd marks a region in which detections are neither right nor wrong.
	Crowd bool
}

// Read takes a COCO file, a folder of YOLO labels, or the file that names their classes. names may be empty.
func Read(images, labels, names string) (*Set, error) {
	info, err := os.Stat(labels)
	if err != nil {
		return nil, fmt.Errorf("--labels: %w", err)
	}
	s := &Set{}
	pictures, err := s.listPictures(images)
	if err != nil {
		return nil, fmt.Errorf("--images: %w", err)
	}
	switch {
	case info.IsDir():
		err = s.readFolder(pictures, labels, names)
	case hasExtension(labels, ".yaml", ".yml", ".txt", ".names"):
		err = s.readDescribed(pictures, images, labels, names)
	case names != "":
		err = errors.New("--names is for YOLO labels; a COCO file names its own categories")
	default:
		err = s.readCOCO(pictures, labels)
	}
	if err != nil {
		return nil, err
	}
	if s.Objects() == 0 {
		return nil, fmt.Errorf("%s labels no object in any of the %d pictures, so there is nothing to score", labels, len(s.Pictures))
	}
	s.LeftOut = len(pictures) - len(s.Pictures)
	return s, nil
}

// readFolder takes YOLO labels, or else the only JSON file, which is how Roboflow exports COCO.
func (s *Set) readFolder(pictures []file, dir, names string) error {
	err := s.readYOLO(pictures, dir, names)
	if !errors.Is(err, errUnpaired) {
		return err
	}
	if found, _ := listFiles(dir, ".json"); len(found) == 1 && names == "" { // the folder has just been read without fault
		s.notef("the labels are those of %s", found[0].path)
		return s.readCOCO(pictures, found[0].path)
	}
	return err
}

// readDescribed looks for the labels that a data.yaml or classes.txt belongs to: where Ultralytics would, then near it.
func (s *Set) readDescribed(pictures []file, images, description, names string) (err error) {
	if names == "" {
		names = description
	}
	folders := []string{filepath.Dir(description), images}
	if whole, err := filepath.Abs(images); err == nil {
		if at := strings.LastIndex(whole+"/", "/images/"); at >= 0 {
			folders = slices.Insert(folders, 0, whole[:at]+"/labels"+whole[at+len("/images"):])
		}
	}
	for _, dir := range folders {
		if err = s.readYOLO(pictures, dir, names); !errors.Is(err, errUnpaired) && !isMissing(dir) {
			return err
		}
	}
	return fmt.Errorf("%w in %s; give --labels their folder, and --names this file", errUnpaired, strings.Join(folders, " or "))
}

// Objects counts those that are to be found, which crowds are not.
func (s *Set) Objects() (count int) {
	for _, picture := range s.Pictures {
		for _, object := range picture.Objects {
			if !object.Crowd {
				count++
			}
		}
	}
	return count
}

func (s *Set) notef(format string, values ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, values...))
}

// noteEach counts the names after a text, unless there are none.
func (s *Set) noteEach(text string, names []string) {
	if len(names) > 0 {
		s.notef("%s: %d (%s)", text, len(names), List(names))
	}
}

// List quotes the first few names.
func List(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), maxListed)] {
		shown = append(shown, fmt.Sprintf("%.200q", name))
	}
	if len(names) > maxListed {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}

// classIndex gives classes of one name one index, since a model's classes are matched by name.
type classIndex map[string]int

func (c classIndex) add(s *Set, name string) int {
	if _, known := c[name]; !known {
		c[name] = len(s.Classes)
		s.Classes = append(s.Classes, name)
	}
	return c[name]
}
