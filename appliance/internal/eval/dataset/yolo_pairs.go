package dataset

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
)

var (
	errUnpaired = errors.New("no picture has a .txt label file of its name")

	splitFolder = regexp.MustCompile(`(?i)^(train|training|val|valid|validation|test|testing)[-_\d]*$`)
)

// folders knows which folders of labels go with which of pictures: each with those whose path ends most like its own.
// So val/1.jpg, which is background, never takes train/1.txt.
type folders struct {
	// paths lack the parts "images" and "labels", in which the two trees differ.
	paths map[string][]string
	// nearest is how alike the most similar folder on the other side is.
	nearest map[string]int
}

func newFolders() folders { return folders{map[string][]string{}, map[string]int{}} }

func (f folders) add(member file) {
	if dir := filepath.Dir(member.path); f.paths[dir] == nil {
		f.paths[dir] = slices.DeleteFunc(slices.Clone(member.parts[:len(member.parts)-1]), isTreeName)
	}
}

func isTreeName(part string) bool { return fold(part) == "images" || fold(part) == "labels" }

// pair returns each picture's label file, or "".
func pair(pictures, labels []file) ([]string, error) {
	byStem := map[string][]file{}
	for _, label := range labels {
		byStem[fold(label.stem())] = append(byStem[fold(label.stem())], label)
	}
	namesakes := func(picture file) []file {
		return slices.Concat(byStem[fold(picture.stem())], byStem[fold(picture.name())])
	}
	ours, theirs := newFolders(), newFolders()
	for _, picture := range pictures {
		ours.add(picture)
		for _, label := range namesakes(picture) {
			theirs.add(label)
		}
	}
	for dir, path := range ours.paths {
		for other, otherPath := range theirs.paths {
			common := commonEnd(path, otherPath)
			ours.nearest[dir], theirs.nearest[other] = max(ours.nearest[dir], common), max(theirs.nearest[other], common)
		}
	}
	paired, owners := make([]string, len(pictures)), map[string]string{}
	for i, picture := range pictures {
		dir := filepath.Dir(picture.path)
		found := slices.DeleteFunc(namesakes(picture), func(label file) bool {
			other := filepath.Dir(label.path)
			return commonEnd(ours.paths[dir], theirs.paths[other]) < max(ours.nearest[dir], theirs.nearest[other])
		})
		if at := slices.IndexFunc(found, func(label file) bool { return label.stem() == picture.stem() }); at >= 0 {
			stem := found[at].stem()
			found = slices.DeleteFunc(found, func(label file) bool { return label.stem() != stem })
		}
		if len(found) == 0 {
			continue
		}
		if len(found) > 1 {
			return nil, fmt.Errorf("both %s and %s could label %s; give --labels the folder of one", found[0].path, found[1].path, picture.path)
		}
		paired[i] = found[0].path
		if owner, taken := owners[paired[i]]; taken && filepath.Dir(owner) != dir {
			return nil, fmt.Errorf("%s could label both %s and %s; give --images the folder of one", paired[i], owner, picture.path)
		}
		owners[paired[i]] = picture.path
	}
	if len(owners) == 0 {
		return nil, errUnpaired
	}
	return paired, nil
}

// splitOf returns the picture's folder up to a part such as train or test, or "" if there is none under --images.
func splitOf(picture file) string {
	for end := len(picture.parts) - picture.depth + 1; end < len(picture.parts); end++ {
		if splitFolder.MatchString(picture.parts[end-1]) {
			return filepath.Join(picture.parts[:end]...)
		}
	}
	return ""
}
