//go:build peers

package peers

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
)

type measurement struct {
	perSecond, p50, p99 float64 // inferences a second, microseconds
	report              string
}

// perf_analyzer prints some failures and still ends with 0.
var complaint = regexp.MustCompile(`(?i)error|failed|unable`)

func perfAnalyzer(t *testing.T, s *server, protocol string, args ...string) measurement {
	t.Helper()
	address := map[string]string{"http": s.http, "grpc": s.grpc}[protocol]
	table := filepath.Join(t.TempDir(), "figures.csv")
	report := run(t, []string{"LD_LIBRARY_PATH=" + cached("perf_analyzer")},
		cached("perf_analyzer", "perf_analyzer"), append(args, "-u", address, "-f", table)...)
	if complaint.MatchString(report) {
		t.Fatalf("perf_analyzer on %s:\n%s", s.name, report)
	}
	content, err := os.ReadFile(table)
	check(t, err)
	reader := csv.NewReader(strings.NewReader(string(content)))
	reader.FieldsPerRecord = -1
	rows, err := reader.ReadAll()
	check(t, err)
	figure := func(heading string) float64 {
		value, err := strconv.ParseFloat(rows[1][slices.Index(rows[0], heading)], 64)
		if err != nil || value <= 0 {
			t.Fatalf("%s is %v:\n%s", heading, value, report)
		}
		return value
	}
	return measurement{figure("Inferences/Second"), figure("p50 latency"), figure("p99 latency"), report}
}

// TestSpeedTable prints figures, and fails only if it cannot measure them.
func TestSpeedTable(t *testing.T) {
	const rounds, mark = 3, 1.5
	models := []model{negate}
	servers := []*server{startGantry(t, models), startTriton(t, models)}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Protocol\tClients\tGantry req/s\tTriton req/s\tRatio\t(by round)\tGantry p50 µs\tTriton p50 µs\tRatio\tMark")
	for _, protocol := range []string{"http", "grpc"} {
		for _, clients := range []string{"1", "8"} {
			var rates, latencies [2][]float64
			var ratios []float64
			for round := range rounds {
				for turn := range servers {
					i := (round + turn) % len(servers)
					m := perfAnalyzer(t, servers[i], protocol, "-m", negate.name, "-i", protocol, "--concurrency-range", clients, "-p1200", "-s9999")
					rates[i], latencies[i] = append(rates[i], m.perSecond), append(latencies[i], m.p50)
				}
				ratios = append(ratios, rates[0][round]/rates[1][round])
			}
			rate, latency := median(rates[0])/median(rates[1]), median(latencies[0])/median(latencies[1])
			verdict := "MISSED"
			if rate >= mark && latency < 1 {
				verdict = "met"
			}
			fmt.Fprintf(table, "%s\t%s\t%.0f\t%.0f\t%.2f\t(%.2f-%.2f)\t%.0f\t%.0f\t%.2f\t%s\n", protocol, clients,
				median(rates[0]), median(rates[1]), rate, slices.Min(ratios), slices.Max(ratios),
				median(latencies[0]), median(latencies[1]), latency, verdict)
		}
	}
	check(t, table.Flush())
	fmt.Printf(`
Medians of %d interleaved rounds of perf_analyzer, which shares %d cores with the server. The model negates 4 FP32 values.
The mark is %.1f times Triton's requests a second, and a lower p50.
This Triton 2.51 has only its Python backend: it runs the model in Python, and Gantry runs it in ONNX Runtime.
`, rounds, runtime.NumCPU(), mark)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
