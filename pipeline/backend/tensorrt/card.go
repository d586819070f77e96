package tensorrt

import (
	"fmt"

	"gantry/pipeline/infer"
	"gantry/pipeline/internal/native/cuda"
	"gantry/pipeline/tensor"
)

// cards is the GPUs of this machine.
type cards interface {
	count() (int, error)
	open(ordinal int) (card, error)
}

// card is one GPU. It allocates pinned memory, and its String names the model and the driver.
type card interface {
	fmt.Stringer
	tensor.Allocator
	ordinal() int
	// compute is the compute capability times ten.
	compute() int
	memoryUsed() (int, error)
	// Do runs work on a thread that has this card selected.
	Do(work func() error) error
	// Lost returns an error if the card can no longer be used by this process.
	Lost() error
}

// placeInstances returns a card for each instance. Without a wish, that is one on the first card.
func (b *Backend) placeInstances(wanted []int) ([]card, error) {
	if len(wanted) == 0 {
		return []card{b.first}, nil
	}
	count, err := b.cards.count()
	if err != nil {
		return nil, err
	}
	var placed []card
	for _, ordinal := range wanted {
		from, to := ordinal, ordinal+1
		if ordinal == infer.EveryGPU {
			from, to = 0, count
		}
		for ordinal := from; ordinal < to; ordinal++ {
			opened, err := b.cards.open(ordinal)
			if err != nil {
				return nil, err
			}
			placed = append(placed, opened)
		}
	}
	return placed, nil
}

// driver is the real cards.
type driver struct{}

func (driver) count() (int, error) { return cuda.Count() }

func (driver) open(ordinal int) (card, error) {
	device, err := cuda.Open(ordinal)
	if err != nil {
		return nil, err
	}
	c := &gpu{Device: device}
	if c.freeAtStart, err = c.freeMemory(); err != nil {
		return nil, err
	}
	return c, nil
}

type gpu struct {
	*cuda.Device
	freeAtStart int
}

func (g *gpu) String() string {
	return fmt.Sprintf("%s, %d multiprocessors, compute %d, driver for CUDA %d", g.Name, g.Multiprocessors, g.Compute, g.DriverVersion)
}

func (g *gpu) ordinal() int { return g.Ordinal }

func (g *gpu) compute() int { return g.Compute }

func (g *gpu) freeMemory() (free int, err error) {
	err = g.Do(func() error {
		free, _, err = g.Memory()
		return err
	})
	return free, err
}

func (g *gpu) memoryUsed() (int, error) {
	free, err := g.freeMemory()
	return g.freeAtStart - free, err
}

func (g *gpu) Allocate(size int) (block []byte, err error) {
	err = g.Do(func() error {
		block, err = g.AllocatePinned(size)
		return err
	})
	if err != nil {
		return nil, explain(g, err)
	}
	return block, nil
}

func (g *gpu) Free(block []byte) {
	_ = g.Do(func() error { // fails only when the context, and its memory, are gone
		g.FreePinned(block)
		return nil
	})
}
