package onvif

import (
	"encoding/xml"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/internal/testenv"
)

func probeMatch(relatesTo, endpoint, scopes, addresses string) []byte {
	const addressing = ` xmlns="http://schemas.xmlsoap.org/ws/2004/08/addressing"`
	return []byte(soap("<RelatesTo"+addressing+">"+relatesTo+"</RelatesTo>",
		`<ProbeMatches xmlns="http://schemas.xmlsoap.org/ws/2005/04/discovery"><ProbeMatch><EndpointReference`+addressing+`><Address>`+endpoint+
			"</Address></EndpointReference><Scopes>"+scopes+"</Scopes><XAddrs>"+addresses+"</XAddrs></ProbeMatch></ProbeMatches>"))
}

func TestAnswers(t *testing.T) {
	const id, named = "urn:uuid:1", "onvif://www.onvif.org/name/Gate 2 onvif://www.onvif.org/hardware/C%201"
	var heard answers
	for _, a := range [][4]string{
		{"192.0.2.10", id, "a", "http://[fe80::1]:81/a https://192.0.2.10/a http://u:p@192.0.2.10/a"},
		{"192.0.2.10", id, "another identity", "http://192.0.2.10/a"},
		{"192.0.2.9", id, "b", "http://0.0.0.0:8899/b"},
		{"192.0.2.11", id, "B", "http://192.0.2.11/b"},
		{"192.0.2.12", "urn:uuid:2", "c", "http://192.0.2.12/c"},
		{"192.0.2.13", "", "", ""},
		{"192.0.2.14", "1", "", "http://elsewhere.example/d"},
	} {
		heard.add(probeMatch(a[1], a[2], named, a[3]), netip.MustParseAddr(a[0]), []string{id})
	}
	printer := netip.MustParseAddr("192.0.2.20")
	heard.add(probeMatch(id, "printer", "", "http://192.0.2.20:5357/"), printer, []string{id})
	heard.add([]byte("junk"), printer, []string{id})
	var got string
	for _, found := range heard.targets() {
		got += fmt.Sprintln(found.services, len(found.notes), scope(found.scopes, "name"), scope(found.scopes, "hardware"))
	}
	if want := `[http://192.0.2.9:8899/b http://192.0.2.11/b] 1 Gate 2 C 1
[http://192.0.2.10/a https://192.0.2.10/a http://192.0.2.10:81/a] 0 Gate 2 C 1
[http://192.0.2.13/onvif/device_service] 0 Gate 2 C 1
[http://192.0.2.14/d] 0 Gate 2 C 1
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}

	heard.devices = make([]*answer, maxDevices)
	for i := range heard.devices {
		heard.devices[i] = &answer{}
	}
	heard.add(probeMatch(id, "one more", named, ""), printer, []string{id})
	if len(heard.devices) != maxDevices || !heard.overflowed {
		t.Errorf("%d devices", len(heard.devices))
	}
}

// inOwnNetwork runs the test again in a new network namespace, and returns true there. Multicast must never leave it.
func inOwnNetwork(t *testing.T) bool {
	const marker = "GANTRY_TEST_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		if links, err := net.Interfaces(); err != nil || strings.Contains(fmt.Sprint(links), "up") {
			t.Fatalf("this is no new namespace: %v, %v", links, err)
		}
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), marker+"=1", "GORACE=atexit_sleep_ms=0")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}}
	output, err := child.CombinedOutput()
	if child.ProcessState == nil {
		t.Skipf("this machine allows no network namespace: %v", err)
	}
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

// cameraOn answers, from its own address, the probes of one type that come from its subnet. With no link, it hears only unicast.
func cameraOn(t *testing.T, link, ip, kind, addresses string) {
	listener, err := net.Listen("tcp", ip+":8899")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: &mock{t: t, token: true}}}
	server.Start()
	t.Cleanup(server.Close)
	own := &net.UDPAddr{IP: net.ParseIP(ip)}
	var socket *net.UDPConn
	if device, _ := net.InterfaceByName(link); device != nil {
		socket, err = net.ListenMulticastUDP("udp4", device, &net.UDPAddr{IP: net.IPv4(239, 255, 255, 250), Port: 3702})
	} else {
		socket, err = net.ListenUDP("udp4", &net.UDPAddr{IP: own.IP, Port: 3702})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	go func() {
		for datagram := make([]byte, 1<<16); ; {
			size, sender, err := socket.ReadFromUDP(datagram)
			if err != nil {
				return
			}
			var probe struct {
				Action string `xml:"Header>Action"`
				ID     string `xml:"Header>MessageID"`
				Types  string `xml:"Body>Probe>Types"`
			}
			if xml.Unmarshal(datagram[:size], &probe) != nil || probe.Action != "http://schemas.xmlsoap.org/ws/2005/04/discovery/Probe" ||
				!strings.Contains(kind, probe.Types) || !sender.IP.Mask(net.CIDRMask(24, 32)).Equal(own.IP.Mask(net.CIDRMask(24, 32))) {
				continue
			}
			if back, err := net.DialUDP("udp4", own, sender); err == nil {
				_, _ = back.Write(probeMatch(probe.ID, ip, "onvif://www.onvif.org/name/Gate", addresses))
				back.Close()
			}
		}
	}()
}

func TestSearch(t *testing.T) {
	t.Parallel()
	ip := testenv.Program(t, "ip")
	if !inOwnNetwork(t) {
		return
	}
	if _, err := Discover(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "no network interface") {
		t.Errorf("with no network: %v", err)
	}
	setup := exec.Command(ip, "-batch", "-")
	setup.Stdin = strings.NewReader("link set lo up\nlink add one type veth peer name two\nlink set one up\nlink set two up\n" +
		"address add 192.0.2.1/24 dev one\naddress add 198.51.100.1/24 dev one\naddress add 203.0.113.1/24 dev two\n")
	if output, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	const service = ":8899/onvif/device_service"
	// Waits longer only if the machine is too busy to answer in time.
	find := func(t *testing.T, o Options, want string) {
		var got string
		for o.Wait = 150 * time.Millisecond; o.Wait < 10*time.Second; o.Wait *= 4 {
			o.Username, o.Password, got = user, secret, ""
			for _, d := range discover(t, o).Devices {
				got += d.Name + " " + chosen(d) + "\n"
			}
			if got == want {
				return
			}
		}
		t.Errorf("%+v: got\n%swant\n%s", o, got, want)
	}
	t.Run("multicast", func(t *testing.T) {
		cameraOn(t, "one", "192.0.2.1", "tds:Device", "http://0.0.0.0"+service)
		cameraOn(t, "one", "198.51.100.1", "dn:NetworkVideoTransmitter", "http://198.51.100.1:1/gone http://198.51.100.1"+service)
		cameraOn(t, "two", "203.0.113.1", "tds:Device dn:NetworkVideoTransmitter", "http://192.0.2.1"+service)
		find(t, Options{}, "Gate rtsp://192.0.2.1:554/sub&1\nGate rtsp://198.51.100.1:554/sub&1\nGate rtsp://203.0.113.1:554/sub&1\n")
		find(t, Options{Interfaces: []string{"two"}}, "Gate rtsp://203.0.113.1:554/sub&1\n")
	})
	t.Run("a host whose port is not 80", func(t *testing.T) {
		cameraOn(t, "", "127.0.0.1", "tds:Device", "http://127.0.0.1"+service)
		find(t, Options{Addresses: []string{"127.0.0.1"}}, "Gate "+subStream+"\n")
	})
	if _, err := Discover(t.Context(), Options{Interfaces: []string{"c"}}); err == nil || !strings.Contains(err.Error(), "those that are: lo, ") {
		t.Errorf("with an unknown interface: %v", err)
	}
}
