package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Compiling licensecheck's patterns is too slow under -race for CI, so the verdicts start from the licences' names.
func TestVerdicts(t *testing.T) {
	const paho = "github.com/eclipse/paho.mqtt.golang v1.5.2"
	for _, c := range []struct{ name, licences, want string }{
		{"a v1", "MIT Apache-2.0 MIT", "Apache-2.0, MIT"},
		{"a v1", "MIT GPL-3.0", "refused: GPL-3.0"},
		{"a v1", "LGPL-2.1 AGPL-3.0", "refused: AGPL-3.0, LGPL-2.1"},
		{"a v1", "", "refused: no licence"},
		{"a v1", "EPL-2.0 BSD-3-Clause", "refused: EPL-2.0"},
		{paho, "EPL-2.0 BSD-3-Clause", "BSD-3-Clause (offered under"},
		{paho, "EPL-2.0", "refused: no licence"},
		{paho, "GPL-2.0 BSD-3-Clause", "refused: GPL-2.0"},
	} {
		got, err := judge(c.name, strings.Fields(c.licences))
		if err != nil {
			got = "refused: " + err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s under %q: got %q, want %q", c.name, c.licences, got, c.want)
		}
	}
}

func TestTermsAreFoundFromAPackageUpToItsModule(t *testing.T) {
	cache := t.TempDir()
	want := []string{"m/borrowed/COPYING.LESSER", "m/LICENSE-APACHE-2.0.txt", "m/LICENSE.md", "m/NOTICE"}
	for _, file := range append([]string{"LICENSE", "m/license.go", "m/license_test.go", "m/unlinked/LICENSE"}, want...) {
		path := filepath.Join(cache, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := termsAbove(cache+"/m/borrowed", cache+"/m")
	for i := range got {
		got[i] = strings.TrimPrefix(got[i], cache+"/")
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}
