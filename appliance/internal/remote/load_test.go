package remote_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/pipeline/infer/repository"
)

func TestAServerWhoseTensorsDifferIsRefused(t *testing.T) {
	const other = `{"backend":"test","parameters":{"type":{"string_value":"FP32"}}}`
	a, b := server(t, "a"), server(t, "b")
	f := front(t, remoteConfig("servers", a.http+","+b.grpc))
	if err := b.repo.Load(t.Context(), "m", repository.Override{Config: other}); err != nil {
		t.Fatal(err)
	}
	f.awaitUp(1)
	for range 4 {
		f.expect("a")
	}
	if want := "its output 'y' is FP32 [1], and must be BYTES [1]"; b.runs.Load() != 0 || !strings.Contains(f.log.String(), want) {
		t.Errorf("it ran %d times, and the log:\n%s", b.runs.Load(), &f.log)
	}
}

func TestTheNetworkInTheFolderGivesTheTensors(t *testing.T) {
	a := server(t, "a")
	a.fail("", die)
	f := newNode(t, "front").open(map[string]string{"m": remoteConfig("servers", a.http), "m/1/model.onnx": ""})
	_, err := f.ask("")
	expectError(t, err, "no server can run")
	a.fail("", nil)
	f.await("a")
}

func TestAFallbackLoadsWithItsModel(t *testing.T) {
	a := server(t, "a")
	a.fail("", die)
	f := newNode(t, "front").open(map[string]string{"m": remoteConfig("servers", a.http, "fallback", "z"), "z": `backend: "test"`},
		func(options *repository.Options) { options.Load = nil })
	if err := f.repo.Load(t.Context(), "m", repository.Override{}); err != nil {
		t.Fatal(err)
	}
	f.expect("front")
	if err := f.repo.Unload("z", false); err != nil {
		t.Fatal(err)
	}
	_, err := f.ask("")
	expectError(t, err, "nor can its fallback")
}

func TestBadConfigsNameTheirFault(t *testing.T) {
	down := newNode(t, "down").http
	with := func(pairs ...string) string {
		return listed + remoteConfig(append([]string{"servers", down}, pairs...)...)
	}
	for config, want := range map[string]string{
		with("servers", ""):                                     "parameter servers: it needs 1 to 64 URLs",
		with("servers", down+" "+down+"/"):                      "listed twice",
		with("servers", "http://u:s3cret@h"):                    "cannot have a login",
		with("token", "s3cret"):                                 `unknown parameter "token"`,
		with("token_file", "s3cret"):                            "parameter token_file: no such file",
		with("token_file", "two"):                               "one word",
		with("token_file", "1"):                                 "not a plain file",
		with("ca_file", "two"):                                  "no server uses TLS",
		with("timeout", "5"):                                    "with its unit",
		with("host", "a/b"):                                     "a name alone",
		with("send", "png"):                                     "one of tensors, jpeg",
		with("send", "jpeg"):                                    "for a detector's network",
		with("fallback", "m"):                                   "its own fallback",
		with("fallback", "nobody"):                              "'nobody' must load first",
		with("fallback", "back"):                                "must load first",
		with("fallback", "../../a.onnx"):                        "must lie inside",
		with("fallback", "floats"):                              "its output 'y' is FP32",
		with() + "sequence_batching {}":                         "sequence_batching is for the server",
		remoteConfig("servers", down):                           "list its inputs and outputs",
		with() + "model_transaction_policy { decoupled: true }": "takes gRPC",
	} {
		f := newNode(t, "front").open(map[string]string{
			"m": config, "m/two": "s3cret s3cret", "back": with("fallback", "m"),
			"floats": `backend: "test" parameters { key: "type" value { string_value: "FP32" } }`,
		})
		_, err := f.repo.Model("m", 0)
		if expectError(t, err, want); strings.Contains(fmt.Sprint(err, &f.log), "s3cret") {
			t.Errorf("the secret shows: %v", err)
		}
	}
}

func TestBehindAnIngressWithTLSAndARotatingToken(t *testing.T) {
	a, certificates := server(t, "a"), testbroker.NewCertificates(t)
	var token atomic.Value
	token.Store("s3cret1")
	ingress := httptest.NewUnstartedServer(http.StripPrefix("/serving/line3", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if login := r.Header.Get("Authorization"); login != "Bearer "+token.Load().(string) || r.Host != testbroker.Host()+":7" {
			http.Error(w, "refused "+login, http.StatusUnauthorized)
			return
		}
		a.web.Config.Handler.ServeHTTP(w, r)
	})))
	ingress.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(certificates.Cert, certificates.Key))}, ClientAuth: tls.RequireAnyClientCert}
	ingress.StartTLS()
	t.Cleanup(ingress.Close)
	f := newNode(t, "front").open(map[string]string{"m/token": "\uFEFFs3cret1\r\n", "m": remoteConfig(
		"servers", ingress.URL+"/serving/line3", "host", testbroker.Host()+":7", "token_file", "token",
		"ca_file", certificates.CA, "cert_file", certificates.Cert, "key_file", certificates.Key,
	)})
	f.expect("a")
	token.Store("s3cret2")
	f.awaitUp(0)
	_, err := f.ask("")
	expectError(t, err, "refused Bearer ***")
	if err := os.WriteFile(filepath.Join(f.dir, "m", "token"), []byte("s3cret2"), 0o600); err != nil {
		t.Fatal(err)
	}
	f.await("a")
	config, err := f.web.Client().Get(f.http + "/v2/models/m/config")
	if err != nil {
		t.Fatal(err)
	}
	defer config.Body.Close()
	if shown := fmt.Sprint(string(must(io.ReadAll(config.Body))), &f.log); strings.Contains(shown, "s3cret") || !strings.Contains(shown, "token_file") {
		t.Errorf("the config and the log:\n%s", shown)
	}
}

func TestALoadRequestChoosesServersAndFilesOnlyIfUploadsAreOn(t *testing.T) {
	a, elsewhere := server(t, "a"), server(t, "elsewhere")
	var calls atomic.Int32
	elsewhere.fault.Store(new(func(http.ResponseWriter, *http.Request) bool { return calls.Add(1) < 0 }))
	override := func(url, more string) repository.Override {
		return repository.Override{Config: fmt.Sprintf(`{"backend":"remote",%s"parameters":{"servers":{"string_value":%q},"token_file":{"string_value":"token"}}}`, more, url)}
	}
	files := map[string]string{"m/token": "t", "local/token": "t", "local": `backend: "test"`, "m": fmt.Sprintf(`backend: "remote"
		parameters { key: "servers" value { string_value: %q } } parameters { key: "token_file" value { string_value: "token" } }`, a.http)}
	f := newNode(t, "front").open(files)
	for _, name := range []string{"m", "local"} {
		expectError(t, f.repo.Load(t.Context(), name, override(elsewhere.http, "")), "uploading is switched off")
	}
	expectError(t, f.repo.Load(t.Context(), "local", override(a.http, "")), "uploading is switched off")
	if err := f.repo.Load(t.Context(), "m", override(a.http, `"instance_group":[{"count":2}],`)); err != nil || calls.Load() != 0 {
		t.Errorf("the other server had %d calls, and a change of instances gave %v", calls.Load(), err)
	}
	f.expect("a")

	f = newNode(t, "front").open(files, func(options *repository.Options) { options.AllowUpload = true })
	if err := f.repo.Load(t.Context(), "m", override(elsewhere.http, "")); err != nil {
		t.Fatal(err)
	}
	f.expect("elsewhere")
}
