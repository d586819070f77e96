package v2client

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Address is a server's URL, taken apart.
type Address struct {
	GRPC, TLS bool
	// Host has a port if the URL had one. Prefix is the escaped path before /v2, with no slash at its end.
	Host, Prefix string
}

// ParseAddress takes http://, https://, grpc:// or grpcs://, a host, perhaps a port, and over HTTP a path. No scheme means http.
func ParseAddress(text string) (Address, error) {
	// These are not quoted back, as they may hold a secret.
	if strings.ContainsAny(text, "@?#") {
		return Address{}, errors.New("a server's URL cannot have a login, a query or a fragment; give a token in a file")
	}
	whole := text
	if !strings.Contains(text, "://") {
		whole = "http://" + text
	}
	u, err := url.Parse(whole)
	if err != nil || u.Hostname() == "" {
		return Address{}, fmt.Errorf("%q is not a server's URL, such as http://HOST:8000 or grpc://HOST:8001", text)
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return Address{}, fmt.Errorf("%q has a port outside 1 to 65535", text)
	}
	a := Address{Host: u.Host, Prefix: strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/v2")}
	switch u.Scheme {
	case "http", "https":
		a.TLS = u.Scheme == "https"
	case "grpc", "grpcs":
		a.GRPC, a.TLS = true, u.Scheme == "grpcs"
	default:
		return Address{}, fmt.Errorf("%q must start with http://, https://, grpc:// or grpcs://", text)
	}
	if a.GRPC && a.Prefix != "" {
		return Address{}, fmt.Errorf("%q has a path, which gRPC cannot use", text)
	}
	if strings.Contains(a.Prefix, "/v2/models/") {
		return Address{}, fmt.Errorf("%q is a model's URL; end it before /v2", text)
	}
	return a, nil
}

func (a Address) String() string {
	scheme := "http"
	if a.GRPC {
		scheme = "grpc"
	}
	if a.TLS {
		scheme += "s"
	}
	return scheme + "://" + a.Host + a.Prefix
}

// hostPort fills in the web's ports, where an ingress listens for gRPC too.
func (a Address) hostPort() string {
	u, port := url.URL{Host: a.Host}, "80"
	if a.TLS {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

func checkHost(host string) error {
	if u, err := url.Parse("//" + host); err != nil || u.Host != host {
		return fmt.Errorf("host %q must be a name alone, or a name and a port", host)
	}
	return nil
}

// IsLoopback says that the server is on this machine, as far as its address shows.
func (a Address) IsLoopback() bool {
	host := (&url.URL{Host: a.Host}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
