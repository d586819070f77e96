package labelfile

import (
	"slices"
	"testing"
)

func TestEachLabelKeepsItsLine(t *testing.T) {
	want := []string{"person", "", "traffic light"}
	for _, text := range []string{
		"person\n\ntraffic light", "\tperson \n\u00a0\ntraffic\u00a0light\n", "person\u200b\n\n\uFEFFtraffic light\n",
	} {
		if got := Lines(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q", text, got)
		}
	}
	if got := Lines(" \n\u200b\n"); got != nil {
		t.Errorf("a blank file: got %q", got)
	}
}
