package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testmodel"
	"gantry/pipeline/tensor"
)

const tunedEnsemble = `platform: "ensemble" max_batch_size: 1
input { name: "in" data_type: TYPE_FP32 dims: 4 } output { name: "out" data_type: TYPE_FP32 dims: 4 }
ensemble_scheduling { step { model_name: "net" model_version: -1
  input_map { key: "INPUT0" value: "in" } output_map { key: "OUTPUT0" value: "out" } } }`

type tuneReport struct {
	Pick, Nearest *struct {
		Batch int `json:"max_batch_size"`
		Delay int `json:"max_queue_delay_microseconds"`
	}
	Trials []struct {
		Delay     int     `json:"max_queue_delay_microseconds"`
		P50       float64 `json:"p50_ms"`
		Memory    int64   `json:"memory_bytes"`
		MeanBatch float64 `json:"mean_batch"`
		Failure   string
	}
}

// tuning prepares a tune of an ensemble, with the given flags, and returns its repository.
func tuning(t *testing.T, flags string) (*process, string) {
	dir := t.TempDir()
	testmodel.Install(t, dir, "net", 1, testmodel.Negate(tensor.FP32, -1, 4), "\ufeff# Ours.\r\nmax_batch_size: 8\r\n")
	testmodel.Install(t, dir, "whole", 1, nil, tunedEnsemble)
	p := prepare(t, slices.Concat([]string{"tune", "whole", "--repository", dir}, strings.Fields(
		"--engine cpu --json --duration 100ms --max-batch-size 2 --instances 1 --concurrency 1 "+flags))...)
	p.command.Dir = t.TempDir()
	return p, dir
}

func tuned(t *testing.T, p *process, code int) (report tuneReport) {
	t.Helper()
	if got := p.wait(); got != code {
		t.Fatalf("exit code %d, want %d", got, code)
	}
	if err := json.Unmarshal([]byte(p.stdout.String()), &report); err != nil {
		t.Fatal(err)
	}
	return report
}

func filesUnder(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		files[strings.TrimPrefix(path, dir)] = string(content)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

// workerOf waits for the process in which the tune runs its first trial.
func workerOf(t *testing.T, p *process) (pid int) {
	p.stderr.Await(t, "Tuning net")
	testbroker.Eventually(t, "a worker", func() bool {
		all, _ := procfs.AllProcs()
		for _, other := range all {
			if stat, err := other.Stat(); err == nil && stat.PPID == p.command.Process.Pid && stat.State != "Z" {
				pid = other.PID
			}
		}
		return pid != 0
	})
	return pid
}

func TestTuneWritesTheFastestConfigBesideTheLiveOne(t *testing.T) {
	t.Parallel()
	p, dir := tuning(t, "--queue-delay 0s,20ms --p99-limit 1m --memory-limit 1TB --name line3")
	want := filesUnder(t, dir)
	report := tuned(t, p.start(), 0)
	for _, trial := range report.Trials {
		if trial.P50 < float64(trial.Delay)/1000*0.99 || trial.Memory < 1e6 || trial.MeanBatch != 1 {
			t.Errorf("a trial did not run as set: %+v", trial)
		}
	}
	want["/net/configs"] = ""
	want["/net/configs/line3.pbtxt"] = fmt.Sprintf("# A copy of config.pbtxt, tuned by `gantry tune` for a p99 of 60000 ms and 1000000 MB.\n# Ours.\n"+
		"max_batch_size: 2\ndynamic_batching { max_queue_delay_microseconds: %d }\ninstance_group [{ count: 1 }]\n", report.Pick.Delay)
	if got := filesUnder(t, dir); !maps.Equal(got, want) {
		t.Errorf("the repository has %q, want %q", got, want)
	}
	if page := filesUnder(t, p.command.Dir)["/tune.html"]; !strings.Contains(page, "<svg") || !strings.Contains(page, "picked") {
		t.Errorf("the page has no plot or no pick:\n%s", page)
	}
}

func TestTuneSaysWhatCameNearestToAnImpossibleLimit(t *testing.T) {
	t.Parallel()
	p, dir := tuning(t, "--queue-delay 0s --memory-limit 1MB")
	before := filesUnder(t, dir)
	report := tuned(t, p.start(), 1)
	if report.Pick != nil || report.Nearest == nil || !strings.Contains(p.stderr.String(), "the nearest was batch 2") || !maps.Equal(before, filesUnder(t, dir)) {
		t.Errorf("got %+v, or the repository changed", report)
	}
}

func TestTuneOutlivesATrialThatTheKernelKills(t *testing.T) {
	t.Parallel()
	p, _ := tuning(t, "--queue-delay 0s --duration 1m")
	if err := syscall.Kill(workerOf(t, p.start()), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if report := tuned(t, p, 1); len(report.Trials) != 1 || report.Trials[0].Failure != "out_of_memory" {
		t.Errorf("got %+v", report)
	}
}

func TestAnInterruptedTuneLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		p, dir := tuning(t, "--duration 1m")
		before := filesUnder(t, dir)
		worker := workerOf(t, p.start())
		p.signal(signal)
		if p.wait() == 0 || !maps.Equal(before, filesUnder(t, dir)) || len(filesUnder(t, p.command.Dir)) != 1 {
			t.Errorf("%v: it succeeded, or left files", signal)
		}
		testbroker.Eventually(t, "the worker's end", func() bool {
			line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", worker))
			return err != nil || len(line) == 0
		})
	}
}
