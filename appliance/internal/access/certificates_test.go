package access

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gantry/appliance/internal/testbroker"
)

func read(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func TestCheckNamesTheFault(t *testing.T) {
	files, other := testbroker.NewCertificates(t), testbroker.NewCertificates(t)
	write := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	notepad := write("\ufeff" + strings.ReplaceAll(string(read(t, files.Cert))+string(read(t, files.Key)), "\n", "\r\n"))
	for settings, want := range map[TLS]string{
		{}:                                     "<nil>",
		{notepad, notepad, files.CA}:           "<nil>",
		{ClientCAFile: files.CA}:               "needs both cert_file and key_file",
		{files.Cert, files.Key + ".gone", ""}:  "key.pem.gone",
		{files.Key, files.Cert, ""}:            "cert_file: " + files.Key + " holds no PEM certificate",
		{write("0\x82\x01\xff"), notepad, ""}:  "PEM",
		{files.Cert, other.Key, ""}:            "the PEM key of the first certificate",
		{files.Cert, files.Key, write("text")}: "client_ca_file",
		{files.Cert, write("-----BEGIN ENCRYPTED PRIVATE KEY-----"), ""}: "has a passphrase",
	} {
		if got := fmt.Sprint(settings.Check()); !strings.Contains(got, want) {
			t.Errorf("%v: got %s, want %s", settings, got, want)
		}
	}
}

func TestExpiryWarnsAndRenewalIsPickedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := testbroker.NewCertificates(t) // for 24 hours
		g, log := watched(t, Config{TLS: TLS{CertFile: files.Cert, KeyFile: files.Key}})
		served := func() []byte { return g.policy.Load().certificates.grpcConfig.Certificates[0].Leaf.Raw }
		expectOnce := func(text string) {
			t.Helper()
			if time.Sleep(3 * watchPeriod); strings.Count(log.String(), text) != 1 {
				t.Errorf("want %q once in:\n%s", text, log)
			}
		}
		first := g.policy.Load().certificates.dated[files.Cert][0]
		for after, want := range map[time.Duration]string{-2 * time.Hour: "not valid yet", 20 * time.Hour: "expires soon", 25 * time.Hour: "has expired"} {
			if got := expiryWarning(first, time.Now().Add(after)); !strings.Contains(got, want) {
				t.Errorf("after %s: %q", after, got)
			}
		}
		if log.String() != "" {
			t.Errorf("a fresh certificate warns: %s", log)
		}
		g.updating.Lock()
		first.NotAfter = time.Now() // in place of a day's reading of files
		g.updating.Unlock()
		expectOnce("has expired")

		renewed := testbroker.NewCertificates(t)
		check(t, os.Rename(renewed.Cert, files.Cert))
		if expectOnce("the earlier ones stay"); !bytes.Equal(served(), first.Raw) {
			t.Error("a certificate is served without its key")
		}
		check(t, os.Rename(renewed.Key, files.Key))
		if expectOnce("using renewed"); bytes.Equal(served(), first.Raw) {
			t.Error("the old certificate is still served")
		}
	})
}
