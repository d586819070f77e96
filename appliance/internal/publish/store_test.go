package publish

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/testbroker"
)

func storeWith(t *testing.T, content []byte) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, storeFile), content, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func sampleStore(t *testing.T) string {
	t.Helper()
	sample, err := os.ReadFile("testdata/mqtt-1.json")
	if err != nil {
		t.Fatal(err)
	}
	return storeWith(t, sample)
}

// reopen opens and closes the store for the camera dock.
func reopen(dir string, config Config) (*store, error) {
	s, err := openStore(dir, config, []Camera{{Name: "dock"}}, slog.New(slog.DiscardHandler))
	if err == nil {
		s.close()
	}
	return s, err
}

func TestStoreReadsFormat1(t *testing.T) {
	s, err := reopen(sampleStore(t), configFor())
	if err != nil || s.Epoch != "K5QW2ZJ7XNRT4BHD6MCLV3YPGA" || !slices.Equal(s.removed, []string{"yard"}) {
		t.Fatalf("got %+v, %v", s, err)
	}
}

func TestAnotherPrefixClearsNothing(t *testing.T) {
	s, err := reopen(sampleStore(t), Config{Prefix: "gantry/line4"})
	if err != nil || len(s.removed) > 0 {
		t.Fatalf("got %+v, %v", s, err)
	}
}

func TestEpochChangesOnlyWithTheStore(t *testing.T) {
	epochOf := func(dir string) string {
		s, err := reopen(dir, configFor())
		if err != nil {
			t.Fatal(err)
		}
		return s.Epoch
	}
	dir := filepath.Join(t.TempDir(), "not", "yet")
	if first, again, other := epochOf(dir), epochOf(dir), epochOf(t.TempDir()); first != again || first == other {
		t.Errorf("epochs %q, then %q, and %q elsewhere", first, again, other)
	}
	for _, damage := range []string{"", `{"format":1,"ep`, `{"format":1}`} {
		dir := storeWith(t, []byte(damage))
		epoch := epochOf(dir)
		kept, err := os.ReadFile(filepath.Join(dir, storeFile+".damaged"))
		if err != nil || string(kept) != damage || epoch == "" || epochOf(dir) != epoch {
			t.Errorf("store %q: epoch %q, kept %q, %v", damage, epoch, kept, err)
		}
	}
}

func TestUnusableStateFolders(t *testing.T) {
	inUse := t.TempDir()
	run(t, setup{config: configFor(), dir: inUse})
	for dir, want := range map[string]string{
		inUse: "in use by another gantry",
		storeWith(t, []byte(`{"format":2,"epoch":7}`)): "upgrade gantry",
		filepath.Join(sampleStore(t), storeFile, "x"):  "set state_dir to a folder",
	} {
		if _, err := reopen(dir, configFor()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAReadOnlyFolderServesOnlyWithAStore(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root can write anywhere")
	}
	used, unused := sampleStore(t), t.TempDir()
	for _, dir := range []string{used, unused} {
		if err := os.Chmod(dir, 0o500); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = os.Chmod(dir, 0o700) })
	}
	if s, err := reopen(used, Config{Prefix: "another"}); err != nil || s.Epoch != "K5QW2ZJ7XNRT4BHD6MCLV3YPGA" {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := reopen(unused, configFor()); err == nil || !strings.Contains(err.Error(), "that this user can write") {
		t.Errorf("got %v", err)
	}
}

func TestARemovedCameraIsClearedOnEveryBroker(t *testing.T) {
	t.Parallel()
	first, second := testbroker.Start(t, testbroker.Options{}), testbroker.Start(t, testbroker.Options{})
	dir := t.TempDir()
	for _, broker := range []*testbroker.Broker{first, second} {
		p, _ := run(t, setup{config: configFor(broker), dir: dir, cameras: []Camera{{Name: "dock"}, {Name: "yard"}}})
		broker.Subscribe().Await(yardState, nil)
		p.Close()
	}
	for _, broker := range []*testbroker.Broker{first, second} {
		client := broker.Subscribe()
		p, _ := run(t, setup{config: configFor(first, second), dir: dir})
		client.Await(dockState, has("reason", "starting"))
		if retained := broker.Subscribe().All(yardState); len(retained) > 0 {
			t.Errorf("still retained: %s", retained[0].Payload)
		}
		p.Close()
		broker.Kill()
	}
}
