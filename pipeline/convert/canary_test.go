package convert

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gantry/internal/testmodel"
	"gantry/pipeline/infer/repository"
)

func TestACanaryIsHeldBackWithItsEnsembleInAFolderThatTheServiceCanWrite(t *testing.T) {
	state := t.TempDir()
	service := os.Geteuid()
	if os.Chown(state, 4321, -1) == nil {
		service = 4321
	}
	options := Options{Source: testmodel.Checkpoint(t, testmodel.Options{}), Repository: filepath.Join(state, "models"), Name: "net", Canary: true}
	if _, err := Add(t.Context(), options); err == nil || !strings.Contains(err.Error(), "needs a version that serves") {
		t.Errorf("a canary of nothing: %v", err)
	}
	other := testmodel.Checkpoint(t, testmodel.Options{Labels: []string{"pallet"}})
	for _, o := range []Options{{Source: other, Repository: options.Repository, Name: "net"}, options} {
		if _, err := Add(t.Context(), o); err != nil {
			t.Fatal(err)
		}
	}
	if labels, err := repository.ReadLabels(options.Repository, "net_pipeline", 0); !slices.Equal(labels, []string{"pallet"}) {
		t.Errorf("the latest version has the labels %v, %v", labels, err)
	}
	if info, err := os.Stat(filepath.Join(options.Repository, "net", "2")); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != service {
		t.Errorf("the version's folder is not the service's: %v", err)
	}
}
