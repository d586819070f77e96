package daemon

import (
	"net"
	"net/url"
)

// AnnouncePage logs the address at which a browser finds the console, now and whenever the HTTP port moves.
func (s *Servers) AnnouncePage() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasPage = true
	if bound := s.sockets[httpPort]; bound != nil {
		s.announcePage(*bound.listener.Addr().(*net.TCPAddr))
	}
}

func (s *Servers) announcePage(address net.TCPAddr) {
	if address.IP.IsUnspecified() {
		address.IP = firstAddress()
	}
	page := url.URL{Scheme: "http", Host: address.String(), Path: "/"}
	if s.guard.UsesTLS() {
		page.Scheme = "https"
	}
	s.log.Info("console", "url", page.String())
}

// firstAddress is one that another machine may reach, if there is any.
func firstAddress() net.IP {
	addresses, _ := net.InterfaceAddrs() // without them, loopback is still right
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.To4() != nil && network.IP.IsGlobalUnicast() {
			return network.IP
		}
	}
	return net.IPv4(127, 0, 0, 1)
}
