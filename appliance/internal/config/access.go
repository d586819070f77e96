package config

import (
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"gantry/appliance/internal/access"
)

var roles = map[string]access.Role{access.View.String(): access.View, access.Administer.String(): access.Administer}

// accessKeys adds open, hosts, tokens and tls to the keys of server.
func (r *reader) accessKeys(config *access.Config, others keys) keys {
	others["open"] = func(v *value) { config.Open = r.boolean(v) }
	others["hosts"] = func(v *value) { config.Hosts = r.hosts(v) }
	others["tokens"] = func(v *value) { config.Tokens = r.tokens(v) }
	others["tls"] = func(v *value) { config.TLS = r.serverTLS(v) }
	return others
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?$`)

func (r *reader) hosts(v *value) (hosts []string) {
	for _, item := range r.each(v) {
		switch name := strings.TrimSpace(r.text(item)); {
		case item.text == "": // reported by text
		case !hostName.MatchString(name):
			r.fault(item, "found %s, expected a host name in ASCII such as vision.plant.example, with no http://, port or *; "+
				"IP addresses need no entry; write several in brackets", shown(name))
		default:
			hosts = append(hosts, name)
		}
	}
	return hosts
}

// addEvidenceHost spares the user from naming the box twice.
func addEvidenceHost(config *Config) {
	if address, err := url.Parse(config.Evidence.URL); err == nil && address.Host != "" {
		config.Server.Access.Hosts = append(config.Server.Access.Hosts, address.Host)
	}
}

// checkDoors refuses a port that the network can reach and nothing guards, unless the file says that this is meant.
func (r *reader) checkDoors(section *value, server *Server) {
	tokens := section.get("tokens")
	if tokens != nil && server.Access.Open {
		r.fault(section.get("open"), "says that no token is needed, but there are tokens on line %d; remove one of the two", tokens.line)
	}
	if tokens != nil || server.Access.Open || r.rulesOnly {
		return
	}
	for _, port := range server.ports() {
		if !onLoopback(*port.address) {
			r.fault(section.get(port.key), "%s can be reached from the network, and nothing asks for a login; "+
				"add server.tokens (make one with: gantry token), or set 'open: true' under server to let anyone in", *port.address)
		}
	}
}

// onLoopback is true of an address that is off too. It resolves no name, so any but localhost counts as the network.
func onLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return address == "" || strings.EqualFold(host, "localhost") || ip.Unmap().IsLoopback()
}

func (r *reader) tokens(v *value) (tokens []access.Token) {
	if v.absent() || v.kind == list && len(v.items) == 0 {
		r.fault(v, "has no token; add one, or remove the key")
	}
	hashes := map[[sha256.Size]byte]int{}
	for _, entry := range r.namedEntries(v, "token") {
		token := r.token(entry)
		if first, taken := hashes[token.SHA256]; taken && token.SHA256 != [sha256.Size]byte{} {
			r.fault(entry, "has the same secret as the token on line %d, so the two cannot be told apart; give each its own", first)
		}
		hashes[token.SHA256] = entry.line
		tokens = append(tokens, token)
	}
	return tokens
}

func (r *reader) token(entry *value) (token access.Token) {
	var secret string
	if !r.section(entry, r.secretKeys(entry, "token", &secret, keys{
		"name":   func(v *value) { token.Name = r.name(v) },
		"role":   func(v *value) { token.Role = roles[r.choice(v, access.View.String(), access.Administer.String())] },
		"sha256": func(v *value) { token.SHA256 = r.hash(v) },
	})) {
		return token
	}
	r.require(entry, "role", "view")
	given := entry.get("token")
	if given == nil {
		given = entry.get("token_file")
	}
	secret = strings.TrimSpace(secret) // as HTTP does to a header
	switch {
	case (given == nil) == (entry.get("sha256") == nil):
		r.fault(entry, "needs exactly one of token, token_file and sha256; make a token with: gantry token")
	case given == nil, secret == "" && !given.quoted, secret == "" && given.name == "token_file": // reported, or not read
	case len(secret) < access.MinTokenLength || len(secret) > maxTokenBytes:
		r.fault(given, "a token needs %d to %d characters; make one with: gantry token", access.MinTokenLength, maxTokenBytes)
	case strings.ContainsFunc(secret, func(c rune) bool { return c < ' ' || c > '~' }):
		r.fault(given, "a token must be printable ASCII, as gRPC can send nothing else; make one with: gantry token")
	default:
		token.SHA256 = sha256.Sum256([]byte(secret))
	}
	return token
}

// hash never quotes the value, which may be the token itself.
func (r *reader) hash(v *value) (sum [sha256.Size]byte) {
	given := r.text(v)
	digits, err := hex.DecodeString(strings.TrimSpace(given))
	switch {
	case given == "":
	case err != nil || len(digits) != len(sum):
		r.fault(v, "expected the 64 hexadecimal digits of the token's SHA-256; get them with: printf %%s TOKEN | sha256sum")
	case [sha256.Size]byte(digits) == sha256.Sum256(nil):
		r.fault(v, "is the SHA-256 of nothing, as when a shell variable was not set; hash the token again")
	default:
		sum = [sha256.Size]byte(digits)
	}
	return sum
}

func (r *reader) serverTLS(section *value) (files access.TLS) {
	before := r.reported + r.notes.unread
	if !r.section(section, keys{
		"cert_file":      func(v *value) { files.CertFile = r.locate(v) },
		"key_file":       func(v *value) { files.KeyFile = r.locate(v) },
		"client_ca_file": func(v *value) { files.ClientCAFile = r.locate(v) },
	}) {
		return files
	}
	if section.get("cert_file") == nil || section.get("key_file") == nil {
		r.fault(section, "needs both cert_file and key_file, the PEM files of this box's certificate and its key")
	}
	if r.reported+r.notes.unread == before && !r.rulesOnly {
		if err := files.Check(); err != nil {
			r.fault(section, "%v", err)
		}
	}
	return files
}

// allowed reads addresses and networks.
func (r *reader) allowed(v *value) (networks []netip.Prefix) {
	for _, item := range r.each(v) {
		text := strings.TrimSpace(r.text(item))
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		switch {
		case item.text == "": // reported by text
		case err != nil:
			r.fault(item, "found %s, expected an IP address such as 10.0.0.5 or a network such as 10.0.1.0/24, "+
				"with no port and no leading zeros; write several in brackets", shown(text))
		case network != network.Masked():
			r.fault(item, "%s could mean one client or its whole network; write %s or %s", network, network.Addr(), network.Masked())
		default:
			networks = append(networks, network)
		}
	}
	return networks
}
