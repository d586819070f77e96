package tune

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestOnlyTheSettingsChange(t *testing.T) {
	for given, want := range map[string]string{
		"": "max_batch_size: 4\ndynamic_batching { max_queue_delay_microseconds: 500 }\ninstance_group [{ count: 3, gpus: [0] }]\n",
		`# max_batch_size: 1
max_batch_size: 0 max_batch_size: 32 # ours
dynamic_batching { # why
  preferred_batch_size: [ 8,
    16 ]
  preserve_ordering: true
  preferred_batch_size: 32
}
instance_group [ { kind: KIND_GPU }, <count: 9>, { passive: true, count: 7 }, ]
model_warmup [{ batch_size: 32 }, { batch_size: 2 }]
parameters { key: "count" value { string_value: "max_batch_size: 2" } }`: `# max_batch_size: 1
max_batch_size: 0 max_batch_size: 4 # ours
dynamic_batching { # why
  max_queue_delay_microseconds: 500
  preserve_ordering: true
}
instance_group [ { count: 3 kind: KIND_GPU }, <count: 3>, { passive: true, count: 7 }, ]
model_warmup [{ batch_size: 4 }, { batch_size: 2 }]
parameters { key: "count" value { string_value: "max_batch_size: 2" } }`,
		"dynamic_batching: {preferred_batch_size: [2], max_queue_delay_microseconds: 9}\ninstance_group {} # end": "dynamic_batching: " +
			"{max_queue_delay_microseconds: 500}\ninstance_group { count: 3 } # end\nmax_batch_size: 4\n",
	} {
		if got, err := withSetting(given, Setting{4, 500, 3}, true); got != want || err != nil {
			t.Errorf("from\n%s\ngot %v\n%s\nwant\n%s", given, err, got, want)
		}
	}
	if got, _ := withSetting("name: 'a'", Setting{Instances: 2}, false); got != "name: 'a'\ninstance_group [{ count: 2 }]\n" {
		t.Errorf("a model with no batches got %q", got)
	}
}

func TestAConfigThatTheLiveOneLinksToIsRefused(t *testing.T) {
	dir := t.TempDir()
	target := filepath.Join(dir, configsFolder, "tuned.pbtxt")
	if err := writeConfig(dir, target, ""); err != nil || checkTarget(dir, target) != nil {
		t.Fatal(err, checkTarget(dir, target))
	}
	if err := os.Symlink(target, filepath.Join(dir, liveConfig)); err != nil {
		t.Fatal(err)
	}
	if checkTarget(dir, target) == nil {
		t.Error("the live config would be replaced")
	}
}

func TestOnlyBatchesThatCanWorkAreSearched(t *testing.T) {
	for f, want := range map[facts][]int{
		{Backend: "onnxruntime", MaxBatch: 4}:                  {1, 2, 4, 8, 16, 32},
		{Backend: "onnxruntime", MaxBatch: 32, UsefulBatch: 2}: {1, 2},
		{Backend: "onnxruntime", MaxBatch: 8, LeastBatch: 8}:   {8, 16, 32},
		{Backend: "python", MaxBatch: 6}:                       {1, 2, 4, 6},
		{Backend: "onnxruntime"}:                               {0},
	} {
		if got, _, err := (Space{}).complete(f, 1); err != nil || !slices.Equal(got.Batches, want) {
			t.Errorf("%+v: got %v, %v; want %v", f, got.Batches, err, want)
		}
	}
	space, _, _ := Space{Delays: []time.Duration{time.Second, 0, time.Second}, Instances: []int{1}, Concurrencies: []int{1}}.complete(facts{MaxBatch: 2}, 1)
	if got, want := space.points(), []Point{{Setting{1, 0, 1}, 1}, {Setting{2, 0, 1}, 1}, {Setting{2, 1e6, 1}, 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
