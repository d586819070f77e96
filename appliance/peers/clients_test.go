//go:build peers

package peers

import (
	"path/filepath"
	"strings"
	"testing"
)

var explicitMode = []string{"--model-control-mode=explicit", "--load-model=*"}

func TestClients(t *testing.T) {
	for name, client := range map[string]func(*testing.T, *server){
		"tritonclient":  func(t *testing.T, s *server) { python(t, s, "tritonclient_checks.py") },
		"kserve":        func(t *testing.T, s *server) { python(t, s, "kserve_checks.py") },
		"perf_analyzer": perfAnalyzerRuns,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client(t, startGantry(t, everyModel, explicitMode...))
		})
	}
}

// What the clients expect of Gantry must be true of Triton too. kserve's REST client cannot read Triton's health answers.
func TestCompareClients(t *testing.T) {
	s := startTriton(t, everyModel, explicitMode...)
	t.Run("tritonclient", func(t *testing.T) { python(t, s, "tritonclient_checks.py") })
	t.Run("kserve", func(t *testing.T) { python(t, s, "kserve_checks.py", "-k", "Grpc", "-k", "infer") })
	t.Run("perf_analyzer", func(t *testing.T) { perfAnalyzerRuns(t, s) })
}

func python(t *testing.T, s *server, script string, args ...string) {
	output := run(t, []string{"SERVER_HTTP=" + s.http, "SERVER_GRPC=" + s.grpc},
		cached("clients", "bin", "python"), append([]string{filepath.Join("testdata", script)}, args...)...)
	if !strings.HasSuffix(output, "\nOK\n") || strings.Contains(output, "Ran 0 tests") {
		t.Error("the checks did not all run")
	}
	t.Log(output)
}

func perfAnalyzerRuns(t *testing.T, s *server) {
	for _, args := range []string{
		"-m addsub -i http",
		"-m addsub -i http --async -b 2",
		"-m addsub -i http --input-tensor-format json --output-tensor-format json",
		"-m addsub -i http --shared-memory system",
		"-m addsub -i grpc",
		"-m addsub -i grpc --streaming",
		"-m addsub -i grpc --shared-memory system",
		"-m twice -i http",
		"-m twice -i grpc --async",
		"-m twice -i grpc --streaming",
		"-m total -i grpc --streaming",
		"-m text -i http --shape INPUT0:3",
	} {
		t.Run(args, func(t *testing.T) {
			fields := strings.Fields(args)
			// Any three windows count as stable, because this asks whether it works and not how fast.
			m := perfAnalyzer(t, s, fields[3], append(fields, "--concurrency-range=2", "-p200", "-s9999", "-r50")...)
			if !strings.Contains(m.report, "Successful request count") {
				t.Errorf("no statistics from the server:\n%s", m.report)
			}
			if fields[1] == twice.name && !strings.Contains(m.report, "Composing models: \n  addsub") {
				t.Errorf("no statistics of the ensemble's member:\n%s", m.report)
			}
		})
	}
}
