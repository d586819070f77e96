package box

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

func TestCardsGiveWhatTheyCan(t *testing.T) {
	cards := NewCards()
	cards.driver.library = filepath.Join(t.TempDir(), nvmlLibrary)
	buildNVML(t, cards.driver.library, "41,-3", 0)
	cards.Read()
	var got []string
	for _, c := range cards.Read() {
		got = append(got, fmt.Sprint([]string{c.UUID, shown(c.Utilisation), shown(c.MemoryTotalBytes), shown(c.MemoryUsedBytes),
			shown(c.PowerWatts), shown(c.PowerLimitWatts), shown(c.EnergyJoules)}))
	}
	if want := []string{"[GPU-0 0.25 6000 1500 70.5 unknown 2.5]", "[GPU-1 unknown 6000 2000 70.5 unknown unknown]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
