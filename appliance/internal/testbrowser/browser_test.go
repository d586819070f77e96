package testbrowser

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	defer Close()
	m.Run()
}

const markup = `<!doctype html><link rel="icon" href="data:,"><script nonce="n" defer src="/script"></script>
<input id="name" value="old"><input type="file" hidden><button>Send</button><canvas width="200" height="100"></canvas><p></p>`

const script = `const note = (text) => document.querySelector("p").append(text + ";"), canvas = document.querySelector("canvas");
canvas.style.touchAction = "none";
canvas.onpointerup = (e) => note(e.pointerType + " " + Math.round(e.offsetX) + "," + Math.round(e.offsetY));
document.querySelector("[type=file]").onchange = (e) => note(e.target.files[0].name);
document.querySelector("button").onclick = () => {
  note(document.getElementById("name").value);
  console.error("spoken");
  document.body.setAttribute("style", "color: red");
  Promise.all([fetch("/418"), fetch("/410")]).then((all) => Promise.all(all.map((r) => r.text()))).then(() => note("fetched"));
};`

func TestInputArrivesAndFaultsAreSeen(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "script-src 'nonce-n'; style-src 'none'")
		if status, refused := map[string]int{"/418": 418, "/410": 410}[r.URL.Path]; refused {
			w.WriteHeader(status)
		}
		_, _ = io.WriteString(w, map[string]string{"/": markup, "/script": script}[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "chosen.txt")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}

	p := New(t)
	p.ExpectStatus(410)
	p.Open(server.URL)
	p.Drag("canvas", Point{0.1, 0.1}, Point{0.5, 0.8})
	p.Resize(Tablet)
	p.Touch("canvas", Point{0.1, 0.1}, Point{0.9, 0.2})
	p.Upload("[type=file]", file)
	p.Type("#name", "new")
	p.TabTo("button", "Send")
	p.Press(Enter)
	p.AwaitText("p", "mouse 100,80;touch 180,20;chosen.txt;new;fetched;")
	Eval[bool](p, `new Promise((done) => setTimeout(() => { setTimeout(done, 0, true); throw new Error("thrown"); }))`)

	for _, want := range []string{"spoken", "Content Security Policy", "status of 418", "thrown"} {
		if got := strings.Join(p.faults.unexpected(), "\n"); !strings.Contains(got, want) {
			t.Errorf("no fault holds %q:\n%s", want, got)
		}
		p.ExpectError(want)
	}
}

func TestOnlyLoopbackMayBeAsked(t *testing.T) {
	for address, allowed := range map[string]bool{
		"http://127.0.0.1:80/": true, "ws://[::1]/": true, "http://localhost/": true, "blob:http://127.0.0.1/1": true,
		"https://fonts.example/": false, "http://127.0.0.1.example/": false, "ws://192.0.2.1/": false,
	} {
		if fault := offLoopback(address); (fault == "") != allowed {
			t.Errorf("%s: got the fault %q", address, fault)
		}
	}
}
