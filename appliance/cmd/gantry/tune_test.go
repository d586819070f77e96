package main

import (
	"strings"
	"testing"
)

func TestTuneRefusesBadFlags(t *testing.T) {
	for _, flags := range []string{
		"--name ../config", "--name a.pbtxt", "--name=", "--name .hidden", "--p99-limit 0s", "--p99-limit 5", "--memory-limit 2", "--memory-limit 1,5GB",
		"--memory-limit lots", "--instances 1,0", "--max-batch-size 5000", "--queue-delay=-1ms", "--concurrency 2000", "--duration 1ms", "--engine gpu", "--shape x",
	} {
		if got := execute(strings.Fields("tune model --repository missing " + flags)); got != exitUsage {
			t.Errorf("%q: exit code %d", flags, got)
		}
	}
}
