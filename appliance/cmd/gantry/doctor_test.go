package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gantry/appliance/internal/doctor"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

// madeUpDriver has a GTX 1060 that can do no work. STARTING is what happens when it starts.
const madeUpDriver = `
#include <signal.h>
#include <string.h>
#include <unistd.h>
int cuInit() { STARTING; return 0; }
int cuDeviceGetCount(int *n) { *n = 1; return 0; }
int cuDeviceGet() { return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "GTX 1060"); return 0; }
int cuDriverGetVersion(int *v) { *v = 12020; return 0; }
int cuDeviceGetAttribute(int *v, int which) { *v = which == 75 ? 6 : 1; return 0; }
int cuDevicePrimaryCtxRetain() { return 0; }
int cuCtxSetCurrent() { return 0; }
int cuMemGetInfo_v2(long *unused, long *total) { *unused = 5L << 30; *total = 6L << 30; return 0; }
int cuGetErrorString(int code, char **text) { *text = "made up"; return 0; }
`

const madeUpCuDNN = `
long cudnnGetVersion() { return 91400; }
long cudnnGetCudartVersion() { return 12090; }
`

// compileStandIn builds a library from the source, with a failing function for each other one that the package binds.
func compileStandIn(t *testing.T, path, source, nativePackage string) {
	files, _ := filepath.Glob(filepath.Join(testenv.Root(), "pipeline/internal/native", nativePackage, "*.go"))
	for _, file := range files {
		code, _ := os.ReadFile(file)
		for _, match := range regexp.MustCompile(`"(cu\w+)":`).FindAllStringSubmatch(string(code), -1) {
			if !strings.Contains(source, " "+match[1]+"(") {
				source += fmt.Sprintf("int %s() { return 801; }\n", match[1])
			}
		}
	}
	compiler := exec.Command(testenv.Program(t, "gcc"), "-shared", "-fPIC", "-x", "c", "-o", path, "-")
	compiler.Stdin = strings.NewReader(source)
	if output, err := compiler.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// The checks run in copies of the program, so this needs the real one.
func TestDoctor(t *testing.T) {
	program := filepath.Join(t.TempDir(), "gantry")
	if output, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	examine := func(t *testing.T, starting string, args ...string) (report doctor.Report, exit int) {
		dir := t.TempDir()
		compileStandIn(t, filepath.Join(dir, "libcuda.so.1"), strings.Replace(madeUpDriver, "STARTING", starting, 1), "cuda")
		compileStandIn(t, filepath.Join(dir, "libcudnn.so.9"), madeUpCuDNN, "cudnn")
		cmd := exec.Command(program, append([]string{"doctor", "--json"}, args...)...)
		cmd.Env = []string{"GANTRY_LIBRARY_PATH=" + dir + ":" + filepath.Join(testenv.Root(), ".cache/lib")}
		output, _ := cmd.Output()
		if err := json.Unmarshal(output, &report); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return report, cmd.ProcessState.ExitCode()
	}
	hasFault := func(t *testing.T, report doctor.Report, problem string) {
		if !slices.ContainsFunc(report.Faults, func(f doctor.Fault) bool { return strings.Contains(f.Problem, problem) }) {
			t.Errorf("no fault says %q: %+v", problem, report)
		}
	}

	t.Run("a cuDNN too new for the card, and a model", func(t *testing.T) {
		report, exit := examine(t, "", "--model", testmodel.Checkpoint(t, testmodel.Options{}))
		hasFault(t, report, "cuDNN 9.14.0 does not run on GTX 1060")
		card := doctor.Card{Name: "GTX 1060", Status: doctor.Status{OK: true}, Compute: "6.1", FreeMiB: 5120, TotalMiB: 6144}
		if exit != 0 || !slices.Contains(report.Cards, card) || report.Driver.CUDA != "12.2" || filepath.Base(report.Driver.Path) != "libcuda.so.1" {
			t.Errorf("exit %d, %+v", exit, report)
		}
		for _, engine := range report.Engines {
			if ran := engine.Model != nil && engine.Model.OK && engine.Model.SelfTest == "none"; ran != (engine.Name == "cpu") {
				t.Errorf("%+v with %+v", engine, engine.Model)
			}
		}
	})
	t.Run("a driver that crashes", func(t *testing.T) {
		report, exit := examine(t, "*(volatile int *)0 = 0")
		if hasFault(t, report, "SIGSEGV"); exit != 0 {
			t.Errorf("exit %d, though the CPU works", exit)
		}
	})
	t.Run("a driver that hangs", func(t *testing.T) {
		report, _ := examine(t, "for (;;) pause()", "--timeout", "1s")
		hasFault(t, report, "driver hangs")
	})
	t.Run("no engine", func(t *testing.T) {
		if report, exit := examine(t, "", "--timeout", "1ns"); exit != exitFailure {
			t.Errorf("exit %d, %+v", exit, report)
		}
	})
}
