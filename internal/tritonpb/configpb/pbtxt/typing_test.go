package pbtxt

import (
	"strings"
	"testing"
)

func TestSlipsOfPastingAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"name: \"T\uFFFDr\"":      "not UTF-8",
		"name: „m“":               "use straight quotes",
		"input { dims: [3, –1] }": "type a minus as -",
		"max_batch_size: 1,000":   "thousands with no mark",
	} {
		_, _, err := Parse("\u200b#\uFFFD\n" + text)
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
