package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"gantry/appliance/internal/v2client"
	"gantry/pipeline/infer"
)

const (
	maxServers                = 64
	shortestTime, longestTime = 10 * time.Millisecond, time.Hour
)

var parameterNames = []string{
	"servers", "model", "version", "host", "send", "encoding", "fallback", "token_file", "ca_file", "cert_file", "key_file",
	"timeout", "camera_timeout", "check_interval", "check_timeout",
}

// settings are a model's parameters.
type settings struct {
	servers                     []v2client.Address
	model                       v2client.Model
	client                      v2client.Options
	tokenFile, fallback         string
	sendJPEG                    bool
	timeout, cameraTimeout      time.Duration // of one attempt
	checkInterval, checkTimeout time.Duration
}

// parameters keeps its first fault.
type parameters struct {
	values map[string]string
	dir    string
	err    error
}

func (p *parameters) text(name string) string { return strings.TrimSpace(p.values[name]) }

func (p *parameters) fail(name string, err error) {
	if p.err == nil && err != nil {
		p.err = fmt.Errorf("parameter %s: %w", name, err)
	}
}

// choice returns the value's place among the choices, of which the first is the default.
func (p *parameters) choice(name string, choices ...string) int {
	at := slices.Index(choices, cmp.Or(p.text(name), choices[0]))
	if at < 0 {
		p.fail(name, fmt.Errorf("%.40q must be one of %s", p.text(name), strings.Join(choices, ", ")))
	}
	return max(at, 0)
}

func (p *parameters) duration(name string, usual time.Duration) time.Duration {
	d, err := time.ParseDuration(cmp.Or(p.text(name), usual.String()))
	if err != nil || d < shortestTime || d > longestTime {
		p.fail(name, fmt.Errorf("%.40q must be a time from 10ms to 1h, with its unit, such as %s", p.text(name), usual))
	}
	return d
}

// file is relative to the model's folder. The path is not quoted back, as it may be the secret itself, pasted by mistake.
func (p *parameters) file(name string) string {
	path := p.text(name)
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.dir, path)
	}
	if err := checkFile(path); err != nil {
		p.fail(name, fmt.Errorf("%w; give the path of a file, whole or from %s", err, p.dir))
	}
	return path
}

// checkFile refuses a pipe or a device, whose reader could wait for ever.
func checkFile(path string) error {
	info, err := os.Stat(path)
	if failure, isPath := errors.AsType[*fs.PathError](err); isPath {
		return failure.Err
	}
	if err == nil && !info.Mode().IsRegular() {
		return errors.New("not a plain file")
	}
	return err
}

func (p *parameters) servers(decoupled bool) (addresses []v2client.Address) {
	urls := strings.FieldsFunc(p.text("servers"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(urls) == 0 || len(urls) > maxServers {
		p.fail("servers", fmt.Errorf(`it needs 1 to %d URLs, as in "grpc://gpu1:8001, grpc://gpu2:8001", and has %d`, maxServers, len(urls)))
		return nil
	}
	for _, url := range urls {
		address, err := v2client.ParseAddress(url)
		switch {
		case err != nil:
		case slices.Contains(addresses, address):
			err = fmt.Errorf("%s is listed twice", address)
		case decoupled && !address.GRPC:
			err = fmt.Errorf("the model is decoupled, which takes gRPC, and %s is HTTP", address)
		}
		p.fail("servers", err)
		addresses = append(addresses, address)
	}
	return addresses
}

func readSettings(spec infer.Spec) (*settings, error) {
	for _, name := range slices.Sorted(maps.Keys(spec.Parameters)) {
		if !slices.Contains(parameterNames, name) {
			return nil, fmt.Errorf("unknown parameter %.40q; a remote model takes %s", name, strings.Join(parameterNames, ", "))
		}
	}
	p := &parameters{values: spec.Parameters, dir: filepath.Dir(spec.Dir)}
	s := &settings{
		servers: p.servers(spec.Decoupled), model: v2client.Model{Name: cmp.Or(p.text("model"), spec.Name), Version: p.text("version")},
		client:   v2client.Options{Host: p.text("host"), Encoding: v2client.Encoding(p.choice("encoding", "auto", "binary", "json"))},
		fallback: p.text("fallback"), tokenFile: p.file("token_file"), sendJPEG: p.choice("send", "tensors", "jpeg") == 1,
		timeout: p.duration("timeout", 30*time.Second), cameraTimeout: p.duration("camera_timeout", 2*time.Second),
		checkInterval: p.duration("check_interval", time.Second), checkTimeout: p.duration("check_timeout", 3*time.Second),
	}
	if s.model.Version == "same" {
		s.model.Version = strconv.FormatInt(spec.Version, 10)
	}
	authority, certificate, key := p.file("ca_file"), p.file("cert_file"), p.file("key_file")
	if p.err != nil {
		return nil, p.err
	}
	if authority+certificate+key != "" && !slices.ContainsFunc(s.servers, func(a v2client.Address) bool { return a.TLS }) {
		return nil, errors.New("a certificate is given, but no server uses TLS; start their URLs with https:// or grpcs://")
	}
	var err error
	if s.client.TLS, err = v2client.ReadTLS(authority, certificate, key); err != nil {
		return nil, err
	}
	if s.tokenFile != "" {
		s.client.Token, err = v2client.ReadToken(s.tokenFile)
		p.fail("token_file", err)
	}
	return s, p.err
}

// called is the model that gets the requests: with pictures, the ensemble around the network.
func (s *settings) called() v2client.Model {
	if s.sendJPEG {
		return v2client.Model{Name: s.model.Name + ensembleSuffix, Version: s.model.Version}
	}
	return s.model
}
