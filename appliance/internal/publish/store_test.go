package publish

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gantry/appliance/internal/feed"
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
	sample, err := os.ReadFile(filepath.Join("testdata", "mqtt-1.json"))
	if err != nil {
		t.Fatal(err)
	}
	return storeWith(t, sample)
}

// reopen opens the store for the camera dock.
func reopen(dir string, config Config) (*store, error) {
	return openStore(dir, config, []string{"dock"}, slog.New(slog.DiscardHandler))
}

func TestStoreReadsItsFormatAndRefusesANewerOne(t *testing.T) {
	reset := commandBody{Command: feed.ResetTotals, ID: "shift-42"}
	s, err := reopen(sampleStore(t), configFor())
	if err != nil || !slices.Equal(s.removed, []string{"yard"}) || !s.isDone(reset.key("dock")) {
		t.Errorf("got %+v, %v", s, err)
	}
	if _, err := reopen(storeWith(t, []byte(`{"format":2,"cameras":7}`)), configFor()); err == nil || !strings.Contains(err.Error(), "upgrade gantry") {
		t.Errorf("a newer format: %v", err)
	}
}

func TestAnotherPrefixClearsNothing(t *testing.T) {
	s, err := reopen(sampleStore(t), Config{Prefix: "gantry/line4"})
	if err != nil || len(s.removed) > 0 {
		t.Fatalf("got %+v, %v", s, err)
	}
}

func TestADamagedFileIsKeptAndReplaced(t *testing.T) {
	for _, damage := range []string{"", `{"format":1,"ep`, `{}`} {
		dir := storeWith(t, []byte(damage))
		if _, err := reopen(dir, configFor()); err != nil {
			t.Fatal(err)
		}
		kept, _ := os.ReadFile(filepath.Join(dir, storeFile+".damaged"))
		saved, err := readRecord(filepath.Join(dir, storeFile))
		if err != nil || kept == nil || string(kept) != damage || !slices.Equal(saved.Cameras, []string{"dock"}) {
			t.Errorf("store %q: kept %q, saved %+v, %v", damage, kept, saved, err)
		}
	}
}

func TestAFileThatCannotBeSavedStopsNothing(t *testing.T) {
	dir := sampleStore(t)
	if err := os.Mkdir(filepath.Join(dir, storeFile+".new"), 0o700); err != nil {
		t.Fatal(err)
	}
	s, err := reopen(dir, Config{Prefix: "another"})
	if err != nil {
		t.Fatal(err)
	}
	for i := range rememberedCommands + 1 {
		s.setDone(strconv.Itoa(i))
	}
	if s.isDone("0") || !s.isDone("1") || !s.isDone(strconv.Itoa(rememberedCommands)) {
		t.Errorf("it should remember the last %d commands, and has %d", rememberedCommands, len(s.Commands))
	}
}

func TestARemovedCameraIsClearedOnEveryBroker(t *testing.T) {
	t.Parallel()
	first, second := testbroker.Start(t, testbroker.Options{}), testbroker.Start(t, testbroker.Options{})
	dir := t.TempDir()
	for _, broker := range []*testbroker.Broker{first, second} {
		p, _ := run(t, setup{config: configFor(broker), dir: dir, cameras: []feed.Camera{dock, {Name: "yard"}}})
		broker.Subscribe().Await(yardState, nil)
		p.shutDown()
	}
	for _, broker := range []*testbroker.Broker{first, second} {
		client := broker.Subscribe()
		p, _ := run(t, setup{config: configFor(first, second), dir: dir})
		client.Await(dockState, has("reason", "starting"))
		if retained := broker.Subscribe().All(yardState); len(retained) > 0 {
			t.Errorf("still retained: %s", retained[0].Payload)
		}
		p.shutDown()
		broker.Kill()
	}
}
