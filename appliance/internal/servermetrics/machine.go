package servermetrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"

	"gantry/appliance/internal/box"
	"gantry/pipeline/tensor"
)

// machine reads the cards and the host when a scrape asks, at most once in an interval.
type machine struct {
	interval  time.Duration
	readCards func() []box.Card // nil if not wanted
	proc      *procfs.FS        // likewise

	mu    sync.Mutex
	read  time.Time
	cards []box.Card
	// The CPU's seconds since boot, when last read.
	busy, idle                       float64
	cpuLoad, memoryTotal, memoryUsed *float64
}

func (m *machine) watchCPU(dir string) {
	if proc, err := procfs.NewFS(dir); err == nil {
		m.proc = &proc
		m.readCPU()
	}
}

func (m *machine) write(to chan<- prometheus.Metric) {
	const gauge = prometheus.GaugeValue
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	host := series{to: to}
	host.known(gauge, "nv_cpu_utilization", "The host's busy CPU time since the last reading, from 0 to 1.", m.cpuLoad)
	host.known(gauge, "nv_cpu_memory_total_bytes", "The host's memory.", m.memoryTotal)
	host.known(gauge, "nv_cpu_memory_used_bytes", "The host's memory that is not available.", m.memoryUsed)
	pinned, used := tensor.PinnedBytes()
	host.gauge("nv_pinned_memory_pool_total_bytes", "The pinned memory in the pools, which grow as needed.", float64(pinned))
	host.gauge("nv_pinned_memory_pool_used_bytes", "The pinned memory that tensors hold.", float64(used))
	for _, card := range m.cards {
		s := series{to, prometheus.Labels{"gpu_uuid": card.UUID}} // perf_analyzer allows no other label
		s.known(gauge, "nv_gpu_utilization", "The share of time in which the card ran a kernel, from 0 to 1.", card.Utilisation)
		s.known(gauge, "nv_gpu_memory_total_bytes", "The card's memory.", card.MemoryTotalBytes)
		s.known(gauge, "nv_gpu_memory_used_bytes", "The card's memory in use, by any process.", card.MemoryUsedBytes)
		s.known(gauge, "nv_gpu_power_usage", "Watts that the card draws.", card.PowerWatts)
		s.known(gauge, "nv_gpu_power_limit", "Watts that the card may draw.", card.PowerLimitWatts)
		s.known(prometheus.CounterValue, "nv_energy_consumption", "Joules that the card has used since its first reading.", card.EnergyJoules)
	}
}

func (m *machine) refresh() {
	if time.Since(m.read) < m.interval {
		return
	}
	if m.readCards != nil {
		m.cards = m.readCards()
	}
	if m.proc != nil {
		m.readCPU()
	}
	m.read = time.Now()
}

func (m *machine) readCPU() {
	m.memoryTotal, m.memoryUsed = nil, nil
	if memory, err := m.proc.Meminfo(); err == nil && memory.MemTotalBytes != nil && memory.MemAvailableBytes != nil {
		m.memoryTotal, m.memoryUsed = new(float64(*memory.MemTotalBytes)), new(float64(*memory.MemTotalBytes-*memory.MemAvailableBytes))
	}
	stat, err := m.proc.Stat()
	if err != nil {
		m.cpuLoad = nil
		return
	}
	cpu := stat.CPUTotal
	busy, idle := cpu.User+cpu.Nice+cpu.System+cpu.IRQ+cpu.SoftIRQ+cpu.Steal, cpu.Idle+cpu.Iowait
	if elapsed := busy + idle - m.busy - m.idle; elapsed > 0 {
		m.cpuLoad = new(min(max((busy-m.busy)/elapsed, 0), 1)) // the kernel's iowait can step back
	} else if m.cpuLoad == nil {
		m.cpuLoad = new(0.0)
	}
	m.busy, m.idle = busy, idle
}
