package detr

import (
	"crypto/sha256"
	_ "embed" // for cocoLabels
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// cocoLabels has a line for each of COCO's 91 category ids. The 11 that COCO never annotated are empty.
//
//go:embed coco_labels.txt
var cocoLabels string

// publishedClassifier is the SHA-256 of the last layer's weights in facebook/detr-resnet-50.
const publishedClassifier = "466d829de0de3cefce2d8715d1580a50b6cf6c6cbb80daf8edfa92d1d6b639ce"

func isPublished(classifier storedTensor) bool {
	sum := sha256.Sum256(classifier.data)
	return hex.EncodeToString(sum[:]) == publishedClassifier
}

// labelsFor names each class, and leaves empty the ids that stand for nothing. The published model's config.json names
// ten classes that it never saw, such as "hat" and "door": a count of those would read as "none here" for ever.
func labelsFor(classes int, names map[int]string, published bool) ([]string, error) {
	coco := strings.Split(strings.TrimSuffix(cocoLabels, "\n"), "\n")
	if published && len(names) == 0 {
		return coco, nil
	}
	if len(names) == 0 { // transformers leaves out labels that it made up itself
		names = map[int]string{}
		for id := range classes {
			names[id] = fmt.Sprintf("LABEL_%d", id)
		}
	}
	if len(names) != classes {
		return nil, fmt.Errorf("config.json names %d classes in id2label, but the weights have %d; use the config.json saved with them", len(names), classes)
	}
	labels := make([]string, classes)
	for id := range labels {
		name, found := names[id]
		if !found {
			return nil, fmt.Errorf("config.json has no class %d in id2label; number the classes from 0 to %d", id, classes-1)
		}
		untrained := published && coco[id] == ""
		if name = strings.TrimSpace(name); !untrained && !strings.EqualFold(name, "N/A") {
			labels[id] = name
		}
	}
	if strings.Join(labels, "") == "" {
		return nil, errors.New("config.json names no class in id2label; give each class its name there")
	}
	return labels, nil
}
