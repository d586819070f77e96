package ort

import (
	"path/filepath"
	"strings"
	"testing"

	"gantry/internal/testenv"
	"gantry/pipeline/internal/native/library"
)

func TestProviderThatIsNotThereIsNamed(t *testing.T) {
	testenv.Libraries()
	if _, err := Open(library.Dirs()); err != nil {
		t.Fatal(err)
	}
	attach := func(p Provider) error {
		_, err := NewProviderSession([]byte{0}, []Info{{Name: "x"}}, []Info{{Name: "y"}}, p)
		return err
	}
	for want, err := range map[string]error{
		"CPUExecutionProvider has no device 1": attach(Provider{Name: CPU, Device: 1}),
		"Abacus finds no device":               attach(Provider{Name: "Abacus"}),
		"libabacus.so":                         RegisterPlugin("Abacus", filepath.Join(t.TempDir(), "libabacus.so")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
