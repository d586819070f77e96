package daemon

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"gantry/appliance/internal/access"
	"gantry/appliance/internal/testbroker"
)

const viewer = "the-secret-of-scada"

var (
	locked  = access.Config{Tokens: []access.Token{{Name: "scada", Role: access.View, SHA256: sha256.Sum256([]byte(viewer))}}}
	anyPort = Port{Address: "127.0.0.1:0", PortSetting: "server.port"}
)

type rig struct {
	*testing.T
	*Servers
	logged testbroker.Log
	tls    *tls.Config // the clients'
}

func newRig(t *testing.T, config access.Config) *rig {
	r, earlier := &rig{T: t}, goleak.IgnoreCurrent()
	log := slog.New(slog.NewTextHandler(&r.logged, nil))
	guard, err := access.NewGuard(config, log)
	r.check(err)
	r.Servers, err = Listen(Ports{anyPort, anyPort, anyPort}, guard, log)
	r.check(err)
	t.Cleanup(func() {
		r.Stop(testbroker.Patience)
		goleak.VerifyNone(t, earlier)
	})
	r.Start()
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

type fakeAPI struct{ guard *access.Guard }

func (fakeAPI) ServeHTTP(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the API") }
func (a fakeAPI) GuardedBy() *access.Guard                       { return a.guard }

func (r *rig) serveModels() {
	server := grpc.NewServer(grpc.Creds(r.guard.Credentials()))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	r.ServeModels(fakeAPI{r.guard}, server)
}

func (r *rig) address(key string) string { return r.sockets[key].listener.Addr().String() }

// get gives the status and the body, or the error.
func (r *rig) get(address, path, token string) string {
	transport, scheme := &http.Transport{TLSClientConfig: r.tls.Clone()}, "http://"
	defer transport.CloseIdleConnections()
	if r.tls != nil {
		scheme = "https://"
	}
	request, err := http.NewRequest(http.MethodGet, scheme+address+path, nil)
	r.check(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.check(err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (r *rig) probeGRPC(address string) string {
	transport := insecure.NewCredentials()
	if r.tls != nil {
		transport = credentials.NewTLS(r.tls)
	}
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(transport))
	r.check(err)
	defer connection.Close()
	response, err := grpc_health_v1.NewHealthClient(connection).Check(r.Context(), &grpc_health_v1.HealthCheckRequest{})
	return fmt.Sprint(response.GetStatus(), " ", err)
}

func (r *rig) expect(got, pattern string) {
	r.Helper()
	if !regexp.MustCompile("(?s)" + pattern).MatchString(got) {
		r.Errorf("got %.2000q, want %q", got, pattern)
	}
}

// hold opens a connection that the server has taken, and returns a wait for the server to end it.
func (r *rig) hold(address string) (awaitEnd func()) {
	connection, err := net.Dial("tcp", address)
	r.check(err)
	r.Cleanup(func() { connection.Close() })
	r.check(connection.SetDeadline(time.Now().Add(testbroker.Patience)))
	fmt.Fprint(connection, "GET /v2/health/live HTTP/1.1\r\nHost: box\r\n\r\n")
	_, err = connection.Read(make([]byte, 1))
	r.check(err)
	return func() {
		if _, err := io.ReadAll(connection); errors.Is(err, os.ErrDeadlineExceeded) {
			r.Error("the old connection is still open")
		}
	}
}

func TestEverythingOnThePortsPassesTheGuard(t *testing.T) {
	r := newRig(t, locked)
	hello := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		name, _ := access.Caller(request.Context())
		fmt.Fprint(w, "hello ", name, request.PathValue("id"))
	})
	r.Handle("/v1/files/", access.View, hello)
	r.Handle("GET /v1/cameras/{id}", access.View, hello)
	r.Handle("/v1/reload", access.Administer, hello)
	r.Handle("/v1/slip", access.Role(-1), hello)
	r.Handle("POST /v1/posted", access.View, hello)
	web, metrics := r.address(httpPort), r.address(metricsPort)
	for path, forViewer := range map[string]string{
		"/v1/files/a": "200 hello scada", "/v1/cameras/7": "200 hello scada7", "/v1/reload": "403", "/v1/slip": "403", "/v1/posted": "503",
		"/v1/files": "307", "/v1/nothing": "503", "/v1/files/../reload": "307", "/v2": "503", "/v1/detect": "503", "/": "503",
	} {
		r.expect(r.get(web, path, ""), "^401 .*Bearer")
		r.expect(r.get(web, path, viewer), "^"+forViewer)
	}
	r.expect(r.get(web, "/v2/health/live", ""), "^200")
	r.expect(r.get(web, "/v2/health/ready", ""), "^503")
	r.expect(r.get(metrics, "/metrics", ""), "^401")
	r.expect(r.get(metrics, "/metrics", viewer), `gantry_access_refusals_total{reason="no_token",server="http"} 11\n`)

	r.serveModels()
	r.expect(r.get(web, "/v1/nothing", viewer), "^404")
	r.expect(r.get(web, "/v1/posted", viewer), "^405")
	r.Handle("/", access.None, hello)
	r.expect(r.get(web, "/app.js", ""), "^200 hello $")
	r.expect(r.get(web, "/v1/files/a", ""), "^401")
	r.expect(r.get(web, "/v2/models/a", viewer), "the API")
}

func TestAnAPIWithoutTheGuardIsNotServed(t *testing.T) {
	r := newRig(t, locked)
	r.ServeModels(fakeAPI{}, nil)
	r.expect(fmt.Sprint(r.Wait(t.Context())), "without the ports' guard")
	r.expect(r.get(r.address(httpPort), "/v2", ""), "^401")
}

func TestTLSIsSwitchedByAnUpdate(t *testing.T) {
	r, files := newRig(t, access.Config{}), testbroker.NewCertificates(t)
	r.check(r.Move(Ports{Port{Address: testbroker.FreeAddress(t)}, Port{Address: testbroker.FreeAddress(t)}, Port{Address: testbroker.FreeAddress(t)}}))
	r.serveModels()
	web, rpc := r.address(httpPort), r.address(grpcPort)
	awaitEnd := r.hold(web)
	config := access.Config{TLS: access.TLS{CertFile: files.Cert, KeyFile: files.Key}}
	r.check(r.guard.Update(config))
	awaitEnd()
	r.expect(r.get(web, "/v2", ""), "^400 .*write https://")
	r.expect(r.probeGRPC(rpc), "Unavailable.*this port uses TLS")

	silent, err := net.Dial("tcp", web) // it must hold up neither the others nor the stop
	r.check(err)
	defer silent.Close()
	authority, err := os.ReadFile(files.CA)
	r.check(err)
	r.tls = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}
	r.tls.RootCAs.AppendCertsFromPEM(authority)
	r.expect(r.get(web, "/v2", ""), "protocol version")
	r.tls.MaxVersion = 0
	r.expect(r.get(web, "/v2", "")+r.probeGRPC(rpc), "the APISERVING")

	config.TLS.ClientCAFile = files.CA
	r.check(r.guard.Update(config))
	r.expect(r.get(web, "/v2", ""), "certificate required")
	r.expect(r.probeGRPC(rpc), "Unavailable")
	show := func(files *testbroker.Certificates) {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		r.check(err)
		r.tls.Certificates = []tls.Certificate{pair}
	}
	show(testbroker.NewCertificates(t))
	r.expect(r.get(web, "/v2", ""), "unknown certificate authority")
	show(files)
	r.expect(r.get(web, "/v2", "")+r.probeGRPC(rpc), "the APISERVING")
	r.expect(r.get(r.address(metricsPort), "/metrics", ""), `expiry_timestamp_seconds \d.*failures_total{reason="not_tls",server="http"} 1\n`)
	if lines := strings.Count(r.logged.String(), "port=http"); lines != 2 {
		t.Errorf("want one line for each of two reasons:\n%s", &r.logged)
	}

	r.check(r.guard.Update(access.Config{}))
	r.tls = nil
	r.expect(r.get(web, "/v2", "")+r.probeGRPC(rpc), "the APISERVING")
}

func TestMoveIsAllOrNothing(t *testing.T) {
	r := newRig(t, access.Config{})
	r.serveModels()
	web, rpc, metrics := r.address(httpPort), r.address(grpcPort), r.address(metricsPort)
	working := func(web, rpc string) {
		t.Helper()
		r.expect(r.get(web, "/v2", "")+r.probeGRPC(rpc), "the APISERVING")
	}
	working(web, rpc)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	defer taken.Close()
	swapped := Ports{Port{Address: rpc}, Port{Address: web}, Port{Address: taken.Addr().String(), PortSetting: "server.metrics"}}
	r.expect(fmt.Sprint(r.Move(swapped)), "^server.metrics: .* already in use")
	working(web, rpc)

	awaitEnd := r.hold(web)
	swapped.Metrics = anyPort
	r.check(r.Move(swapped))
	awaitEnd()
	working(rpc, web)
	r.expect(r.get(metrics, "/metrics", ""), "^200")

	swapped.Metrics = Port{}
	r.check(r.Move(swapped))
	r.expect(r.get(metrics, "/metrics", ""), "refused")
	swapped.Metrics.Address = metrics
	r.check(r.Move(swapped))
	r.expect(r.get(metrics, "/metrics", ""), "^200")

	brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	r.check(r.Wait(brief))
}
