package onvif

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/ipv4"
)

const (
	discoveryPort = 3702
	// receiveBuffer holds the answers of a few hundred cameras that reply at once, if the system allows so much.
	receiveBuffer = 4 << 20
)

var multicastGroup = netip.AddrPortFrom(netip.AddrFrom4([4]byte{239, 255, 255, 250}), discoveryPort)

// outlet is one IPv4 address of an interface. Each gets a probe, as a camera can answer only a subnet that it knows.
type outlet struct {
	link *net.Interface
	ip   net.IP
}

func outlets(names []string) ([]outlet, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	var found []outlet
	var usable []string
	for _, link := range links {
		addresses, _ := link.Addrs() // fails for an interface that has just gone
		for _, address := range addresses {
			network, ok := address.(*net.IPNet)
			if !ok || network.IP.To4() == nil || link.Flags&net.FlagUp == 0 {
				continue
			}
			usable = append(usable, link.Name)
			if slices.Contains(names, link.Name) || len(names) == 0 && link.Flags&(net.FlagMulticast|net.FlagLoopback) == net.FlagMulticast {
				found = append(found, outlet{&link, network.IP})
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(usable, name) {
			return nil, fmt.Errorf("no interface %q is up with an IPv4 address; those that are: %s", name, strings.Join(slices.Compact(usable), ", "))
		}
	}
	if len(found) == 0 {
		return nil, errors.New("no network interface is up with an IPv4 address and multicast; connect one, or give the cameras' addresses")
	}
	return found, nil
}

// search probes from every outlet at once. It fails only if none of them works.
func search(ctx context.Context, interfaces []string, wait time.Duration) (targets []*target, warnings []string, err error) {
	all, err := outlets(interfaces)
	if err != nil {
		return nil, nil, err
	}
	var heard answers
	var group sync.WaitGroup
	failures := make([]error, len(all))
	for i, o := range all {
		group.Go(func() {
			if err := o.probe(ctx, wait, &heard); err != nil {
				failures[i] = fmt.Errorf("probe on %s: %w", o.link.Name, err)
			}
		})
	}
	group.Wait()
	if !slices.Contains(failures, nil) {
		return nil, nil, errors.Join(failures...)
	}
	for _, err := range failures {
		if err != nil {
			warnings = append(warnings, oneLine(err.Error()))
		}
	}
	if heard.overflowed {
		warnings = append(warnings, fmt.Sprintf("more than %d devices answered, and the rest are left out; search one interface at a time", maxDevices))
	}
	return heard.targets(), warnings, nil
}

func (o outlet) probe(ctx context.Context, wait time.Duration, heard *answers) error {
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: o.ip})
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.SetReadBuffer(receiveBuffer) // the default size works too
	if err := ipv4.NewPacketConn(socket).SetMulticastInterface(o.link); err != nil {
		return err
	}
	return probe(ctx, socket, multicastGroup, wait, heard)
}

// probeHost asks one host where its device service is. Unlike a multicast probe, this one crosses routers.
func probeHost(ctx context.Context, host string, wait time.Duration) *target {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
	if err != nil {
		return nil
	}
	socket, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return nil
	}
	defer socket.Close()
	heard := answers{only: ips[0].Unmap()}
	if probe(ctx, socket, netip.AddrPortFrom(heard.only, discoveryPort), wait, &heard) != nil || len(heard.devices) == 0 {
		return nil
	}
	return heard.targets()[0]
}

// probe asks for both types of device, in separate messages because one that lists both matches only a device that is both.
// Each is sent twice, as UDP may lose one.
func probe(ctx context.Context, socket *net.UDPConn, to netip.AddrPort, wait time.Duration, heard *answers) error {
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	ids := []string{newMessageID(), newMessageID()}
	datagram := make([]byte, 1<<16)
	for _, pause := range []time.Duration{wait / 5, wait - wait/5} {
		for i, kind := range []string{"tds:Device", "dn:NetworkVideoTransmitter"} {
			message := envelope("<a:Action>"+nsDiscovery+"/Probe</a:Action><a:MessageID>"+ids[i]+"</a:MessageID>"+
				"<a:ReplyTo><a:Address>"+nsAddressing+"/role/anonymous</a:Address></a:ReplyTo>"+
				"<a:To>urn:schemas-xmlsoap-org:ws:2005:04:discovery</a:To>", "<d:Probe><d:Types>"+kind+"</d:Types></d:Probe>")
			if _, err := socket.WriteToUDPAddrPort([]byte(message), to); err != nil {
				return errors.Join(ctx.Err(), err)
			}
		}
		err := socket.SetReadDeadline(time.Now().Add(pause))
		for err == nil {
			var size int
			var sender netip.AddrPort
			if size, sender, err = socket.ReadFromUDPAddrPort(datagram); err == nil {
				heard.add(datagram[:size], sender.Addr().Unmap(), ids)
			}
		}
		if !timedOut(err) {
			return errors.Join(ctx.Err(), err)
		}
	}
	return nil
}

func timedOut(err error) bool {
	var failure net.Error
	return errors.As(err, &failure) && failure.Timeout()
}

func newMessageID() string {
	var id [16]byte
	_, _ = rand.Read(id[:])                         // never fails
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // a random UUID
	return fmt.Sprintf("urn:uuid:%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
