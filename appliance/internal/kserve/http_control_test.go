package kserve_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"gantry/appliance/internal/kserve"
	"gantry/internal/testexecutor"
	"gantry/pipeline/infer"
	"gantry/pipeline/infer/repository"
)

func TestHTTPModelControl(t *testing.T) {
	repo := openEchoes(t, repository.Options{Control: repository.Explicit, Load: []string{"word"}, AllowUpload: true, UploadDir: t.TempDir()}, nil)
	s, _ := serveHTTP(t, repo, kserve.Options{})
	const models = "/v2/repository/models/"
	s.postTo("/v2/repository/index", "").expect(200, `[{"name":"list"},`, `{"name":"word","state":"READY","version":"1"}`)
	s.postTo("/v2/repository/any/index", `{"ready":true,"other":[]}`).expect(200, `[{"name":"word","state":"READY","version":"1"}]`)
	s.postTo("/v2/repository/index", `{"ready":1}`).expect(400, "'ready': it must be true or false")
	s.postTo("/v2/repository/any/models/list/load", "").expect(501, "repository_name")
	s.postTo(models+"list/load", "{}").expect(200, "")
	s.get("/v2/models/list/ready").expect(200, "true")

	t.Run("case 21: an absent model", func(*testing.T) {
		s.postTo(models+"absent/load", "").expect(400, "failed to poll from model repository")
		s.postTo(models+"absent/unload", "").expect(200, "")
	})
	t.Run("cases 22 and 26: an unloaded model", func(*testing.T) {
		s.postTo(models+"list/unload", `{"parameters":{"unload_dependents":1}}`).expect(400, "true or false")
		s.postTo(models+"list/unload", `{"parameters":{"unload_dependents":true}}`).expect(200, "")
		s.get("/v2/models/list/ready").expect(400, `"ready":false`)
		s.get("/v2/health/ready").expect(200, "true")
	})

	file := strings.Repeat("weights?", 20_000) // large enough to count against the limits
	const upload = `{"parameters":{"config":"{\"backend\":\"test\"}","file:1/model.bin":%q}}`
	s.postTo(models+"new/load", fmt.Sprintf(upload, "not base64!")).expect(400, "standard base64")
	s.postTo(models+"new/load", fmt.Sprintf(upload, base64.StdEncoding.EncodeToString([]byte(file)))).expect(200, "")
	model, err := repo.Model("new", 0)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(model.Dir(), "model.bin")); string(got) != file {
		t.Errorf("the uploaded file has %d bytes, want %d: %v", len(got), len(file), err)
	}
}

func TestCase26NotReadyDuringAFirstLoad(t *testing.T) {
	loading, proceed, loaded := make(chan struct{}), make(chan struct{}), make(chan error)
	backend := testexecutor.Backend(func(spec infer.Spec) (infer.Executor, error) {
		loading <- struct{}{}
		<-proceed
		return echoing(nil)["test"].Load(t.Context(), spec)
	})
	dir := testexecutor.WriteTree(t, map[string]string{"list/1/": "", "list/config.pbtxt": `backend: "test"`})
	repo := openWith(t, repository.Options{Dirs: []string{dir}, Backends: map[string]infer.Backend{"test": backend}, Control: repository.Explicit})
	strict, _ := serveHTTP(t, repo, kserve.Options{})
	lax, _ := serveHTTP(t, repo, kserve.Options{LaxReadiness: true})
	go func() { loaded <- repo.Load(t.Context(), "list", repository.Override{}) }()
	<-loading
	strict.get("/v2/health/ready").expect(400, "'list' is loading")
	strict.get("/v2/health/live").expect(200, "true")
	lax.get("/v2/health/ready").expect(200, "true")
	close(proceed)
	if err := <-loaded; err != nil {
		t.Fatal(err)
	}
	strict.get("/v2/health/ready").expect(200, "true")
}

func TestHTTPControlBodyMayBeCompressed(t *testing.T) {
	s, _ := serveHTTP(t, openEchoes(t, repository.Options{Control: repository.Explicit, Load: []string{"word"}}, nil), kserve.Options{})
	var body bytes.Buffer
	w := gzip.NewWriter(&body)
	fmt.Fprint(w, `{"ready":true}`)
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	s.postTo("/v2/repository/index", body.String(), "Content-Encoding", "gzip").expect(200, `[{"name":"word","state":"READY","version":"1"}]`)
}

func TestATextSequenceIDMayHave1024Bytes(t *testing.T) {
	s := serve(t, kserve.Options{})
	request := func(length int) string {
		return with(oneInput("INT32", "[1]", "[0]"),
			fmt.Sprintf(`"parameters":{"sequence_id":%q,"sequence_start":true,"sequence_end":true}`, strings.Repeat("a", length)))
	}
	s.post("series", request(1024)).expect(200, `"data":[0]`)
	s.post("series", request(1025)).expect(400, "may have 1024")
}

func TestHTTPSharedMemory(t *testing.T) {
	repo, key := openEchoes(t, repository.Options{}, nil), "/gantry-test-"+rand.Text()
	if err := os.WriteFile("/dev/shm"+key, []byte("....abcdefgh........"), 0o600); err != nil {
		t.Fatal(err)
	}
	defer os.Remove("/dev/shm" + key)
	const region = "/v2/systemsharedmemory/region/r"
	registration := fmt.Sprintf(`{"key":%q,"offset":4,"byte_size":16}`, key)
	request := func(input, output string) string {
		return `{"inputs":[{"name":"x","datatype":"FP32","shape":[2],` + input + `"parameters":{"shared_memory_region":"r","shared_memory_byte_size":8}}],` +
			`"outputs":[{"name":"x_out","parameters":{` + output + `"shared_memory_region":"r","shared_memory_byte_size":8,"shared_memory_offset":8}}]}`
	}
	off, _ := serveHTTP(t, repo, kserve.Options{})
	off.postTo(region+"/register", registration).expect(501, "--allow-client-shm")

	s, _ := serveHTTP(t, repo, kserve.Options{SharedMemory: true})
	s.postTo(region+"/register", `{"key":"/a"}`).expect(400, "byte_size")
	s.postTo(region+"/register", registration).expect(200, "")
	s.postTo(region+"/register", registration).expect(400, "already")
	s.get(region+"/status").expect(200, fmt.Sprintf(`[{"byte_size":16,"key":%q,"name":"r","offset":4}]`, key))
	s.post("list", request("", "")).expect(200, `"outputs":[{"name":"x_out","datatype":"FP32","shape":[2]}]}`)
	if got, err := os.ReadFile("/dev/shm" + key); string(got) != "....abcdefghabcdefgh" {
		t.Errorf("the memory holds %q: %v", got, err)
	}
	s.post("list", request(`"data":[1,2],`, "")).expect(400, "exactly one of")
	s.post("list", request("", `"binary_data":true,`)).expect(400, "cannot have both")
	s.postTo("/v2/systemsharedmemory/unregister", "").expect(200, "")
	s.postTo("/v2/cudasharedmemory/unregister", "").expect(200, "")
	s.get("/v2/systemsharedmemory/status").expect(200, "[]")
	s.get(region+"/status").expect(404, "'r'")
	s.post("list", request("", "")).expect(404, "'r'")
}

func TestHTTPWhileDraining(t *testing.T) {
	s, api := serveHTTP(t, openEchoes(t, repository.Options{}, nil), kserve.Options{})
	api.Drain()
	for _, path := range []string{"/v2/health/live", "/v2/health/ready", "/v2/models/list/ready"} {
		s.get(path).expect(503, "Server exiting", ":false")
	}
	s.post("list", oneInput("FP32", "[1]", "[1]")).expect(503, "Server exiting")
	s.postTo("/v1/detect", jpeg).expect(503, "Server exiting")
}

func TestCase11FullQueueOverHTTP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed := make(chan struct{})
		dir := testexecutor.WriteTree(t, map[string]string{
			"matrix/1/": "", "matrix/config.pbtxt": `backend: "test" max_batch_size: 1 dynamic_batching { default_queue_policy { max_queue_size: 1 } }`,
		})
		repo := openWith(t, repository.Options{Dirs: []string{dir}, Backends: echoing(func([]*infer.Request) { <-proceed })})
		handler, statuses := kserve.New(repo, kserve.Options{}).HTTP(), make(chan int, 3)
		for range cap(statuses) {
			go func() {
				response := httptest.NewRecorder()
				handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v2/models/matrix/infer", strings.NewReader(oneInput("FP32", "[1,1]", "[1]"))))
				statuses <- response.Code
			}()
			synctest.Wait()
		}
		refused := <-statuses
		close(proceed)
		if got := [...]int{refused, <-statuses, <-statuses}; got != [...]int{503, 200, 200} {
			t.Errorf("the statuses are %v", got)
		}
	})
}
