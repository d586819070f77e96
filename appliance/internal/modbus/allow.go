package modbus

import (
	"net"
	"net/netip"
	"slices"
)

// allowList holds IPv4 networks in their own form, however they were written. An empty one has every client.
type allowList []netip.Prefix

func newAllowList(networks []netip.Prefix) allowList {
	const mappedBits = 96
	list := slices.Clone(networks)
	for i, network := range list {
		if network.Addr().Is4In6() && network.Bits() >= mappedBits {
			list[i] = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mappedBits)
		}
	}
	return list
}

// has unmaps the address, as a socket that takes both families shows an IPv4 client as ::ffff:a.b.c.d.
func (l allowList) has(client net.Addr) bool {
	if len(l) == 0 {
		return true
	}
	tcp, isTCP := client.(*net.TCPAddr)
	if !isTCP {
		return false
	}
	address := tcp.AddrPort().Addr().Unmap().WithZone("")
	return slices.ContainsFunc(l, func(network netip.Prefix) bool { return network.Contains(address) })
}
