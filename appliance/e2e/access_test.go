package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
	"gantry/internal/tritonpb"
)

// makeToken gives a new token, and its line for the config.
func makeToken(t *testing.T, name, role string) (token, line string) {
	lines := strings.Split(strings.TrimSpace(succeed(t, "token", "--name", name, "--role", role)), "\n")
	return lines[0], lines[len(lines)-1] + "\n"
}

// servedRoutes gives the role of each route by "METHOD pattern", from the program's own description and log.
func servedRoutes(t *testing.T, openAPI, log string) map[string]string {
	var document struct{ Paths map[string]map[string]any }
	check(t, json.Unmarshal([]byte(openAPI), &document))
	routes := map[string]string{}
	for _, added := range regexp.MustCompile(`msg=route pattern="?(?:(\w+) )?([^\s"]+)"? needs=(\w+)`).FindAllStringSubmatch(log, -1) {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			if added[1] == "" || added[1] == method {
				routes[method+" "+added[2]] = added[3]
			}
		}
	}
	if routes["GET /v1/evidence/"] == "" || routes["GET /v1/status"] == "" || routes["GET /{$}"] == "" {
		t.Fatal("the log does not name the routes that were added")
	}
	for pattern, item := range document.Paths {
		for method, operation := range item {
			if fields, ok := operation.(map[string]any); ok {
				routes[strings.ToUpper(method)+" "+pattern] = fmt.Sprint(fields["x-role"])
			}
		}
	}
	return routes
}

var pageFile = regexp.MustCompile(`^GET /(\{\$\}|console/.*\.(js|css|svg))$`)

// openAnswer knows the console's routes that need no token.
func openAnswer(route string) (status int, open bool) {
	if route == "DELETE /v1/console/session" {
		return http.StatusNoContent, true
	}
	return http.StatusOK, route == "GET /v1/console/session" || pageFile.MatchString(route)
}

func TestLockedDoors(t *testing.T) {
	t.Parallel()
	dir, files := t.TempDir(), testbroker.NewCertificates(t)
	s := &site{t: t, dir: dir, config: filepath.Join(dir, "gantry.yaml")}
	testmodel.Install(t, filepath.Join(dir, "state", "models"), "add", 1, testmodel.AddConstant(1, 1), "")
	viewer, viewerLine := makeToken(t, "scada", "view")
	administrator, administratorLine := makeToken(t, "007", "administer")
	const settings = "server:\n  http: 127.0.0.1:0\n  grpc: 127.0.0.1:0\n  metrics: 127.0.0.1:0\n" +
		"  tls: {cert_file: %q, key_file: %q, client_ca_file: %q}\n  tokens:\n%s"
	s.configure(settings, files.Cert, files.Key, files.CA, viewerLine+administratorLine)
	box := s.run()

	trusting := &tls.Config{RootCAs: x509.NewCertPool()}
	trusting.RootCAs.AppendCertsFromPEM(must(os.ReadFile(files.CA))(t))
	known := trusting.Clone()
	known.ServerName, trusting.ServerName = testbroker.Host(), testbroker.Host()
	known.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(files.Cert, files.Key))(t)}
	transport := &http.Transport{TLSClientConfig: known.Clone()}
	defer transport.CloseIdleConnections()
	deliver := func(request *http.Request) (int, string) {
		response, err := transport.RoundTrip(request)
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
	}
	send := func(method, url, token string) (int, string) {
		request := must(http.NewRequest(method, url, nil))(t)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return deliver(request)
	}
	expect := func(method, url, token string, want int) string {
		t.Helper()
		got, body := send(method, url, token)
		if got != want {
			t.Errorf("%s %s: got %d %.200s, want %d", method, url, got, body, want)
		}
		return body
	}
	web, metrics := "https://"+box.address("http"), "https://"+box.address("metrics")+"/metrics"
	routes := servedRoutes(t, expect("GET", web+"/v2/openapi.json", viewer, 200), box.stderr.String())
	for route, role := range routes {
		method, path, _ := strings.Cut(regexp.MustCompile(`\{[^}]*\}`).ReplaceAllString(strings.TrimSuffix(route, "{$}"), "1"), " ")
		if route == "GET /v2/health/live" || route == "GET /v2/health/ready" {
			expect(method, web+path, "", 200)
			continue
		}
		foreign := must(http.NewRequest(method, web+path, nil))(t)
		foreign.SetBasicAuth("", administrator)
		foreign.Header.Set("Origin", "https://127.0.0.1:1")
		if got, body := deliver(foreign); got != 403 || !strings.Contains(body, "another site") {
			t.Errorf("%s gave another site's page %d %.200s", route, got, body)
		}
		if want, open := openAnswer(route); open {
			expect(method, web+path, "", want)
			continue
		}
		expect(method, web+path, "", 401)
		if got, body := send(method, web+path, viewer); got == 401 || (got == 403) != (role == "administer") {
			t.Errorf("%s needs %s, and gave a viewer %d %s", route, role, got, body)
		}
	}
	t.Logf("%d routes", len(routes))
	box.await(&box.stderr, "msg=console url="+web+"/")
	for _, path := range []string{"/console", "/console/", "/console/none.js", "/index.html"} {
		expect("GET", web+path, "", 401)
		if got, want := expect("GET", web+path, viewer, 404), expect("GET", web+"/none", viewer, 404); !strings.HasPrefix(got, want[:len(`{"error":"`)]) {
			t.Errorf("%s: got %s, want an error as in %s", path, got, want)
		}
	}
	expect("GET", metrics, "", 401)
	expect("GET", metrics, viewer, 200)
	expect("GET", "http://"+box.address("http")+"/v2", "", 400)
	expect("POST", web+"/v2/logging", administrator, 200)
	box.await(&box.stderr, `act="POST /v2/logging" outcome="200 OK"`)

	dial := func(config *tls.Config) tritonpb.GRPCInferenceServiceClient {
		connection := must(grpc.NewClient(box.address("grpc"), grpc.WithTransportCredentials(credentials.NewTLS(config))))(t)
		t.Cleanup(func() { connection.Close() })
		return tritonpb.NewGRPCInferenceServiceClient(connection)
	}
	expectCode := func(err error, want codes.Code) {
		t.Helper()
		if status.Code(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	client, viewing := dial(known), metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+viewer)
	_, err := dial(trusting).ServerMetadata(viewing, &tritonpb.ServerMetadataRequest{})
	expectCode(err, codes.Unavailable)
	_, err = client.ServerMetadata(t.Context(), &tritonpb.ServerMetadataRequest{})
	expectCode(err, codes.Unauthenticated)
	_, err = client.RepositoryModelUnload(viewing, &tritonpb.RepositoryModelUnloadRequest{ModelName: "add"})
	expectCode(err, codes.PermissionDenied)
	stream := must(client.ModelStreamInfer(viewing))(t)
	check(t, stream.Send(&tritonpb.ModelInferRequest{ModelName: "add"}))
	must(stream.Recv())(t)

	s.configure(settings, files.Cert, files.Key, files.CA, administratorLine)
	box.signal(syscall.SIGHUP)
	_, err = stream.Recv()
	expectCode(err, codes.Unauthenticated)
	expect("GET", web+"/v2", viewer, 401)
	expect("GET", web+"/v2", administrator, 200)
	box.stop()
	if log := box.stderr.String(); strings.Contains(log, viewer) || strings.Contains(log, administrator) || viewer == administrator {
		t.Error("a token is in the log, or two are the same")
	}
}
