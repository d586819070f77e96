package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
)

func TestExitCodesAndMessages(t *testing.T) {
	s := newSite(t, seededModel(t))
	taken := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer taken.Close()
	const faulty = "cameras:\n  - name: a/b\n    url: rtsp://viewer:" + secret + "@127.0.0.1:1/\n    fsp: 5\n"
	for name, test := range map[string]struct {
		config         string
		args           []string
		code           int
		stdout, stderr string
	}{
		"no command":    {code: 2, stderr: "gantry --help"},
		"no config":     {args: []string{"run"}, code: 2, stderr: "--config"},
		"unknown flag":  {args: []string{"check", "--confg", s.config}, code: 2, stderr: "--confg"},
		"missing file":  {args: []string{"run", "--config", s.config + "x"}, code: 1, stderr: "no such file"},
		"sound config":  {args: []string{"check", "--config", s.config}, stdout: "no faults"},
		"check, faulty": {config: faulty, args: []string{"check", "--config", s.config}, code: 1, stdout: `:7: cameras[0].fsp: unknown key; did you mean "fps"?`, stderr: "has 2 faults"},
		"run, faulty":   {config: faulty, args: []string{"run", "--config", s.config}, code: 1, stderr: ":5: cameras[0].name"},
		"port in use": {config: "server: {http: off, metrics: off, grpc: " + taken.Addr().String() + "}",
			args: []string{"run", "--config", s.config}, code: 1, stderr: "server.grpc: " + taken.Addr().String() + " is already in use"},
	} {
		s.configure("%s", test.config)
		p := prepare(t, test.args...).start()
		code, stdout, stderr := p.wait(), p.stdout.String(), p.stderr.String()
		if code != test.code || !strings.Contains(stdout, test.stdout) || !strings.Contains(stderr, test.stderr) {
			t.Errorf("%s: exit code %d, stdout %q, stderr %q", name, code, stdout, stderr)
		}
		expectNoSecret(t, name, stdout+stderr)
	}
}

func TestCheckContactsNothingAndWritesNothing(t *testing.T) {
	s := newSite(t, seededModel(t))
	peer := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer peer.Close()
	s.configure("server: {http: %[1]s}\nmqtt: {url: 'tcp://%[1]s'}\ncameras: [{name: a, url: 'rtsp://%[1]s/'}]", peer.Addr())
	succeed(t, "check", "--config", s.config)

	// Connections are accepted in order, so ours comes first only if there was no other.
	ours := must(net.Dial("tcp", peer.Addr().String()))(t)
	defer ours.Close()
	first := must(peer.Accept())(t)
	defer first.Close()
	if first.RemoteAddr().String() != ours.LocalAddr().String() {
		t.Error("check made a connection")
	}
	if entries := must(os.ReadDir(filepath.Join(s.dir, "state")))(t); len(entries) != 1 {
		t.Errorf("state_dir holds %v, want only the models", entries)
	}
}

func TestABrokenModelEndsTheRunWithItsCause(t *testing.T) {
	s := newSite(t, seededModel(t))
	check(t, os.WriteFile(filepath.Join(s.dir, "state", "models", "yolov8s", "1", "model.onnx"), []byte("cut off"), 0o644))
	s.configure("cameras: [{name: dock, url: 'rtsp://%s/'}]", testbroker.FreeAddress(t))
	p := prepare(t, "run", "--config", s.config).start()
	code := p.wait()
	if _, last, _ := strings.Cut(p.stderr.String(), "\ngantry: "); code != 1 || !strings.Contains(last, "camera dock") || !strings.Contains(last, "model.onnx") {
		t.Errorf("exit code %d and the message %q", code, last)
	}
}

func TestReadyDoesNotWaitForCamerasOrTheBroker(t *testing.T) {
	s := newSite(t, seededModel(t))
	s.configure("mqtt: {url: 'tcp://%[1]s'}\ncameras: [{name: dock, url: 'rtsp://%[1]s/'}]", testbroker.FreeAddress(t))
	address := "@gantry-e2e-" + testbroker.FreeAddress(t)
	systemd := must(net.ListenPacket("unixgram", address))(t)
	defer systemd.Close()
	check(t, systemd.SetReadDeadline(time.Now().Add(testbroker.Patience)))
	expect := func(assignment string) {
		t.Helper()
		for buffer := make([]byte, 1024); ; {
			n, _, err := systemd.ReadFrom(buffer)
			if err != nil {
				t.Fatalf("waiting for %s: %v", assignment, err)
			}
			if slices.Contains(strings.Split(string(buffer[:n]), "\n"), assignment) {
				return
			}
		}
	}
	p := prepare(t, "run", "--config", s.config)
	p.command.Env = append(p.command.Env, "NOTIFY_SOCKET="+address)
	p.start()
	expect("EXTEND_TIMEOUT_USEC=60000000")
	expect("READY=1")
	appliance{p}.stop()
	expect("STOPPING=1")
}

// The program is laid out as systemd/gantry.service has it, and runs with no environment.
func TestAnInstalledCopyRunsAsAnOrdinaryUser(t *testing.T) {
	if engine != "cpu" {
		t.Skip("a GPU engine needs libraries that are not copied")
	}
	s := newSite(t, seededModel(t))
	broker := testbroker.Start(t, testbroker.Options{})
	s.configure("mqtt: {url: 'tcp://%s'}\ncameras: [{name: dock, url: '%s'}]", broker.Address, must(filepath.Rel(s.dir, testCard(t)))(t))
	installed := filepath.Join(s.dir, "bin", "gantry")
	check(t, os.Mkdir(filepath.Dir(installed), 0o755))
	check(t, os.WriteFile(installed, must(os.ReadFile(binary))(t), 0o755))
	check(t, os.CopyFS(filepath.Join(s.dir, "lib", "gantry"), os.DirFS(os.Getenv("GANTRY_LIBRARY_PATH"))))

	p := prepare(t, "run", "--config", s.config)
	p.command.Path, p.command.Env, p.command.Dir = installed, []string{}, "/"
	if os.Getuid() == 0 {
		const nobody = 65534
		p.command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		check(t, os.Chmod(filepath.Dir(s.dir), 0o755))
		check(t, os.Chown(filepath.Join(s.dir, "state"), nobody, nobody))
	}
	box := ready(p)
	broker.Subscribe().Await(stateTopic("dock"), has("quality", "good"))
	box.stop()
}
