package box

import (
	"context"

	"golang.org/x/sys/unix"
)

// Card is one reading of a GPU. A nil field is one that the card does not give.
type Card struct {
	UUID string
	// Utilisation is from 0 to 1.
	Utilisation                       *float64
	MemoryTotalBytes, MemoryUsedBytes *float64
	PowerWatts, PowerLimitWatts       *float64
	// EnergyJoules counts from the card's first reading.
	EnergyJoules *float64
}

// Cards reads every GPU that the driver shows, for one caller at a time.
type Cards struct {
	driver      driver
	sensor      sensor[[]Card]
	firstEnergy map[string]uint64 // millijoules, by UUID
}

// NewCards opens nothing until the first Read.
func NewCards() *Cards {
	c := &Cards{driver: driver{library: nvmlLibrary}, firstEnergy: map[string]uint64{}}
	c.sensor.read = c.readAll
	return c
}

// Read returns nothing without a driver, or while a call hangs in it.
func (c *Cards) Read() []Card {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if cards := c.sensor.take(ctx); cards != nil {
		return *cards
	}
	return nil
}

func (c *Cards) readAll() *[]Card {
	var cards []Card
	for index := range c.driver.cards() {
		var handle uintptr
		var uuid [nvmlUUIDSize]byte
		n := c.driver.nvml
		if n.uuid != nil && n.handle(index, &handle) == nvmlSuccess && n.uuid(handle, &uuid[0], nvmlUUIDSize) == nvmlSuccess {
			cards = append(cards, c.read(n, handle, unix.ByteSliceToString(uuid[:])))
		}
	}
	return &cards
}

func (c *Cards) read(n *nvml, handle uintptr, uuid string) Card {
	card := Card{UUID: uuid}
	if percent, ok := ask(n.utilisation, handle, nvmlUtilisation{}); ok {
		card.Utilisation = new(float64(percent.kernels) / 100)
	}
	// The newer call leaves what the driver reserves out of "used", as nvidia-smi does.
	if memory, ok := ask(n.memory2, handle, nvmlMemory2{version: nvmlMemory2Version}); ok {
		card.MemoryTotalBytes, card.MemoryUsedBytes = new(float64(memory.total)), new(float64(memory.used))
	} else if memory, ok := ask(n.memory, handle, nvmlMemory{}); ok {
		card.MemoryTotalBytes, card.MemoryUsedBytes = new(float64(memory.total)), new(float64(memory.used))
	}
	if milliwatts, ok := ask(n.power, handle, 0); ok {
		card.PowerWatts = new(float64(milliwatts) / 1000)
	}
	if milliwatts, ok := ask(n.powerLimit, handle, 0); ok {
		card.PowerLimitWatts = new(float64(milliwatts) / 1000)
	}
	if millijoules, ok := ask(n.energy, handle, 0); ok {
		if first, seen := c.firstEnergy[uuid]; !seen || millijoules < first {
			c.firstEnergy[uuid] = millijoules
		}
		card.EnergyJoules = new(float64(millijoules-c.firstEnergy[uuid]) / 1000)
	}
	return card
}

func ask[T any](call func(uintptr, *T) int32, card uintptr, answer T) (T, bool) {
	ok := call != nil && call(card, &answer) == nvmlSuccess
	return answer, ok
}
