package dataset

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

func (s *Set) readYOLO(pictures []file, root, namesFile string) error {
	labels, err := listFiles(root, ".txt")
	if err != nil {
		return fmt.Errorf("--labels: %w", err)
	}
	paired, err := pair(pictures, labels)
	if err != nil {
		return fmt.Errorf("%s: %w", root, err)
	}
	names, err := namesByFolder(paired, root, namesFile)
	if err != nil {
		return err
	}
	s.Format, s.firstUse = YOLO, map[int]string{}
	reader := &rowReader{set: s, classes: classIndex{}}
	labelledSplits, used := map[string]bool{"": true}, map[string]bool{}
	for i, path := range paired {
		if path != "" {
			labelledSplits[splitOf(pictures[i])], used[path] = true, true
		}
	}
	var background, otherSplits, orphans []string
	for i, found := range pictures {
		picture := Picture{Path: found.path, width: 1, height: 1, fractions: true}
		switch {
		case !labelledSplits[splitOf(found)]:
			otherSplits = append(otherSplits, found.path)
			continue
		case paired[i] == "":
			background = append(background, found.path)
		default:
			if picture.Objects, err = reader.read(paired[i], names[filepath.Dir(paired[i])]); err != nil {
				return err
			}
		}
		s.Pictures = append(s.Pictures, picture)
	}
	for _, label := range labels {
		if _, inUse := names[filepath.Dir(label.path)]; inUse && !used[label.path] && !isNoLabel(label) {
			orphans = append(orphans, label.path)
		}
	}
	s.Missing = len(orphans)
	s.noteEach("files that name the classes", reader.namesFiles)
	s.noteEach("pictures with no label file, taken to hold no object", background)
	s.noteEach("pictures left out because their whole split has no labels", otherSplits)
	s.noteEach("label files left out because --images lacks their pictures", orphans)
	s.noteEach("rows left out because they repeat another", reader.repeats)
	return nil
}

// isNoLabel knows the text files that tools leave among labels.
func isNoLabel(f file) bool {
	return slices.Contains([]string{"classes", "labels"}, fold(f.stem())) || strings.HasPrefix(fold(f.stem()), "readme") || splitFolder.MatchString(f.stem())
}

// Name gives a model's class names to YOLO labels that came with none.
func (s *Set) Name(names []string) error {
	for _, class := range slices.Sorted(maps.Keys(s.firstUse)) {
		if class >= len(names) || names[class] == "" {
			return fmt.Errorf("%s: the model has no class %d among its %d, which count from 0; "+
				"correct the row, or give --names the labels' own class names", s.firstUse[class], class, len(names))
		}
	}
	classes := classIndex{}.addAll(s, names)
	for _, picture := range s.Pictures {
		for i, object := range picture.Objects {
			picture.Objects[i].Class = classes[object.Class]
		}
	}
	s.notef("no data.yaml or classes.txt names the classes, so the labels' class ids are taken to be the model's")
	return nil
}

// addAll returns the index of each name, or -1 for an empty one.
func (c classIndex) addAll(s *Set, names []string) []int {
	classes := make([]int, len(names))
	for i, name := range names {
		if classes[i] = -1; name != "" {
			classes[i] = c.add(s, name)
		}
	}
	return classes
}
