package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/testbroker"
	"gantry/pipeline"
)

const aToken = "0123456789abcdef"

var guarded = fmt.Sprintf(`state_dir: .
server:
  http: 0.0.0.0:8000
  tokens:
    - {name: scada, role: View, token: %s}
    - {name: admin, role: administer, token_file: admin.token}
    - {name: hashed, role: view, sha256: %X}
modbus: {listen: 0.0.0.0:502, allow: [10.0.0.5, 10.0.1.0/24, '::ffff:10.0.0.6', 'fd00::/8']}
camera_defaults: {url: 'rtsp://c/', priority: low, motion_gate: on}
cameras:
  - {name: a, priority: HIGH, max_frame_age: 3, motion_gate: {threshold: 12, refresh: 1m}}
  - {name: b}
  - {name: c, priority: normal, motion_gate: false}
`, aToken, sha256.Sum256([]byte("third")))

func TestAccessAndOverloadKeys(t *testing.T) {
	s := newSite(t)
	s.write("admin.token", "\uFEFFfedcba9876543210 \r\n")
	got := s.load(guarded)
	hash := func(text string) [sha256.Size]byte { return sha256.Sum256([]byte(text)) }
	equal(t, got.Server.Access, access.Config{Tokens: []access.Token{
		{Name: "scada", Role: access.View, SHA256: hash(aToken)},
		{Name: "admin", Role: access.Administer, SHA256: hash("fedcba9876543210")},
		{Name: "hashed", Role: access.View, SHA256: hash("third")},
	}})
	network := netip.MustParsePrefix
	equal(t, got.Modbus.Allow, []netip.Prefix{network("10.0.0.5/32"), network("10.0.1.0/24"), network("10.0.0.6/32"), network("fd00::/8")})
	for i, want := range [][]any{
		{pipeline.PriorityHigh, 3 * time.Second, &pipeline.MotionGate{Threshold: 12, Refresh: time.Minute}},
		{pipeline.PriorityLow, time.Duration(0), &pipeline.MotionGate{}},
		{pipeline.PriorityNormal, time.Duration(0), (*pipeline.MotionGate)(nil)},
	} {
		camera := got.Cameras[i].Pipeline()
		equal(t, []any{camera.Priority, camera.MaxFrameAge, camera.MotionGate}, want)
	}
}

func TestAnAddressBeyondLoopbackNeedsAGuard(t *testing.T) {
	s := newSite(t)
	const tokens = "tokens: [{name: a, role: view, token: " + aToken + "}]"
	for host, beyond := range map[string]bool{
		"127.0.0.1": false, "127.8.9.1": false, "[::1]": false, "LocalHost": false, "[::ffff:127.0.0.1]": false,
		"": true, "0.0.0.0": true, "[::]": true, "192.0.2.1": true, "box3": true, "localhost.example": true, "127.0.0.1.example": true,
	} {
		for template, guards := range map[string][]string{
			"server: {http: '%s:1', %s}":                             {tokens, "open: yes"},
			"server: {grpc: '%s:1', %s}":                             {tokens, "open: yes"},
			"server: {metrics: '%s:1', %s}":                          {tokens, "open: yes"},
			"modbus: {listen: '%s:1', %s}":                           {"allow: 192.0.2.7"},
			"modbus: {listen: '%s:1'}\nserver: {%s}":                 {"open: true"},
			"modbus: {listen: '%s:1', %s}\nserver: {" + tokens + "}": {"allow: 192.0.2.7"},
		} {
			for _, guard := range guards {
				s.load(top + fmt.Sprintf(template, host, guard))
			}
			bare := top + fmt.Sprintf(template, host, "")
			if !beyond {
				s.load(bare)
			} else if got := s.faults(bare); len(got.List) != 1 || got.List[0].Line != 5 || !strings.Contains(got.Lines(), "from the network") {
				t.Errorf("%s: %s", bare, got.Lines())
			}
		}
	}
}

func TestHostsIncludeThatOfEvidence(t *testing.T) {
	c := newSite(t).load(top + "evidence: {url: 'http://box3:8000'}\nserver: {hosts: [vision.plant.example, proxy_1]}")
	if got := strings.Join(c.Server.Access.Hosts, " "); got != "vision.plant.example proxy_1 box3:8000" {
		t.Errorf("got %s", got)
	}
}

func TestAccessFaults(t *testing.T) {
	s := newSite(t)
	ours, theirs := testbroker.NewCertificates(t), testbroker.NewCertificates(t)
	token := func(keys string) string { return "server: {tokens: [{name: a, " + keys + "}]}" }
	const sound = "role: view, token: hunter2-hunter2-hunter2"
	for text, want := range map[string]string{
		"server: {http: ':1', open: false}":                                           "from the network",
		"server: {open: on, tokens: [{name: a, " + sound + "}]}":                      "remove one of the two",
		"server: {http: ':1', tokens: []}":                                            "has no token",
		"server: {http: ':1', tokens: ~}":                                             "has no token",
		"server: {hosts: 'https://box'}":                                              "no http://, port or *",
		"server: {hosts: [box, 'box:8000']}":                                          "no http://, port or *",
		"server: {hosts: '*'}":                                                        "no http://, port or *",
		"server: {tokens: hunter2}":                                                   "expected a list",
		"server: {tokens: [hunter2]}":                                                 "the keys are name, role",
		token("role: view"):                                                           "exactly one of",
		token("token: hunter2-hunter2-hunter2"):                                       "needs 'role'",
		token("role: view, token: hunter2"):                                           "16 to 1024 characters",
		token("role: view, token: ''"):                                                "16 to 1024 characters",
		token("role: view, token: hunter2-hunter2-hüt"):                               "printable ASCII",
		token("role: view, token_file: hunter2"):                                      "no such file",
		token("role: view, sha256: hunter2"):                                          "64 hexadecimal digits",
		token(sound + ", sha256: " + strings.Repeat("a", 64)):                         "exactly one of",
		token(sound + "}, {name: b, " + sound):                                        "the same secret",
		token(sound + "}, {name: A, " + sound + "x"):                                  "its own name",
		token(fmt.Sprintf("role: view, sha256: %x", sha256.Sum256(nil))):              "of nothing",
		"server: {tls: {cert_file: " + ours.Cert + "}}":                               "needs both",
		"server: {tls: {cert_file: " + ours.Cert + ", key_file: " + theirs.Key + "}}": "server.tls: ",
		"modbus: {listen: ':502', allow: []}":                                         "the list is empty",
		"modbus: {listen: ':502', allow: 10.0.0.5/24}":                                "write 10.0.0.5 or 10.0.0.0/24",
		"modbus: {listen: ':502', allow: 010.000.000.005}":                            "no leading zeros",
	} {
		if got := s.faults(top + text); len(got.List) != 1 || !strings.Contains(got.Lines(), want) || strings.Contains(got.Lines(), "hunter2") {
			t.Errorf("%s\n got %swant %s", text, got.Lines(), want)
		}
	}
}

func TestParseAndTwoLoadsGiveEqualConfigs(t *testing.T) {
	s, c := newSite(t), testbroker.NewCertificates(t)
	text := fmt.Sprintf("state_dir: .\nnode: n\nshifts: {times: '06:00', time_zone: Europe/Berlin}\nserver: {tls: {cert_file: %s, key_file: %s}}\n"+
		"mqtt: {url: 'mqtts://b', tls: {cert: %[1]s, key: %[2]s, ca: %s}, sparkplug: {group: g}}\n", c.Cert, c.Key, c.CA)
	loaded := s.load(text)
	s.write("gantry.yaml", "Parse must not read this")
	t.Chdir(s.dir)
	parsed, err := Parse("gantry.yaml", []byte("# every line moves\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, parsed.Digest, DigestOf([]byte(text)))
	parsed.Digest = loaded.Digest
	equal(t, parsed, loaded)
	equal(t, []any{parsed.Path, parsed.Server.Access.TLS}, []any{s.dir + "/gantry.yaml", access.TLS{CertFile: c.Cert, KeyFile: c.Key}})
}

func TestWhereASecretIsLookedFor(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"systemd/all", "credentials/all", "all", "beside"} {
		s.write(name, name)
	}
	for systemd, want := range map[string]string{s.dir + "/systemd": "systemd/all", "": "credentials/all"} {
		t.Setenv("CREDENTIALS_DIRECTORY", systemd)
		for typed, want := range map[string]string{
			"all": want, "$CREDENTIALS_DIRECTORY/all": want, "${CREDENTIALS_DIRECTORY}/all": want, "%d/all": want, "'%d/all'": want,
			"/run/credentials/gantry-test.service/all": want, "beside": "beside", s.dir + "/all": "all",
		} {
			equal(t, s.load(inCamera + "password_file: " + typed).Cameras[0].Source.Password, want)
		}
		for typed, want := range map[string]string{"%d/beside": "LoadCredential=", "%d/../all": "cannot lead out", "models": "not a plain file"} {
			if got := s.faults(inCamera + "password_file: '" + typed + "'").Lines(); !strings.Contains(got, want) {
				t.Errorf("%s: %s", typed, got)
			}
		}
	}
}

func TestCheckFromAShell(t *testing.T) {
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	s := newSite(t)
	source := s.write("credentials/mqtt", aToken)
	path := s.write("gantry.yaml", inMQTT+"commands: {token_file: mqtt}")
	notes, err := Check(path)
	if err != nil || !notes.Complete() || !strings.Contains(notes.Lines(), "LoadCredential=mqtt:"+source) {
		t.Errorf("%v, with notes %s", err, notes.Lines())
	}
	if os.Geteuid() == 0 {
		t.Skip("no folder is closed to root")
	}
	if err := os.Chmod(s.dir+"/credentials", 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Chmod(s.dir+"/credentials", 0o700) })
	if notes, err = Check(path); err != nil || notes.Complete() || !strings.Contains(notes.Lines(), ":5: mqtt.commands.token_file: note: not checked") {
		t.Errorf("%v, with notes %s", err, notes.Lines())
	}
	if _, err = Load(path); !errors.As(err, new(*Faults)) || !strings.Contains(err.Error(), "LoadCredential=") {
		t.Errorf("a service that was not handed its credential: %v", err)
	}
}
