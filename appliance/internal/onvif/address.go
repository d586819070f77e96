package onvif

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	devicePath  = "/onvif/device_service"
	maxURLBytes = 2048
)

// target is a device to ask. The host of each service is one that the user named, or that answered a probe.
type target struct {
	services []*url.URL
	scopes   []string
	notes    []string
	// portUnknown is set for a bare host, whose ONVIF port need not be 80.
	portUnknown bool
}

var (
	hostName = regexp.MustCompile(`^[\w.-]+$`)
	subnet   = regexp.MustCompile(`^[^/]+/\d+$`)
)

func namedTargets(addresses []string) ([]*target, error) {
	var targets []*target
	seen := map[string]bool{}
	for i, address := range addresses {
		t, err := namedTarget(strings.TrimSpace(address))
		if err != nil {
			return nil, fmt.Errorf("address %d: %w", i+1, err) // not quoted, as it may hold a password
		}
		if place := hostPort(t.services[0]); !seen[place] {
			seen[place] = true
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func namedTarget(address string) (*target, error) {
	switch {
	case strings.Contains(address, "@"):
		return nil, errors.New("it holds a login; give the username and password apart from the address")
	case subnet.MatchString(address):
		return nil, errors.New("it is a subnet; give each camera's address, or none to search the local network")
	}
	if ip, err := netip.ParseAddr(address); err == nil && ip.Is6() {
		address = "[" + strings.Replace(address, "%", "%25", 1) + "]"
	}
	bare := !strings.Contains(address, "://")
	if bare {
		address = "http://" + address
	}
	service := serviceURL(address)
	if service == nil {
		return nil, errors.New("expected a host, as in 192.0.2.10 or 192.0.2.10:8080, or an http:// or https:// URL")
	}
	ip, err := netip.ParseAddr(service.Hostname())
	if err != nil && !hostName.MatchString(service.Hostname()) || ip.IsUnspecified() || ip.IsMulticast() {
		return nil, errors.New("it does not name one host; give a camera's address, as in 192.0.2.10")
	}
	return &target{services: []*url.URL{service}, portUnknown: bare && service.Port() == ""}, nil
}

// serviceURL returns nil for anything but an HTTP URL. It drops any login, which net/http would send in clear.
func serviceURL(address string) *url.URL {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !validPort(u) || len(address) > maxURLBytes || u.Opaque != "" {
		return nil
	}
	if u.User, u.Fragment = nil, ""; u.Path == "" || u.Path == "/" {
		u.Path = devicePath
	}
	return u
}

func validPort(u *url.URL) bool {
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return u.Port() == "" || err == nil && port > 0
}

func hostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// onHost returns the URL with its host replaced and its port kept.
func onHost(u *url.URL, host string) *url.URL {
	moved := *u
	moved.Host = strings.TrimSuffix(net.JoinHostPort(host, u.Port()), ":")
	return &moved
}

// addServices takes the addresses that a probe's answer lists. Whatever hosts they name, only the sender is asked.
func (t *target) addServices(addresses []string, sender string) {
	const maxServices = 4
	var listed []*url.URL
	for _, address := range addresses {
		if u := serviceURL(address); u != nil {
			listed = append(listed, u)
		}
	}
	if len(listed) == 0 {
		listed = []*url.URL{{Scheme: "http", Path: devicePath}}
	}
	// HTTP goes first because a camera's certificate is seldom one that can be checked.
	slices.SortStableFunc(listed, func(a, b *url.URL) int {
		return cmp.Or(trueFirst(a.Hostname() == sender, b.Hostname() == sender), trueFirst(a.Scheme == "http", b.Scheme == "http"))
	})
	for _, u := range listed {
		u = onHost(u, sender)
		if len(t.services) < maxServices && !slices.ContainsFunc(t.services, func(known *url.URL) bool { return *known == *u }) {
			t.services = append(t.services, u)
		}
	}
}

// placesOf returns where to try a service that the device lists, always on the device's own host. A device behind
// a port forward lists its inner address and port, so there the port that has already answered goes first.
func placesOf(address string, device *url.URL) []*url.URL {
	address, _, _ = strings.Cut(address, " ") // some list one for IPv6 after it
	listed := serviceURL(address)
	if listed == nil {
		return nil
	}
	itsPort, ourPort := onHost(listed, device.Hostname()), *listed
	ourPort.Scheme, ourPort.Host = device.Scheme, device.Host
	switch {
	case hostPort(itsPort) == hostPort(device) || listed.Scheme != device.Scheme:
		return []*url.URL{&ourPort}
	case strings.EqualFold(listed.Hostname(), device.Hostname()):
		return []*url.URL{itsPort, &ourPort}
	}
	return []*url.URL{&ourPort, itsPort}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

var (
	// loginPart is greedy because devices do not escape a password. A host with a path after it starts no login.
	loginPart      = regexp.MustCompile(`^(\w+://).*@`)
	startsWithHost = regexp.MustCompile(`^\w+://(?:[\w.-]+|\[[^\]]+\])(?::\d+)?/`)
	// Xiongmai's firmware joins its parameters with underscores.
	secretParameter = regexp.MustCompile(`(?i)(password|passwd|pwd|pass|loginpas)=(?:([^&;/?]*?)(_channel=)|([^&;/?]+))`)
)

// streamURL returns a stream's address on the given host and without a password, and the host that it named.
func streamURL(address, host string, a account) (stream, named string, err error) {
	for _, spelling := range a.spellings() {
		address = strings.Replace(address, ":"+spelling+"@", "@", 1)
		for _, key := range []string{"password=", "passwd=", "pwd=", "pass="} {
			address = strings.ReplaceAll(address, key+spelling, key+masked)
		}
	}
	if !startsWithHost.MatchString(address) {
		address = loginPart.ReplaceAllString(address, "$1")
	}
	u, err := url.Parse(escapeUnsafe(address))
	switch {
	case err != nil || !validPort(u) || u.Opaque != "" || len(address) > maxURLBytes:
		return "", "", errors.New("the device gives a stream address that is no URL")
	case u.Scheme != "rtsp" && u.Scheme != "rtsps":
		return "", "", errors.New("the device gives no RTSP address; turn RTSP on in its settings")
	}
	origin := onHost(&url.URL{Scheme: u.Scheme, Host: u.Host}, host)
	return origin.String() + secretParameter.ReplaceAllStringFunc(a.mask(u.RequestURI()), maskParameter), u.Hostname(), nil
}

func maskParameter(parameter string) string {
	parts := secretParameter.FindStringSubmatch(parameter)
	if parts[2]+parts[4] == "" {
		return parameter
	}
	return parts[1] + "=" + masked + parts[3]
}

// escapeUnsafe leaves printable ASCII, less what would read as a login or a fragment.
func escapeUnsafe(address string) string {
	var escaped strings.Builder
	for _, c := range []byte(address) {
		if c <= ' ' || c > '~' || c == '@' || c == '#' {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}
