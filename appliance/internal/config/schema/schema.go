// Package schema describes the config file as a JSON Schema, for editors to complete and check it with.
// What depends on files, models or several keys at once is left to `gantry check`.
package schema

import (
	"encoding/json"
	"io"

	"gantry/appliance/internal/engines"
)

// Write writes the schema in draft 7, which most editors know.
func Write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(file())
}

func file() node {
	shared := cameraKeys()
	references := properties{}
	for key := range shared {
		references[key] = node{"$ref": "#/definitions/" + key}
	}
	camera := properties{"name": name.means("The camera's identity in topics and metrics.")}.and(references)
	return section(properties{
		"node":      name.means("This box's name in MQTT topics. Required with mqtt. Give a replacement box the same one."),
		"state_dir": text.means("The folder of totals, events, evidence and caches.").byDefault("/var/lib/gantry"),
		"models":    models().means("Where the models are, and what runs them."),
		"server":    server().means("The KServe and metrics ports, and who may use them."),
		"mqtt":      mqtt().means("The broker to publish to. Without it, nothing is published."),
		"modbus": section(properties{
			"listen": listen.means("host:port, or off. Beyond loopback it needs allow, or server.open."),
			"allow":  oneOrMany(matching(`^[0-9A-Fa-f:.]+(/\d+)?$`)).means("The clients that may connect, such as 10.0.0.5 or 10.0.1.0/24."),
		}, "listen").means("A read-only Modbus TCP server, of all that has a modbus_address."),
		"store": section(properties{
			"max_size": size.means("Past this size, the oldest events go.").byDefault("256MB"),
		}).means("Where events wait for the broker."),
		"shifts": section(properties{
			"times":     oneOrMany(text).means("Times of day, such as 06:00."),
			"time_zone": text.means("A zone such as Europe/Berlin. By default the box's."),
		}, "times").means("When each line's since_reset is cleared."),
		"evidence": section(properties{
			"max_size": size.means("Past this size, the oldest files go."),
			"max_age":  duration.means("Older files go. From 1m to 3650d."),
			"url":      text.means("This box's HTTP port as its users reach it, such as http://box3:8000."),
		}).means("Limits on snapshots and clips."),
		"camera_defaults": section(references).means("Any camera key but name. A camera's own value replaces the one here."),
		"cameras":         listOf(section(camera, "name")).means("The cameras to analyse."),
	}).with("type", "object").with("dependencies", map[string][]string{"mqtt": {"node"}}).with("definitions", shared).
		with("$schema", "http://json-schema.org/draft-07/schema#").with("title", "Gantry's config")
}

func models() node {
	return section(properties{
		"repository":     text.means("The folder that `gantry model add` fills. By default, models in state_dir."),
		"engine":         choice(engines.Names...).means("auto takes the fastest that works here; any other insists on that one.").byDefault("auto"),
		"control":        choice("none", "poll", "explicit").means("poll takes up new versions by itself, and explicit when the API asks.").byDefault("none"),
		"python":         text.means("The interpreter, with NumPy, that runs Python models. Without it they do not load."),
		"python_timeout": duration.means("How long a Python model may take to answer, up to 100s.").byDefault("30s"),
		"poll_interval":  duration.means("How often poll looks for new versions.").byDefault("15s"),
		"config_name":    text.means("Each model uses its configs/NAME.pbtxt, as `gantry tune` writes, if it has one."),
	})
}

func server() node {
	const where = ": host:port, or off. Beyond loopback it needs tokens, or open."
	token := section(properties{
		"name":       name.means("Who holds the token, for the log."),
		"role":       choice("view", "administer").means("view may read and infer; administer may change things too."),
		"token":      text.with("minLength", 16).means("The secret, of at least 16 characters. `gantry token` makes one."),
		"token_file": text.means("A file that holds only the secret." + secretFile),
		"sha256":     text.with("pattern", `^[0-9A-Fa-f]{64}$`).means("The secret's SHA-256, so that the box holds no copy of it."),
	}, "name", "role").with("oneOf", []node{needs("token"), needs("token_file"), needs("sha256")})
	return section(properties{
		"http":    listen.means("The console, and KServe v2 over HTTP" + where).byDefault("127.0.0.1:8000"),
		"grpc":    listen.means("KServe v2 over gRPC" + where).byDefault("127.0.0.1:8001"),
		"metrics": listen.means("Prometheus metrics" + where).byDefault("127.0.0.1:8002"),
		"open":    toggle.means("Lets anyone use addresses beyond loopback. It does not go with tokens.").byDefault(false),
		"hosts": oneOrMany(matching(`^\s*[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?\s*$`)).
			means("More names by which browsers reach a box without tokens, such as a proxy's. No port."),
		"tokens": node{"type": "array", "items": token, "minItems": 1}.means("With these, every port asks for one, except for health probes."),
		"tls": section(properties{
			"cert_file":      text.means("The PEM file of this box's certificate." + secretFile),
			"key_file":       text.means("The PEM file of its key, with no passphrase." + secretFile),
			"client_ca_file": text.means("A PEM file of authorities. With it, every client needs a certificate from one of them."),
		}, "cert_file", "key_file").means("TLS for HTTP, gRPC and metrics."),
	})
}

func mqtt() node {
	return section(properties{
		"url": oneOrMany(matching(`^\s*(` + anyCase("tcp|mqtts?|ssl|tls") + `)://`)).
			means("tcp://HOST:PORT, or mqtts://HOST:PORT for TLS. A list is tried in order."),
		"prefix":     text.means("The start of every topic. By default gantry/NODE."),
		"client_id":  text.means("Must be unique on the broker. By default gantry-NODE."),
		"detections": toggle.means("false leaves only state and events.").byDefault(true),
		"tls": section(properties{
			"ca":   text.means("A PEM file of the authorities to trust. By default the system's."),
			"cert": text.means("The PEM file of a client certificate." + secretFile),
			"key":  text.means("The PEM file of its key, with no passphrase." + secretFile),
		}).with("dependencies", map[string][]string{"cert": {"key"}, "key": {"cert"}}).means("Certificates for mqtts://."),
		"commands": section(properties{
			"token":      text.with("minLength", 16).means("The secret that a command must carry, of 16 to 1,024 characters."),
			"token_file": text.means("A file that holds only that secret." + secretFile),
		}).with("oneOf", []node{needs("token"), needs("token_file")}).means("Without this, commands from the broker are refused."),
		"sparkplug": section(properties{
			"group":        name.means("The group's id."),
			"node":         name.means("The edge node's id. By default the top-level node."),
			"primary_host": name.means("Events are kept until this host is online."),
			"commands":     toggle.means("Lets the host reset totals and accept a view.").byDefault(false),
		}, "group").means("Sparkplug B, beside the JSON topics."),
	}.and(login()), "url")
}
