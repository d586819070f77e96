package cuda

import (
	"testing"

	"gantry/pipeline/internal/layers"
)

func TestFootprintCountsEveryLane(t *testing.T) {
	r := &replica{weights: region{size: 1000}, idle: make(chan *lane, 2), shelf: newShelf(8, nil, nil)}
	defer r.shelf.close()
	r.idle <- &lane{arena: region{size: 100}, staging: region{size: 10}}
	r.idle <- &lane{arena: region{size: 200}}
	e := &executor{replicas: []*replica{r}}
	if bytes, narrowed := e.Footprint(); bytes != 1310 || narrowed {
		t.Errorf("got %d, %v", bytes, narrowed)
	}
	r.shelf.narrow(layers.Shape{Batch: 8, Height: 32, Width: 32})
	if bytes, narrowed := e.Footprint(); bytes != 1310 || !narrowed {
		t.Errorf("after a batch did not fit, got %d, %v", bytes, narrowed)
	}
}
