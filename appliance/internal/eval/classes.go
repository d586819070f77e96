package eval

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"gantry/appliance/internal/eval/dataset"
)

// finder looks a name up as it is written, and then without regard to case, spaces, hyphens and underscores.
type finder struct{ exact, loose map[string]int }

func newFinder(names []string) finder {
	f := finder{map[string]int{}, map[string]int{}}
	for class, name := range slices.Backward(names) {
		if name != "" {
			f.exact[name], f.loose[loosely(name)] = class, class
		}
	}
	return f
}

func (f finder) find(name string) int {
	if class, ok := f.exact[name]; ok {
		return class
	}
	if class, ok := f.loose[loosely(name)]; ok && name != "" {
		return class
	}
	return -1
}

func loosely(name string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' || unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) {
			return -1
		}
		return unicode.ToLower(c)
	}, norm.NFC.String(name))
}

// nameClasses gives labels that have only ids the names of the models, which must then agree.
func nameClasses(set *dataset.Set, models []Model) error {
	var names []string
	for _, model := range models {
		own := model.Detector.Labels()
		shared := min(len(names), len(own))
		if !slices.EqualFunc(names[:shared], own[:shared], func(a, b string) bool { return loosely(a) == loosely(b) }) {
			return errors.New("the two models name their class ids differently, and the labels do not say which they mean; " +
				"give --names the labels' data.yaml or classes.txt")
		}
		names = append(names, own[shared:]...)
	}
	return set.Name(names)
}

// chosenClasses returns the labels' names, with "" for each that is not wanted. Wanting none is wanting all.
func chosenClasses(names, wanted []string) ([]string, error) {
	if len(wanted) == 0 {
		return names, nil
	}
	chosen, f := make([]string, len(names)), newFinder(names)
	for _, name := range wanted {
		class := f.find(name)
		if class < 0 {
			return nil, fmt.Errorf("--classes has %q, which is not among the labels' classes (%s)", name, dataset.List(names))
		}
		chosen[class] = names[class]
	}
	return chosen, nil
}

// Unmatched names the classes that only one side has.
type Unmatched struct {
	// Labels have objects, which all count as missed. Model's detections are not scored.
	Labels []string `json:"labels"`
	Model  []string `json:"model"`
}

// matchClasses returns the labels' class for each of the model's, or -1.
func matchClasses(set *dataset.Set, chosen, model []string) ([]int, Unmatched, error) {
	unmatched := Unmatched{[]string{}, []string{}}
	classes, known, f := make([]int, len(model)), map[int]bool{}, newFinder(set.Classes)
	for id, name := range model {
		classes[id] = f.find(name)
		if known[classes[id]] = true; classes[id] < 0 && name != "" {
			unmatched.Model = append(unmatched.Model, name)
		}
	}
	labelled := make([]bool, len(chosen))
	for _, picture := range set.Pictures {
		for _, object := range picture.Objects {
			labelled[object.Class] = labelled[object.Class] || !object.Crowd
		}
	}
	matched := false
	for class, name := range chosen {
		if name != "" && labelled[class] {
			if matched = matched || known[class]; !known[class] {
				unmatched.Labels = append(unmatched.Labels, name)
			}
		}
	}
	switch {
	case matched:
		return classes, unmatched, nil
	case len(unmatched.Labels) == 0:
		return nil, unmatched, errors.New("no object of --classes is labelled, so there is nothing to score")
	}
	return nil, unmatched, fmt.Errorf("it has none of the labelled classes (%s) among its own (%s); classes are matched by name",
		dataset.List(unmatched.Labels), dataset.List(slices.DeleteFunc(slices.Clone(model), func(name string) bool { return name == "" })))
}
