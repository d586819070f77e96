// Package labelfile reads a labels.txt, in which a line's number is its class.
package labelfile

import (
	"strings"
	"unicode"

	"gantry/internal/textfile"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 16 << 20

// Read returns the file's Lines.
func Read(path string) ([]string, error) {
	text, err := textfile.Read(path, MaxBytes)
	return Lines(text), err
}

// Lines returns a label for each line, which is "" for a blank one, or nil if all are blank.
// Blanks and invisible marks around a label go, and a no-break space within it becomes a plain one.
func Lines(text string) (labels []string) {
	if strings.TrimFunc(text, unseen) == "" {
		return nil
	}
	for line := range strings.Lines(text) {
		labels = append(labels, strings.ReplaceAll(strings.TrimFunc(line, unseen), "\u00a0", " "))
	}
	return labels
}

func unseen(c rune) bool { return unicode.IsSpace(c) || unicode.Is(unicode.Cf, c) }
