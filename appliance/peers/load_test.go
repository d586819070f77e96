//go:build peers

package peers

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"
	"text/tabwriter"
)

// slow sleeps, in Python on both servers, so that the model is the limit and the cores are free for the client.
var slow = model{name: "slow", config: unary("FP32", "4"),
	versions: []version{{python: "OUTPUT0=__import__('time').sleep(0.02) or INPUT0"}}}

// loadCase is the same load in each tool's words.
type loadCase struct {
	model        model
	name         string
	ours, theirs []string
}

func clientsCase(m model, count string) loadCase {
	return loadCase{m, "concurrency " + count, []string{"--concurrency", count}, []string{"--concurrency-range", count}}
}

type loadLevel struct {
	Requests  int
	PerSecond float64                    `json:"inferences_per_second"`
	Latency   struct{ P50, P99 float64 } `json:"latency_ms"`
	Steps     []struct {
		Model   string
		Calls   int
		Total   float64 `json:"total_ms"`
		Compute float64 `json:"compute_ms"`
	}
}

func benchLoad(t *testing.T, s *server, protocol string, args ...string) loadLevel {
	t.Helper()
	url := map[string]string{"http": "http://" + s.http, "grpc": "grpc://" + s.grpc}[protocol]
	output := run(t, nil, gantryProgram(t), append([]string{"--log-level=error", "bench", "load", url, "--json"}, args...)...)
	var report struct{ Levels []loadLevel }
	check(t, json.Unmarshal([]byte(output), &report))
	return report.Levels[0]
}

func TestLoadReadsTheStepsOfBothServers(t *testing.T) {
	models := []model{addSub, twice}
	for _, s := range []*server{startGantry(t, models), startTriton(t, models)} {
		for _, protocol := range []string{"http", "grpc"} {
			l := benchLoad(t, s, protocol, "--model=twice", "--batch=2", "--warm-up=0s", "--duration=300ms", "--max-duration=300ms")
			if len(l.Steps) != 2 {
				t.Fatalf("%s over %s: %+v", s.name, protocol, l)
			}
			whole, step := l.Steps[0], l.Steps[1]
			if step.Model != "addsub" || whole.Calls < l.Requests-1 || math.Abs(float64(step.Calls-2*whole.Calls)) > 2 || step.Compute <= 0 || 2*step.Compute > whole.Total {
				t.Errorf("%s over %s: %+v", s.name, protocol, l)
			}
		}
	}
}

// TestLoadTable prints figures, and fails only if it cannot measure them.
func TestLoadTable(t *testing.T) {
	const rounds, mark = 3, 0.1
	gantry := startGantry(t, []model{negate}, "--model-repository", pythonRepository(t, []model{slow}), "--python", cached("triton", "bin", "python"))
	cases := []loadCase{
		clientsCase(slow, "4"),
		{slow, "rate 25", []string{"--rate=25", "--arrivals=constant"}, []string{"--request-rate-range=25", "--async"}},
		clientsCase(negate, "1"), clientsCase(negate, "4"),
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Server\tProtocol\tModel\tLoad\tbench req/s\tperf_analyzer\tRatio\t(by round)\tbench p50 µs\tperf_analyzer\tRatio\tp99 ratio\tMark")
	for _, s := range []*server{gantry, startTriton(t, []model{slow, negate})} {
		for _, c := range cases {
			for _, protocol := range []string{"http", "grpc"} {
				// Each tool measures three windows and stops, whether or not they agree.
				tools := [2]func() measurement{
					func() measurement {
						l := benchLoad(t, s, protocol, append(c.ours, "--model", c.model.name, "--warm-up=100ms", "--duration=1.3s", "--max-duration=1.3s")...)
						return measurement{perSecond: l.PerSecond, p50: 1000 * l.Latency.P50, p99: 1000 * l.Latency.P99}
					},
					func() measurement {
						return perfAnalyzer(t, s, protocol, append(c.theirs, "-m", c.model.name, "-i", protocol, "-p400", "-s9999")...)
					},
				}
				var rates, p50s, p99s [2][]float64
				var ratios []float64
				for round := range rounds {
					for turn := range tools {
						i := (round + turn) % len(tools)
						m := tools[i]()
						rates[i], p50s[i], p99s[i] = append(rates[i], m.perSecond), append(p50s[i], m.p50), append(p99s[i], m.p99)
					}
					ratios = append(ratios, rates[0][round]/rates[1][round])
				}
				ratio := func(of [2][]float64) float64 { return median(of[0]) / median(of[1]) }
				verdict := "MISSED"
				if math.Abs(ratio(rates)-1) <= mark && math.Abs(ratio(p50s)-1) <= mark {
					verdict = "met"
				}
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.0f\t%.0f\t%.2f\t(%.2f-%.2f)\t%.0f\t%.0f\t%.2f\t%.2f\t%s\n", s.name, protocol, c.model.name, c.name,
					median(rates[0]), median(rates[1]), ratio(rates), slices.Min(ratios), slices.Max(ratios),
					median(p50s[0]), median(p50s[1]), ratio(p50s), ratio(p99s), verdict)
			}
		}
	}
	check(t, table.Flush())
	fmt.Printf(`
Medians of %d interleaved rounds. Each tool shares %d cores with the server. A ratio is gantry bench load's figure over
perf_analyzer's, and the mark is %.0f%% either way in both throughput and p50. "slow" sleeps for 20 ms. "negate" takes
next to no time, so there each client's own cost is part of the figures.
`, rounds, runtime.NumCPU(), 100*mark)
}
