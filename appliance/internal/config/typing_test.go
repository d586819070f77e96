package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func (s site) parse(text string) (*Config, error) { return Parse(s.dir+"/gantry.yaml", []byte(text)) }

var awkwardPasswords = []string{
	"p#ss", "p #ss", "p # ss", "p #", "#pass", "p@ss", "@pass", "100%", "%pass", "p%zz", "p:ss", "p: ss", "pass:", ":pass", "p/ss", "p?ss", "?pass", "? pass",
	"pa$$", "$pass", "pass!", "!pass", "!p ss", "p*ss", "*pass", "&pass", "&p ss", "it's", `p"ss`, `p\ss`, `p\tss`, "two words", "two  words", "007", "123456",
	"12345678901234567890123", "0x1F", "1e3", "1_000", "1,5", "null", "~", "-pass", "- pass", "-", "|", ">", ">pass", "[pass]", "{pass}", "p]ss", "p}ss", "p,ss",
	"`pass", "<<", "<<pass", "p<<", "---", "...", "=", "pässwörd", "p’ss", "12 #34", "p@ss #1", "p/s@s:#?",
}

func passwordsToTry() []string {
	symbols := rapid.StringOfN(rapid.RuneFrom([]rune("ab01  #@%:/?$!*&'\"\\,[]{}|>-<~`.=")), 1, 8, -1)
	passwords := awkwardPasswords
	for seed := range 100 {
		passwords = append(passwords, symbols.Example(seed))
	}
	return passwords
}

func singleQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func TestAPasswordIsReadAsTypedOrRefused(t *testing.T) {
	s := newSite(t)
	for _, password := range passwordsToTry() {
		for _, template := range []string{inCamera + "password: %s\n  fps: 1", top + "cameras: [{name: a, url: 'rtsp://c/', password: %s, fps: 1}]"} {
			if got, err := s.parse(fmt.Sprintf(template, singleQuoted(password))); err != nil || got.Cameras[0].Source.Password != password {
				t.Errorf("%q in quotes: got %+v, %v", password, got, err)
			}
			// These do mean something else: quotes, blanks at an end, a comment set well apart, and the comma between keys.
			if strings.ContainsAny(password[:1], `'" `) || strings.HasSuffix(password, " ") || strings.Contains(password, "  #") {
				continue
			}
			got, err := s.parse(fmt.Sprintf(template, password))
			if faults := new(Faults); err == nil && got.Cameras[0].Source.Password != password {
				t.Errorf("%q was read as %q in: %s", password, got.Cameras[0].Source.Password, template)
			} else if errors.As(err, &faults) && faults.List[0].Line < 5 {
				t.Errorf("%q: the line is wrong: %v", password, err)
			}
		}
	}
}

func TestAPasswordInAURLIsReadAsTypedOrRefused(t *testing.T) {
	s := newSite(t)
	for _, password := range awkwardPasswords {
		camera, broker := "rtsp://admin:"+password+"@192.0.2.1/a", "tcp://admin:"+password+"@192.0.2.2"
		for _, quote := range []func(string) string{singleQuoted, strings.Clone} {
			got, err := s.parse(fmt.Sprintf("state_dir: .\nnode: n\nmqtt:\n  url: %s\ncamera_defaults: {username: other, password: other}\n"+
				"cameras:\n- name: a\n  url: %s\n", quote(broker), quote(camera)))
			if err != nil {
				if quote(camera) != camera || !strings.Contains(password, " ") || strings.Contains(err.Error(), "admin") {
					t.Errorf("%s: %v", quote(camera), err)
				}
				continue
			}
			source := got.Cameras[0].Source
			equal(t, []string{source.URL, source.Username, source.Password, got.MQTT.Brokers[0].Password}, []string{camera, "", "", password})
		}
	}
}

func TestCommentsAfterASecret(t *testing.T) {
	s := newSite(t)
	for _, typed := range []string{"pass  # from the label", "pass\t# note", "'pass' #note", "pass\n  # note", "pass\n  title: pass #1"} {
		equal(t, s.load(inCamera + "password: " + typed).Cameras[0].Source.Password, "pass")
	}
	s.load(top + "cameras:\n- name: a\n  url: rtsp://c/a?b=1 # ask it@plant\n  username: admin # note\n  password: &p pass\n- {name: b, url: 'rtsp://c/', password: *p}")
	notes, err := Check(s.write("gantry.yaml", top+"cameras: [{name: a, url: 'rtsp://u:hunter%42@c/'}]"))
	if err != nil || !strings.Contains(notes.Lines(), ":5: cameras[0].url: note: a % and two") || strings.Contains(notes.Lines(), "hunter") {
		t.Errorf("%v, with notes %s", err, notes.Lines())
	}
}

func TestSpellingsThatMeanTheSame(t *testing.T) {
	s := newSite(t)
	s.write("models/yolov8s/2/labels.txt", "person\ntraffic light\nTür\n")
	for clean, others := range map[string][]string{
		"picture_timeout: 5s":  {"5", "5 s", "5S", "5.0", "05", "'5'", "5\u00a0s", "'5\u202fs'", "5\ts", "5000ms", "5 sec", "5 Seconds", "\t5s\t# note"},
		"picture_timeout: 90s": {"1m30s", "1m 30s", "1.5 min", "1.5 minutes"},
		"evidence: true":       {"True", "TRUE", "yes", "Yes", "on", "ON", "'true'"},
		"classes: [person, traffic light, Tür]": {
			"[PERSON, Traffic Light, TÜR]", "[person,\u00a0traffic\u00a0light,\u00a0Tür]", "[person,\t'traffic\u00a0light',\tTu\u0308r]",
			"[person, traffic  light, tür, Person,]", "\n  -\tperson\n  -\u00a0traffic light\n  - Tür",
		},
		"title: a b":                {"a\u00a0b", "a b\u00a0# note", "a b # gr\xfcn"},
		"confidence: {person: 0.5}": {"{\u00a0Person:\u00a0.5\u00a0}", "{person:\t0.50}"},
	} {
		want := s.load(inCamera + clean)
		key, _, _ := strings.Cut(clean, " ")
		for _, other := range others {
			t.Run(other, func(t *testing.T) { equal(t, site{t, s.dir}.load(inCamera+key+" "+other), want) })
		}
	}
	equal(t, s.load(inCamera + "password: 'a\u00a0b'").Cameras[0].Source.Password, "a\u00a0b")
	equal(t, s.load(inCamera + "picture_timeout: 4.35").Cameras[0].PictureTimeout, 4350*time.Millisecond)
}

func TestSlipsAreNamedWithTheirLine(t *testing.T) {
	s := newSite(t)
	s.write("ansi", "hunter2\xfc\n")
	s.write("models/helmets/1/labels.txt", "Cap\ncap\n")
	for slip, want := range map[string]string{
		"password: hunter2 #1":                           "would cut this value short",
		"password: hunter2 # 1":                          "would cut this value short",
		"password: hunter2\u00a0#1":                      "would cut this value short",
		"username: hunter2 #1":                           "would cut this value short",
		"password: &a hunter2":                           "would drop the first word",
		"password: hunter2\n    fps 5":                   "runs on into the next line",
		`password: "hunter2\new"`:                        "use single quotes",
		`password: "hunter2\q"`:                          "use single quotes",
		"password: 'hunter2's'":                          "within single quotes twice",
		"password: hunter2\u200b":                        "invisible character",
		"password: ‘hunter2’":                            "typographic quotes",
		"password: 'hunter2’":                            "typographic quotes",
		"password: “hunter2: x”":                         "typographic quotes",
		"password: {hunter2: *a}":                        "starts an alias",
		"password: hunter2\xfc":                          "not UTF-8",
		"password_file: ansi":                            "not UTF-8",
		"title: T\xfcr":                                  "not UTF-8",
		"t\x00i\x00":                                     "UTF-16 without a byte-order mark",
		"f\u00adps: 5":                                   "invisible character",
		"– name: b":                                      "typographic dash",
		"-name: b":                                       "a space after the -",
		"picture_timeout: 1,5s":                          "decimals with a point",
		"picture_timeout: 1 5s":                          "expected a time",
		"motion_gate: {refresh: 1,5s}":                   "decimals with a point",
		"confidence: {person: 0,5}":                      "decimals with a point",
		"lines: [{name: l, from: [0,5, 1], to: [0, 0]}]": "decimals with a point",
		"classes: CAP\n  model: helmets":                 `could be "Cap" or "cap"`,
		"url: rtsp://u:hunter2@c/":                       "already set on line 4",
		"title: " + strings.Repeat("x", 9000):            "over 8192 bytes",
	} {
		got := s.faults(inCamera + slip)
		if text := got.Lines(); !strings.Contains(text, want) || strings.Contains(text, "hunter2") || got.List[0].Line != 5 {
			t.Errorf("%.80s\n got %swant %s", slip, text, want)
		}
	}
	for _, url := range []string{"rtsp://admin:12 #hunter2@c/", "http://c/video?pwd=hunter2 #1"} {
		if got := s.faults(top + "cameras:\n- name: a\n  url: " + url).Lines(); !strings.Contains(got, ":7: cameras[0].url: YAML takes ' #'") {
			t.Errorf("%s: %s", url, got)
		}
	}
}
