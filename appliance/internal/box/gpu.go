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
	nvmlUUIDSize     = 96
	// nvmlMemory2Version is the struct's size, with its version in the top byte.
	nvmlMemory2Version = 40 | 2<<24
)

// nvml holds the library's calls. It is never unloaded, as a call may still hang in it.
type nvml struct {
	init        func() int32
	count       func(count *uint32) int32
	handle      func(index uint32, card *uintptr) int32
	temperature func(card uintptr, sensor int32, celsius *uint32) int32
	// The rest are nil where the driver lacks them.
	uuid              func(card uintptr, text *byte, size uint32) int32
	utilisation       func(card uintptr, percent *nvmlUtilisation) int32
	memory            func(card uintptr, bytes *nvmlMemory) int32
	memory2           func(card uintptr, bytes *nvmlMemory2) int32
	power, powerLimit func(card uintptr, milliwatts *uint32) int32
	energy            func(card uintptr, millijoules *uint64) int32
}

// These follow nvmlUtilization_t, nvmlMemory_t and nvmlMemory_v2_t.
type (
	nvmlUtilisation struct{ kernels, _ uint32 }
	nvmlMemory      struct{ total, _, used uint64 }
	nvmlMemory2     struct {
		version           uint32
		total, _, _, used uint64
	}
)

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
		"nvmlDeviceGetUUID": &n.uuid, "nvmlDeviceGetUtilizationRates": &n.utilisation,
		"nvmlDeviceGetMemoryInfo": &n.memory, "nvmlDeviceGetMemoryInfo_v2": &n.memory2,
		"nvmlDeviceGetPowerUsage": &n.power, "nvmlDeviceGetEnforcedPowerLimit": &n.powerLimit,
		"nvmlDeviceGetTotalEnergyConsumption": &n.energy,
	} {
		if address, err := purego.Dlsym(library, symbol); err == nil {
			purego.RegisterFunc(function, address)
		}
	}
	if n.init == nil || n.count == nil || n.handle == nil || n.temperature == nil || n.init() != nvmlSuccess {
		return nil
	}
	return n
}

// driver reads the cards, for one caller at a time.
type driver struct {
	library string
	nvml    *nvml
	tried   time.Time
}

// cards counts them, and opens the library if need be. It is 0 if no driver answers.
func (d *driver) cards() (count uint32) {
	if d.nvml == nil && time.Since(d.tried) >= reopenInterval {
		d.nvml, d.tried = openNVML(d.library), time.Now()
	}
	if d.nvml == nil || d.nvml.count(&count) != nvmlSuccess {
		return 0
	}
	return count
}

// hottest passes over cards that have no sensor or are not ours to use. A card that fails may be the hottest, so it
// makes the answer unknown.
func (d *driver) hottest() *float64 {
	var hottest *float64
	for index := range d.cards() {
		var card uintptr
		var celsius uint32
		result := d.nvml.handle(index, &card)
		if result == nvmlSuccess {
			result = d.nvml.temperature(card, nvmlDieSensor, &celsius)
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
