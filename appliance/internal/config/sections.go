package config

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gantry/appliance/internal/engines"
	"gantry/pipeline/infer/repository"
)

var controls = map[string]repository.Control{"none": repository.None, "poll": repository.Poll, "explicit": repository.Explicit}

func (r *reader) config(root *value) *Config {
	config := defaults()
	later := func(*value) {} // depends on other sections, wherever in the file they are
	r.section(root, keys{
		"node":      func(v *value) { config.Node = r.name(v) },
		"state_dir": func(v *value) { config.StateDir = r.stateDir(v) },
		"models": func(v *value) {
			r.section(v, keys{
				"repository":     func(v *value) { config.Models.Repository = r.repository(v) },
				"engine":         func(v *value) { config.Models.Engine = r.choice(v, engines.Names...) },
				"control":        func(v *value) { config.Models.Control = controls[r.choice(v, "none", "poll", "explicit")] },
				"python":         func(v *value) { config.Models.Python.Interpreter = r.interpreter(v) },
				"python_timeout": func(v *value) { config.Models.Python.Timeout = r.pythonTimeout(v) },
				"poll_interval":  func(v *value) { config.Models.PollInterval = r.timeout(v) },
				"config_name":    func(v *value) { config.Models.ConfigName = r.configName(v) },
			})
		},
		"server":   func(v *value) { r.server(v, &config.Server) },
		"store":    func(v *value) { r.section(v, keys{"max_size": func(v *value) { config.StoreBytes = r.size(v) }}) },
		"shifts":   func(v *value) { config.Shifts = r.shifts(v) },
		"evidence": func(v *value) { r.evidenceStore(v, &config.Evidence) },
		"mqtt":     later, "modbus": later, "camera_defaults": later, "cameras": later,
	})
	if root.kind != mapping && !root.absent() {
		return nil
	}
	if config.Models.Repository == "" {
		config.Models.Repository = filepath.Join(config.StateDir, "models")
	}
	addEvidenceHost(&config)
	if v := root.get("modbus"); v != nil {
		config.Modbus = r.modbus(v, config.Server)
	}
	if v := root.get("mqtt"); v != nil && !r.rulesOnly {
		config.MQTT = r.mqtt(v, config.Node)
		if config.Sparkplug = r.sparkplug(v.get("sparkplug"), config.Node, config.MQTT); root.get("node") == nil {
			r.fault(v, "needs a top-level node, such as 'node: line3', which names this box in topics")
		}
	}
	config.Cameras = r.cameras(root, r.catalogue(root, config.Models.Repository), &config.DefaultSource)
	r.checkRegisters(config.FeedCameras())
	return &config
}

func (r *reader) repository(v *value) string {
	if strings.Contains(v.text, "://") {
		r.fault(v, "must be a folder on this box, so that cameras start without a network; only `gantry serve` reads S3")
		return r.dir
	}
	return r.path(v)
}

func (r *reader) stateDir(v *value) string {
	dir := r.path(v)
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		r.fault(v, "%s is a file; name a folder", dir)
	}
	return dir
}

// port is one of the server's addresses, with its key.
type port struct {
	key     string
	address *string
}

func (s *Server) ports() []port {
	return []port{{"http", &s.HTTP}, {"grpc", &s.GRPC}, {"metrics", &s.Metrics}}
}

func (r *reader) server(section *value, server *Server) {
	listeners := server.ports()
	known := keys{}
	for _, listener := range listeners {
		known[listener.key] = func(v *value) { *listener.address = r.listenAddress(v) }
	}
	r.section(section, r.accessKeys(&server.Access, known))
	r.checkDoors(section, server)
	for i, first := range listeners {
		for _, second := range listeners[i+1:] {
			if !clash(*first.address, *second.address) {
				continue
			}
			if section.get(second.key) == nil {
				r.fault(section.get(first.key), "has the port that server.%s has by default (%s); change one", second.key, *second.address)
			} else {
				r.fault(section.get(second.key), "has the port of server.%s (%s); change one", first.key, *first.address)
			}
		}
	}
}

func (r *reader) listenAddress(v *value) string {
	address := strings.TrimSpace(r.text(v))
	if address == "" || slices.Contains(wordsForOff, strings.ToLower(address)) {
		return ""
	}
	host, port, err := net.SplitHostPort(address)
	number, ok := parsePort(port)
	if err != nil || !ok || strings.ContainsAny(host, "/@ ") {
		r.fault(v, "found %s, expected host:port with a port up to 65535, such as 127.0.0.1:8000, or off", shown(address))
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(number))
}

func parsePort(text string) (int, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return int(port), err == nil
}

// clash reports whether two addresses cannot both be listened on. Port 0 is any free one.
func clash(a, b string) bool {
	hostA, portA, _ := net.SplitHostPort(strings.Replace(a, "localhost", "127.0.0.1", 1))
	hostB, portB, _ := net.SplitHostPort(strings.Replace(b, "localhost", "127.0.0.1", 1))
	everywhere := func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
	return portA == portB && portA != "" && portA != "0" && (hostA == hostB || everywhere(hostA) || everywhere(hostB))
}

func (r *reader) configName(v *value) string {
	name := r.text(v)
	if !printable(name) || strings.ContainsAny(name, `/\ `) || strings.HasSuffix(name, ".pbtxt") {
		r.fault(v, "found %s, expected only the NAME of configs/NAME.pbtxt, such as tuned", shown(name))
		return ""
	}
	return name
}
