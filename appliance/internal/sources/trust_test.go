package sources

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gantry/capture"
)

func TestTrustDecidesTheHandshake(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	der := server.Certificate().Raw
	saved := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "camera.crt")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	printed := fmt.Sprintf("%X", sha256.Sum256(der))
	fromOpenSSL := "sha256 Fingerprint=" + strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256(der)), " ", ":")
	for trust, accepted := range map[Trust]bool{
		{}:                                     false,
		{Fingerprint: strings.Repeat("0", 64)}: false,
		{Fingerprint: printed}:                 true,
		{Fingerprint: fromOpenSSL}:             true,
		{SkipVerify: true}:                     true,
		{CAFile: saved(der)}:                   true,
		{CAFile: saved([]byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")))}: true,
	} {
		// The server is no camera, so what follows a handshake is an error that only its answer can cause.
		for scheme, want := range map[string]string{"rtsps://": "speaks HTTP", "https://": "404"} {
			source, err := Open(Config{URL: scheme + server.Listener.Addr().String() + "/live", Trust: trust}, nil)
			if err != nil {
				t.Fatal(err)
			}
			if !accepted {
				want = "fingerprint to " + printed
			}
			if err := source.Stream(t.Context(), func(capture.Packet) {}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s with %+v: want %s, got %v", scheme, trust, want, err)
			}
		}
	}
}
