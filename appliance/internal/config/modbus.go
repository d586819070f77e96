package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
)

// blockOwner identifies a block of registers as modbus.Blocks does.
type blockOwner struct{ camera, kind, name string }

func (r *reader) modbus(section *value, server Server) *modbus.Config {
	var config modbus.Config
	if !r.section(section, keys{
		"listen": func(v *value) { config.Listen = r.listenAddress(v) },
		"allow":  func(v *value) { config.Allow = r.allowed(v) },
	}) {
		return nil
	}
	listen := section.get("listen")
	if listen == nil {
		r.fault(section, "needs an address to listen on, such as 'listen: 127.0.0.1:5020'")
	}
	if config.Listen == "" {
		return nil
	}
	if !onLoopback(config.Listen) && section.get("allow") == nil && !server.Access.Open && !r.rulesOnly {
		r.fault(listen, "%s can be reached from the network, and Modbus has no login; name its clients, as in 'allow: [10.0.0.5]', "+
			"or set 'open: true' under server to let anyone in", config.Listen)
	}
	for _, port := range server.ports() {
		if clash(config.Listen, *port.address) {
			r.fault(listen, "has the port of server.%s (%s); change one", port.key, *port.address)
		}
	}
	return &config
}

func (r *reader) modbusAddress(v *value) int {
	before := r.reported
	address := r.number(v, func(n float64) bool { return n >= 0 && n < modbus.Addresses && n == math.Trunc(n) },
		"a register's address from 0 to 65535, where 0 is the one that a PLC calls 40001 or 400001")
	if r.reported != before {
		return feed.NoAddress
	}
	return int(address)
}

// noteAddress remembers where a block's address was typed, for a fault that shows only when all are known.
func (r *reader) noteAddress(camera, kind, name string, v *value) {
	if v != nil {
		r.addresses[blockOwner{camera, kind, name}] = v
	}
}

func (r *reader) checkRegisters(cameras []feed.Camera) {
	blocks := modbus.Blocks(cameras)
	slices.SortStableFunc(blocks, func(a, b modbus.Block) int { return cmp.Compare(a.Start, b.Start) })
	var furthest modbus.Block
	for _, block := range blocks {
		if end(block) > modbus.Addresses {
			r.blockFault(block, "takes registers %d to %d, and the last is 65535; lower it", block.Start, end(block)-1)
		}
		if block.Start < end(furthest) {
			r.overlap(furthest, block)
		}
		if end(block) > end(furthest) {
			furthest = block
		}
	}
}

func (r *reader) overlap(first, second modbus.Block) {
	if r.addressOf(second) == nil {
		first, second = second, first
	}
	other := "the box's own block"
	if v := r.addressOf(first); v != nil {
		other = fmt.Sprintf("%s %s on line %d", first.Kind, shown(cmp.Or(first.Name, first.Camera)), v.line)
	}
	if first.Camera != second.Camera && r.addressOf(first) == r.addressOf(second) {
		r.blockFault(second, "is shared by several cameras, whose registers would overlap; give each camera its own")
		return
	}
	r.blockFault(second, "takes registers %d to %d, which overlap %d to %d of %s; move one",
		second.Start, end(second)-1, first.Start, end(first)-1, other)
}

func (r *reader) blockFault(block modbus.Block, format string, args ...any) {
	if v := r.addressOf(block); v != nil {
		r.fault(v, format, args...)
	}
}

func (r *reader) addressOf(block modbus.Block) *value {
	if block.Kind == modbus.KindCamera {
		block.Name = ""
	}
	return r.addresses[blockOwner{block.Camera, block.Kind, block.Name}]
}

func end(block modbus.Block) int { return block.Start + block.Length }
