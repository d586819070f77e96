package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"gantry/appliance/internal/broker"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
)

const (
	maxPrefixBytes = 512
	maxPEMBytes    = 4 << 20
	minTokenBytes  = 16
	maxTokenBytes  = 1024
)

func (r *reader) mqtt(section *value, node string) *publish.Config {
	config := &publish.Config{Prefix: "gantry/" + node, ClientID: "gantry-" + node, Detections: true}
	var username, password string
	before := len(r.faults.List)
	if !r.section(section, r.loginKeys(section, &username, &password, keys{
		"url": func(v *value) {
			for _, item := range r.each(v) {
				config.Brokers = append(config.Brokers, r.broker(item))
			}
		},
		"prefix":     func(v *value) { config.Prefix = r.prefix(v) },
		"client_id":  func(v *value) { config.ClientID = r.clientID(v) },
		"detections": func(v *value) { config.Detections = r.boolean(v) },
		"tls":        func(v *value) { config.TLS = r.tls(v) },
		"commands":   func(v *value) { config.CommandToken = r.commandToken(v) },
		"sparkplug":  func(*value) {}, // needs the brokers
	})) {
		return config
	}
	if section.get("url") == nil {
		r.fault(section, "needs a url, such as tcp://127.0.0.1:1883")
	}
	sound := len(r.faults.List) == before // otherwise what follows may only echo an earlier fault
	for i := range config.Brokers {
		server := &config.Brokers[i]
		server.Username, server.Password = cmp.Or(username, server.Username), cmp.Or(password, server.Password)
		if sound && server.Password != "" && server.Username == "" {
			r.fault(section, "has a password but no username, which MQTT does not allow; add username")
		}
	}
	if v := section.get("tls"); sound && v != nil && !slices.ContainsFunc(config.Brokers, func(b broker.Broker) bool { return b.TLS }) {
		r.fault(v, "would not be used, and the connection would be plain text; start mqtt.url with mqtts://")
	}
	return config
}

func (r *reader) commandToken(section *value) (token string) {
	before := r.reported + r.notes.unread
	if r.section(section, r.secretKeys(section, "token", &token, keys{})) && r.reported+r.notes.unread == before &&
		(len(token) < minTokenBytes || len(token) > maxTokenBytes) {
		r.fault(section, "needs a token or token_file of %d to %d characters; make one with: openssl rand -hex 16", minTokenBytes, maxTokenBytes)
	}
	return token
}

func (r *reader) sparkplug(section *value, node string, plain *publish.Config) *sparkplug.Config {
	if section == nil {
		return nil
	}
	// A connection has one will, so Sparkplug has its own.
	config := &sparkplug.Config{Brokers: plain.Brokers, TLS: plain.TLS, ClientID: plain.ClientID + "-sparkplug", Node: node}
	if r.section(section, keys{
		"group":        func(v *value) { config.Group = r.name(v) },
		"node":         func(v *value) { config.Node = r.name(v) },
		"primary_host": func(v *value) { config.PrimaryHost = r.name(v) },
		"commands":     func(v *value) { config.Commands = r.boolean(v) },
	}) && section.get("group") == nil {
		r.fault(section, "needs a group, such as 'group: plant1'")
	}
	return config
}

// broker never quotes the URL, which may hold a login.
func (r *reader) broker(v *value) broker.Broker {
	var server broker.Broker
	given := r.url(v)
	scheme, rest, found := strings.Cut(strings.TrimSpace(given), "://")
	port := "1883"
	switch scheme = strings.ToLower(scheme); {
	case given == "":
		return server
	case found && (scheme == "tcp" || scheme == "mqtt"):
	case found && (scheme == "mqtts" || scheme == "ssl" || scheme == "tls"):
		server.TLS, port = true, "8883"
	default:
		r.fault(v, "must start with tcp://, or with mqtts:// for TLS, as in tcp://127.0.0.1:1883")
		return server
	}
	// The last @ ends the login, so a password may hold @, # or / without escapes.
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		username, password, _ := strings.Cut(rest[:at], ":")
		server.Username, server.Password, rest = unescape(username), unescape(password), rest[at+1:]
	}
	parsed, err := url.Parse("//" + rest)
	if err != nil || parsed.Hostname() == "" || parsed.Host != strings.TrimSuffix(rest, "/") ||
		strings.Contains(parsed.Hostname(), ":") && rest[0] != '[' {
		r.fault(v, "expected only a host and a port after %s://; topics are set by mqtt.prefix", scheme)
		return server
	}
	port = cmp.Or(parsed.Port(), port)
	if number, ok := parsePort(port); !ok || number == 0 {
		r.fault(v, "the port must be from 1 to 65535")
	}
	server.Address = net.JoinHostPort(parsed.Hostname(), port)
	return server
}

// unescape takes text that is no valid percent-encoding as it stands.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (r *reader) prefix(v *value) string {
	given := r.text(v)
	prefix := strings.TrimRight(given, "/")
	switch {
	case given == "":
	case prefix == "" || strings.ContainsAny(prefix, "+#") || prefix[0] == '$' || !printable(prefix):
		r.fault(v, "%s is no topic to publish under; leave out +, #, a first $ and invisible characters", shown(v.text))
	case strings.HasPrefix(prefix+"/", "spBv1.0/"):
		r.fault(v, "is Sparkplug's namespace, where hosts cannot read JSON; set mqtt.sparkplug, and choose another prefix")
	case len(prefix) > maxPrefixBytes:
		r.fault(v, "is %d bytes long, and the limit is %d", len(prefix), maxPrefixBytes)
	}
	return prefix
}

func (r *reader) clientID(v *value) string {
	id := r.text(v)
	if !printable(id) || len(id) > maxPrefixBytes {
		r.fault(v, "must be printable text of at most %d bytes", maxPrefixBytes)
	}
	return id
}

var authorities shared[x509.CertPool]

func parseAuthorities(pem string) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM([]byte(pem)) {
		return nil, errors.New("that file holds no PEM certificate; convert a binary one with: openssl x509 -inform der")
	}
	return pool, nil
}

func (r *reader) tls(section *value) *tls.Config {
	config := &tls.Config{}
	var certificate, key string
	r.section(section, keys{
		"ca": func(v *value) {
			if pem := r.pem(v); pem != "" {
				var err error
				if config.RootCAs, err = authorities.get(pem, parseAuthorities); err != nil {
					r.fault(v, "%v", err)
				}
			}
		},
		"cert": func(v *value) { certificate = r.pem(v) },
		"key":  func(v *value) { key = r.pem(v) },
	})
	if (section.get("cert") == nil) != (section.get("key") == nil) {
		r.fault(section, "cert and key go together; set both or neither")
	}
	if certificate != "" && key != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			r.fault(section.get("cert"), "%v; cert and key must be a pair of PEM files, the key with no passphrase", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
