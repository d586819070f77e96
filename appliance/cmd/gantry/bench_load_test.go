package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestBenchLoadExitCodes(t *testing.T) {
	t.Chdir(t.TempDir())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Host + r.URL.Path {
		case "models/v2/models/m":
			fmt.Fprint(w, `{"name": "m", "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, -1]}]}`)
		case "models/v2/models/m/infer":
			fmt.Fprint(w, `{"outputs": []}`)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	for arguments, want := range map[string]int{
		"--concurrency 1,2 --html page.html": 0, "--rate 50 --arrivals constant --json": 0,
		"--model-version 2 --html none.html": exitFailure, "--html gone/page.html": exitFailure, "--token-file gone": exitFailure, "--shape x:1,2": exitFailure,
		"--concurrency 0": exitUsage, "--concurrency=": exitUsage, "--rate 5 --concurrency 1": exitUsage, "--arrivals poisson": exitUsage,
		"--rate 5 --arrivals bursts": exitUsage, "--rate 5 --max-in-flight 0": exitUsage, "--batch 0": exitUsage, "--shape x": exitUsage,
		"--images a --input-data b": exitUsage, "--duration 1s": exitUsage, "--timeout 0s": exitUsage, "--tolerance NaN": exitUsage,
		"-H token": exitUsage, "-H a:1 -H A:2": exitUsage, "-H Content-Type:x": exitUsage, "--ca ca.pem": exitUsage, "--key key.pem": exitUsage,
	} {
		line := "bench load " + server.URL + " --model m -H host:models --shape x:4 --duration 100ms --max-duration 100ms --warm-up 0s " + arguments
		if got := execute(strings.Fields(line)); got != want {
			t.Errorf("%q: exit code %d, want %d", arguments, got, want)
		}
	}
	page, _ := os.ReadFile("page.html")
	if _, err := os.Stat("none.html"); err == nil || !strings.Contains(string(page), "<svg") {
		t.Errorf("the failed run left a page, or the good one wrote %q", page)
	}
}
