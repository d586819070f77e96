package box

import (
	"time"

	"github.com/ebitengine/purego"
)

const (
	// nvmlLibrary comes with NVIDIA's driver.
	nvmlLibrary = "libnvidia-ml.so.1"
	// reopenInterval spaces the attempts on a box whose driver is missing or comes up late.
	reopenInterval = time.Minute

	nvmlSuccess      = 0
	nvmlNotSupported = 3
	nvmlNoPermission = 4
	nvmlDieSensor    = 0
)

// nvml holds the library's calls. It is never unloaded, as a call may still hang in it.
type nvml struct {
	init        func() int32
	count       func(count *uint32) int32
	handle      func(index uint32, card *uintptr) int32
	temperature func(card uintptr, sensor int32, celsius *uint32) int32
}

// openNVML returns nil unless the library is there and a driver answers.
func openNVML(name string) *nvml {
	library, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil
	}
	n := &nvml{}
	for symbol, function := range map[string]any{
		"nvmlInit_v2": &n.init, "nvmlDeviceGetCount_v2": &n.count,
		"nvmlDeviceGetHandleByIndex_v2": &n.handle, "nvmlDeviceGetTemperature": &n.temperature,
	} {
		address, err := purego.Dlsym(library, symbol)
		if err != nil {
			return nil
		}
		purego.RegisterFunc(function, address)
	}
	if n.init() != nvmlSuccess {
		return nil
	}
	return n
}

// thermometer reads the cards' temperatures, for one caller at a time.
type thermometer struct {
	library string
	nvml    *nvml
	tried   time.Time
}

// hottest passes over cards that have no sensor or are not ours to use. A card that fails may be the hottest, so it
// makes the answer unknown.
func (t *thermometer) hottest() *float64 {
	if t.nvml == nil && time.Since(t.tried) >= reopenInterval {
		t.nvml, t.tried = openNVML(t.library), time.Now()
	}
	var cards uint32
	if t.nvml == nil || t.nvml.count(&cards) != nvmlSuccess {
		return nil
	}
	var hottest *float64
	for index := range cards {
		var card uintptr
		var celsius uint32
		result := t.nvml.handle(index, &card)
		if result == nvmlSuccess {
			result = t.nvml.temperature(card, nvmlDieSensor, &celsius)
		}
		switch {
		case result == nvmlNotSupported || result == nvmlNoPermission:
		case result != nvmlSuccess:
			return nil
		case hottest == nil || float64(celsius) > *hottest:
			hottest = new(float64(celsius))
		}
	}
	return hottest
}
