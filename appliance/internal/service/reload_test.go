package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/config"
	"gantry/appliance/internal/testbroker"
)

const dockAlone = "cameras: [{name: dock}]"

func TestOnlyTheCamerasThatChangedRestart(t *testing.T) {
	s := newSite(t, "cameras: [{name: dock}, {name: yard}, {name: gate}]")
	s.up("dock", "yard", "gate")
	before, epoch := s.loops(), s.Overview().Store.Epoch
	s.takes("cameras: [{name: dock}, {name: yard}, {name: gate}] # a remark")
	s.takes("cameras: [{name: gate}, {name: dock}, {name: yard}]", "cameras reordered")
	s.takes("cameras: [{name: dock, title: Dock 1}, {name: yard, priority: high}, {name: roof}]",
		"camera gate removed", "camera dock updated", "camera yard restarted", "camera roof added")
	if dock := s.Overview().Cameras[0]; dock.Quality != "good" || dock.Title != "Dock 1" {
		t.Errorf("after a new title: %+v", dock)
	}
	s.awaitGood("dock", "yard", "roof")
	if after := s.loops(); after["dock"] != before["dock"] || after["yard"] == before["yard"] || s.Overview().Store.Epoch != epoch {
		t.Error("want dock's loop and the epoch kept, and yard's loop replaced")
	}
	s.expectMetric(`camera="gate"`, false)
	s.expectMetric(`gantry_camera_frames_analysed_total{camera="roof"}`, true)
	s.expectMetric("gantry_mqtt_connections_total 1", true)
	s.logged.Await(t, `msg=reloaded by=test changes="camera gate removed;`)
}

func TestARefusedReloadChangesNothingAndSaysSo(t *testing.T) {
	s := newSite(t, dockAlone)
	s.up("dock")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	const edited = "cameras: [{name: dock, fps: 2}, {name: yard}]\n"
	refused := map[string]string{
		"cameras: [{name: dock, fsp: 2}]":                                                   "fsp",
		"cameras: [{name: dock, model: none_such}]":                                         "none_such",
		"cameras: [{name: dock, model: 'tiny:7'}]":                                          "7",
		edited + "models: {engine: auto}":                                                   "models.engine cannot change while Gantry runs; a restart is needed",
		edited + "models: {engine: cpu, control: poll}":                                     "models.control",
		edited + "models: {engine: cpu, config_name: tuned}":                                "models.config_name",
		edited + "state_dir: other\nmodels: {engine: cpu, repository: models}":              "state_dir",
		edited + fmt.Sprintf("modbus: {listen: '%s'}", taken.Addr()):                        "modbus.listen",
		edited + fmt.Sprintf("server: {http: '%s', grpc: off, metrics: off}", taken.Addr()): "server.http",
		edited + "server: {PORTS, tls: {cert_file: edge.mjpeg, key_file: edge.mjpeg}}":      "tls",
	}
	for text, want := range refused {
		s.refuses(text, want)
	}
	s.awaitGood("dock")
	s.expectMetric("gantry_config_last_reload_successful 0", true)
	s.logged.Await(t, `msg="reload refused; the old config keeps running" by=test`)
	s.logged.Await(t, `msg="administrative act" by=test act=reload outcome=refused`)
	if last := s.Overview().LastReload; last == nil || last.Error == "" {
		t.Errorf("the overview has %+v", last)
	}
	s.takes(dockAlone)
	s.expectMetric("gantry_config_last_reload_successful 1", true)
	s.expectMetric(fmt.Sprint(`gantry_config_reloads_total{outcome="refused"} `, len(refused)), true)
}

func TestASwitchThatFailsHalfwayIsUndone(t *testing.T) {
	s := newSite(t, "mqtt: none\n"+dockAlone)
	s.up("dock")
	// The publisher's record cannot be read, which shows only when it starts: last of all.
	if err := os.Mkdir(s.dir+"/mqtt.json", 0o700); err != nil {
		t.Fatal(err)
	}
	moved := testbroker.FreeAddress(t)
	s.configure(fmt.Sprintf("cameras: [{name: yard}]\nserver: {http: '%s', grpc: off, metrics: off}", moved))
	if _, err := s.Reload(t.Context(), "test"); err == nil || !strings.Contains(err.Error(), "mqtt.json") {
		t.Fatal(err)
	}
	s.awaitGood("dock")
	s.expectMetric(`camera="yard"`, false)
	if status, _ := s.get(moved, "/v2/health/live", ""); status != 0 {
		t.Errorf("the refused port answers with %d", status)
	}
}

func TestOutputsFollow(t *testing.T) {
	s := newSite(t, dockAlone)
	s.up("dock")
	s.client.Await("box/status", has("online", true))
	dock, plc := s.loops()["dock"], testbroker.FreeAddress(t)
	s.takes(dockAlone+fmt.Sprintf("\nmodbus: {listen: '%s'}\nevidence: {max_age: 24h}\nmqtt: {url: 'tcp://BROKER', prefix: new, sparkplug: {group: g}}", plc),
		"mqtt restarted", "sparkplug started", "modbus started", "evidence changed")
	s.client.Await("box/status", has("online", false))
	s.client.Await("new/cameras/dock/state", has("quality", "good"))
	s.client.Await("spBv1.0/g/DBIRTH/box/dock", nil)
	s.expectMetric("gantry_modbus_", true)

	s.takes(dockAlone+"\nmqtt: none", "mqtt stopped", "sparkplug stopped", "modbus stopped", "evidence changed")
	s.client.Await("new/status", has("online", false))
	s.client.Await("spBv1.0/g/NDEATH/box", nil)
	for _, gone := range []string{"gantry_modbus_", "gantry_mqtt_", "gantry_sparkplug_"} {
		s.expectMetric(gone, false)
	}
	if conn, err := net.Dial("tcp", plc); err == nil {
		conn.Close()
		t.Error("Modbus still listens")
	}
	if s.loops()["dock"] != dock {
		t.Error("the camera restarted")
	}
}

func TestAHandlerCanReloadItsOwnPortAndTokens(t *testing.T) {
	s := newSite(t, dockAlone)
	s.up("dock")
	s.servers.Handle("GET /v1/again", access.Administer, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		changes, err := s.Reload(r.Context(), "console")
		fmt.Fprint(w, changes, err)
	}))
	const first, second = "0123456789abcdef-1", "0123456789abcdef-2"
	const locked = dockAlone + "\nserver: {PORTS, tokens: [{name: eng, role: administer, token_file: eng.token}]}"
	old := s.http
	s.http = testbroker.FreeAddress(t)
	s.write("eng.token", first)
	s.configure(locked)
	s.get(old, "/v1/again", "") // the move cuts this connection
	s.logged.Await(t, `msg=reloaded by=console changes="server.http changed; server.tokens changed"`)
	s.write("eng.token", second)
	s.takes(locked, "server.tokens changed")
	for token, want := range map[string]int{"": http.StatusUnauthorized, first: http.StatusUnauthorized, second: http.StatusOK} {
		if status, _ := s.get(s.http, "/v2/models/tiny", token); status != want {
			t.Errorf("token %q: status %d, want %d", token, status, want)
		}
	}
	if status, _ := s.get(old, "/v2/health/live", ""); status != 0 {
		t.Errorf("the old port answers with %d", status)
	}
}

func TestNewContentsOfAFileAreAChange(t *testing.T) {
	camera := testbroker.FreeAddress(t) // where nothing listens
	text := fmt.Sprintf(`cameras: [{name: dock, url: 'https://%s/', username: u, password_file: pw, ca_file: camera.pem}]
mqtt: {url: 'mqtts://%[1]s', tls: {ca: broker.pem}}
server: {PORTS, tls: {cert_file: box.pem, key_file: box.key}}`, camera)
	s := newSite(t, text)
	install := func(name, from string) {
		data, err := os.ReadFile(from)
		if err != nil {
			t.Fatal(err)
		}
		s.write(name, string(data))
	}
	first, second := testbroker.NewCertificates(t), testbroker.NewCertificates(t)
	s.write("pw", "one")
	install("camera.pem", first.CA)
	install("broker.pem", first.CA)
	install("box.pem", first.Cert)
	install("box.key", first.Key)
	s.launch()
	s.takes(text)
	s.write("pw", "two")
	s.takes(text, "camera dock restarted")
	install("camera.pem", second.CA)
	s.takes(text, "camera dock restarted")
	install("broker.pem", second.CA)
	s.takes(text, "mqtt restarted")
	install("box.pem", second.Cert)
	s.refuses(text, "tls")
	install("box.key", second.Key)
	s.takes(text, "server.tls changed")

	want, err := tls.LoadX509KeyPair(second.Cert, second.Key)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := tls.Dial("tcp", s.http, &tls.Config{InsecureSkipVerify: true})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if !conn.ConnectionState().PeerCertificates[0].Equal(want.Leaf) {
		t.Error("the port shows the old certificate")
	}
}

func TestAHangupDuringTheStartIsHonouredAfterIt(t *testing.T) {
	s := newSite(t, dockAlone)
	loading := make(chan struct{})
	s.engines.beforeLoad = func(context.Context) { <-loading }
	s.launch()
	s.client.Await("box/cameras/dock/state", has("reason", "starting"))
	s.configure("cameras: [{name: yard}]")
	s.signals <- syscall.SIGHUP
	close(loading)
	s.logged.Await(t, "msg=reloaded by=SIGHUP")
	s.awaitGood("yard")
}

func TestAReloadThatIsLeftOrStoppedWhileAModelLoadsIsClean(t *testing.T) {
	s := newSite(t, dockAlone)
	loads := make(chan struct{})
	s.up("dock")
	s.engines.beforeLoad = func(ctx context.Context) {
		loads <- struct{}{}
		<-ctx.Done()
	}
	s.addModel("other")
	s.configure("cameras: [{name: yard, model: other}]")
	interrupt := func(ctx context.Context, how func()) error {
		go func() {
			<-loads
			s.Overview() // must not wait for the reload
			how()
		}()
		_, err := s.Reload(ctx, "test")
		return err
	}
	if err := interrupt(context.WithCancel(t.Context())); err == nil || !strings.Contains(err.Error(), "stopped waiting") {
		t.Error(err)
	}
	s.awaitGood("dock")
	if err := interrupt(t.Context(), s.stop); !errors.Is(err, errStopping) {
		t.Error(err)
	}
	s.client.Await("box/cameras/dock/state", has("reason", "stopped"))
	if _, err := s.Reload(t.Context(), "test"); !errors.Is(err, errStopping) {
		t.Error(err)
	}
}

func TestEverySectionOfTheConfigHasAPlaceInAReload(t *testing.T) {
	for kind, known := range map[reflect.Type]string{
		reflect.TypeFor[config.Config](): "Path Digest Notes Node StateDir Models Server MQTT Sparkplug Modbus StoreBytes Shifts Evidence Cameras DefaultSource",
		reflect.TypeFor[config.Server](): "HTTP GRPC Metrics Access",
	} {
		for _, field := range reflect.VisibleFields(kind) {
			if !strings.Contains(" "+known+" ", " "+field.Name+" ") {
				t.Errorf("%v.%s is new: follow it in switchTo or refuse it in checkFixed, and then list it here", kind, field.Name)
			}
		}
	}
}
