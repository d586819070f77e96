//go:build peers

package peers

import "testing"

func TestClientsSchemaTakesTheServingRuntime(t *testing.T) {
	t.Parallel()
	python(t, &server{}, "servingruntime_checks.py")
}
