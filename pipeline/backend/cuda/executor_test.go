package cuda

import (
	"slices"
	"testing"

	"gantry/pipeline/infer"
)

func TestInstancesBecomeLanes(t *testing.T) {
	for _, c := range []struct {
		instances []int
		want      []placement
	}{
		{nil, []placement{{0, defaultLanes}}},
		{[]int{2, 0, 2}, []placement{{0, 1}, {2, 2}}},
		{[]int{infer.EveryGPU, 1}, []placement{{0, 1}, {1, 2}, {2, 1}}},
	} {
		if got := placeLanes(c.instances, 3); !slices.Equal(got, c.want) {
			t.Errorf("%v on three cards: got %v", c.instances, got)
		}
	}
}
