package access

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// names are host names that no other site can have: in lower case, with no port and no final dot.
type names []string

func nameOf(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// has is also true of what a browser never looks up in DNS.
func (n names) has(name string) bool {
	_, notAddress := netip.ParseAddr(name)
	return notAddress == nil || name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost") || slices.Contains(n, name)
}

// machineNames asks no DNS server, as a site may have none.
func machineNames() names {
	host, _ := os.Hostname()                       // without one, addresses still work
	resolver, _ := os.ReadFile("/etc/resolv.conf") // and without this, the name alone
	return namesIn(nameOf(host), string(resolver))
}

func namesIn(host, resolver string) names {
	short, _, _ := strings.Cut(host, ".")
	found := names{host, short, short + ".local"}
	for line := range strings.Lines(resolver) {
		if words := strings.Fields(line); len(words) > 1 && (words[0] == "search" || words[0] == "domain") {
			for _, domain := range words[1:] {
				found = append(found, nameOf(short+"."+domain))
			}
		}
	}
	return found
}

func ownNames(config Config) names {
	own := machineNames()
	for _, host := range config.Hosts {
		own = append(own, nameOf(host))
	}
	return own
}

func (p *policy) knowsName(name string) bool {
	return p.names.has(name) || p.certificates != nil && p.certificates.config.Certificates[0].Leaf.VerifyHostname(name) == nil
}

func unknownHost(r *http.Request, wayOut string) *refusal {
	return &refusal{reason: "unknown_host", forbidden: true,
		text: fmt.Sprintf("this server does not know itself as '%s', which could be another site's name; %s", clip(nameOf(r.Host)), wayOut)}
}
