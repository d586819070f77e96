package s3mirror

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

const secret = "not-for-the-log"

type rig struct {
	*Mirror
	t      *testing.T
	bucket *s3mem.Backend
	text   strings.Builder

	lock    sync.Mutex
	fetched []string
	// intercept sees each request first, and reports whether it has answered it.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newRig(t *testing.T, options Options) *rig {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "plant", "AWS_SECRET_ACCESS_KEY": secret, "AWS_REGION": "us-east-1", "TRITON_AWS_MOUNT_DIRECTORY": t.TempDir(),
	} {
		t.Setenv(name, value)
	}
	r := &rig{t: t, bucket: s3mem.New()}
	r.check(r.bucket.CreateBucket("site"))
	s3 := gofakes3.New(r.bucket).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.lock.Lock()
		if key, isObject := strings.CutPrefix(request.URL.Path, "/site/models/"); isObject {
			r.fetched = append(r.fetched, key)
		}
		intercept := r.intercept
		r.lock.Unlock()
		if intercept == nil || !intercept(w, request) {
			s3.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	var err error
	r.Mirror, err = New("s3://"+server.URL+"/site/models", options, slog.New(slog.NewTextHandler(&r.text, nil)))
	r.check(err)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) setIntercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.intercept = intercept
}

// put takes KEY=CONTENT.
func (r *rig) put(objects ...string) {
	for _, o := range objects {
		key, content, _ := strings.Cut(o, "=")
		header := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
		if _, err := r.bucket.PutObject("site", "models/"+key, header, strings.NewReader(content), int64(len(content)), nil); err != nil {
			r.t.Error(err)
		}
	}
}

func (r *rig) holds(want string) {
	r.t.Helper()
	var found []string
	r.check(fs.WalkDir(os.DirFS(r.Dir()), ".", func(name string, _ fs.DirEntry, err error) error {
		if content, notFile := os.ReadFile(filepath.Join(r.Dir(), name)); notFile == nil {
			found = append(found, name+"="+string(content))
		} else if entries, _ := os.ReadDir(filepath.Join(r.Dir(), name)); len(entries) == 0 {
			found = append(found, name+"/")
		}
		return err
	}))
	if got := strings.Join(found, " "); got != want {
		r.t.Errorf("the mirror holds %q, want %q", got, want)
	}
}

func (r *rig) refreshFetches(want string) {
	r.t.Helper()
	r.check(r.Refresh(r.t.Context()))
	r.lock.Lock()
	defer r.lock.Unlock()
	slices.Sort(r.fetched)
	if got := strings.Join(r.fetched, " "); got != want {
		r.t.Errorf("fetched %q, want %q", got, want)
	}
	r.fetched = nil
}

func (r *rig) refreshFails(want string) {
	r.t.Helper()
	if err := r.Refresh(r.t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		r.t.Errorf("got %v, want %q and no secret", err, want)
	}
}

func TestOnlyChangesAreFetched(t *testing.T) {
	r := newRig(t, Options{})
	r.put("a/1/model.onnx=one", "a/config.pbtxt=c", "b c/1/é+%.onnx=b", "README=loose", ".trash/1/x=hidden")
	r.refreshFetches("a/1/model.onnx a/config.pbtxt b c/1/é+%.onnx")
	before, _ := os.Stat(filepath.Join(r.Dir(), "a/1/model.onnx"))
	r.refreshFetches("")
	r.put("a/2/model.onnx=two", "a/config.pbtxt=d")
	_, err := r.bucket.DeleteObject("site", "models/b c/1/é+%.onnx")
	r.check(err)
	r.refreshFetches("a/2/model.onnx a/config.pbtxt")
	r.holds("a/1/model.onnx=one a/2/model.onnx=two a/config.pbtxt=d")
	if after, _ := os.Stat(filepath.Join(r.Dir(), "a/1/model.onnx")); !os.SameFile(before, after) {
		t.Error("an unchanged file was replaced")
	}
	if kept, _ := os.ReadDir(r.store()); len(kept) != 3 {
		t.Errorf("the store keeps %d objects for 3 files", len(kept))
	}
	r.Close()
	if _, err := os.Stat(r.root.Path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the copy outlives Close: %v", err)
	}
}

func TestAnEnsemblesEmptyVersion(t *testing.T) {
	r := newRig(t, Options{})
	r.put("marked/3/=", "marked/config.pbtxt=ensemble_scheduling", "synced/config.pbtxt=ensemble_scheduling", "x/1=", "x/1/f=f", "y/config.pbtxt=c")
	r.check(r.Refresh(t.Context()))
	r.holds("marked/3/ marked/config.pbtxt=ensemble_scheduling synced/1/ synced/config.pbtxt=ensemble_scheduling x/1/f=f y/config.pbtxt=c")
}

func TestKeysStayInsideTheFolder(t *testing.T) {
	r := newRig(t, Options{})
	r.put("a/1/f=f", "../out=x", "a/../../out=x", "/out=x", "a//out=x", "a/./out=x", "a/"+strings.Repeat("n", 256)+"=x")
	r.refreshFetches("a/1/f")
	r.refreshFetches("")
	r.holds("a/1/f=f")
	if warnings := strings.Count(r.text.String(), "is left out"); warnings != 6 {
		t.Errorf("%d warnings for 6 keys:\n%s", warnings, &r.text)
	}
}

func TestAFailureShowsNothingOfAnUpdate(t *testing.T) {
	for want, fail := range map[string]http.HandlerFunc{
		"s3:GetObject": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, "<Error><Code>AccessDenied</Code><Message>wrong key %s</Message></Error>", secret)
		},
		"unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
			w.Header().Set("Content-Length", "3")
			fmt.Fprint(w, "n")
		},
		"sent nothing for": func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() },
	} {
		r := newRig(t, Options{})
		r.put("a/1/f=old", "a/config.pbtxt=old")
		r.check(r.Refresh(t.Context()))
		r.put("a/1/f=new", "a/config.pbtxt=new")
		r.setIntercept(func(w http.ResponseWriter, request *http.Request) bool {
			failing := strings.HasSuffix(request.URL.Path, "/f")
			if failing {
				fail(w, request)
			}
			return failing
		})
		if want == "sent nothing for" {
			r.patience = 200 * time.Millisecond
		}
		r.refreshFails(want)
		r.holds("a/1/f=old a/config.pbtxt=old")
		r.setIntercept(nil)
		r.patience = time.Minute
		r.check(r.Refresh(t.Context()))
		r.holds("a/1/f=new a/config.pbtxt=new")
	}
}

func TestAnOutageDeletesNothing(t *testing.T) {
	r := newRig(t, Options{})
	r.put("a/1/f=f")
	r.check(r.Refresh(t.Context()))
	r.setIntercept(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	r.refreshFails("s3://")
	r.holds("a/1/f=f")
}

func TestAnUploadDuringARefreshIsTakenWhole(t *testing.T) {
	r := newRig(t, Options{})
	r.put("a/1/f=old", "a/config.pbtxt=old")
	var once sync.Once
	r.setIntercept(func(_ http.ResponseWriter, request *http.Request) bool {
		if strings.HasSuffix(request.URL.Path, "/f") {
			once.Do(func() { r.put("a/1/f=newer", "a/config.pbtxt=newer") })
		}
		return false
	})
	r.check(r.Refresh(t.Context()))
	r.holds("a/1/f=newer a/config.pbtxt=newer")
}

func TestAWrongPathOrTooMuchIsRefused(t *testing.T) {
	r := newRig(t, Options{MaxBytes: 5})
	r.refreshFails("nothing under models/")
	r.put("a/1/f=123", "b/1/f=456")
	r.refreshFails("--s3-max-bytes")
	r.holds("./")
}

func TestURLs(t *testing.T) {
	for url, want := range map[string]location{
		"s3://site":                         {bucket: "site"},
		"s3://site//a/b/":                   {bucket: "site", prefix: "a/b/"},
		"s3://127.0.0.1:9000/site/a":        {endpoint: "127.0.0.1:9000", bucket: "site", prefix: "a/"},
		"s3://http://[::1]:9000/site":       {endpoint: "[::1]:9000", bucket: "site"},
		"s3://https://localhost:443/site/a": {endpoint: "localhost:443", secure: true, bucket: "site", prefix: "a/"},
	} {
		if got, err := parse(url); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", url, got, err)
		}
	}
	for _, url := range []string{"s3://", "s3://localhost:9000", "s3://id:" + secret + "@localhost:9000/site", "s3://id:" + secret + "/x@localhost/site"} {
		if err := Check(url); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestKeysComeFromOnePlace(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("AWS_CONFIG_FILE", file+".none")
	if _, source, err := findKeys(false); err != nil || !strings.HasPrefix(source, "nowhere") {
		t.Errorf("with no keys: %q, %v", source, err)
	}
	if err := os.WriteFile(file, []byte("[default]\naws_access_key_id = a\naws_secret_access_key = b\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, source, err := findKeys(false); err != nil || !strings.HasSuffix(source, "file") {
		t.Errorf("with a file: %q, %v", source, err)
	}
	t.Setenv("AWS_ACCESS_KEY_ID", "half")
	if _, _, err := findKeys(false); err == nil {
		t.Error("half a key was accepted")
	}
}
