package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
)

func TestServeUnderTritonsName(t *testing.T) {
	dir := t.TempDir()
	models, link, logFile := filepath.Join(dir, "models"), filepath.Join(dir, "tritonserver"), filepath.Join(dir, "log")
	testmodel.Install(t, models, "add", 1, testmodel.AddConstant(1, 1), "")
	check(t, os.Symlink(must(filepath.Abs(binary))(t), link))
	systemd := must(net.ListenPacket("unixgram", filepath.Join(dir, "n")))(t)
	defer systemd.Close()
	check(t, systemd.SetReadDeadline(time.Now().Add(2*testbroker.Patience)))

	p := prepare(t, "--model-repo", models, "--engine", engine, "--http-address", "127.0.0.1", "--http-port", "0", "--allow-grpc", "false",
		"--allow-metrics=false", "--http-thread-count=4", "--log-file", logFile)
	p.command.Path, p.command.Args[0] = link, link
	p.command.Env = append(p.command.Env, "NOTIFY_SOCKET="+systemd.LocalAddr().String())
	p.start()
	for message := make([]byte, 256); !strings.HasPrefix(string(message), "READY=1"); {
		_, _, err := systemd.ReadFrom(message)
		check(t, err)
	}
	var log string
	testbroker.Eventually(t, "the log", func() bool {
		log = string(must(os.ReadFile(logFile))(t))
		return strings.Contains(log, "Started HTTPService at")
	})
	response, err := http.Get("http://" + regexp.MustCompile(`server=http address=(\S+)`).FindStringSubmatch(log)[1] + "/v2")
	check(t, err)
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))(t)); !strings.Contains(body, `"name":"triton"`) || !strings.Contains(log, "--http-thread-count") {
		t.Errorf("the metadata is %s, and the log:\n%s", body, log)
	}
	p.signal(syscall.SIGTERM)
	if code := p.wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestServeExitCodes(t *testing.T) {
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"serve --help", 0, "--model-control-mode"},
		{"--log-level warn serve --model-repositry=x", 2, `did you mean "--model-repository"`},
		{"serve --model-repository /no/such/folder", 1, "/no/such/folder"},
	} {
		p := prepare(t, strings.Fields(c.args)...).start()
		if code := p.wait(); code != c.code || !strings.Contains(p.stdout.String()+p.stderr.String(), c.want) {
			t.Errorf("%s: exit code %d", c.args, code)
		}
	}
}
