//go:build peers

package peers

import (
	"regexp"
	"strings"
)

// difference is one way in which Gantry's answer may differ from Triton's. docs/triton.md has a row for each.
type difference struct {
	name     string
	anywhere bool // else only in a request that names it
	covers   func(r request, path string, gantry, triton leaves) bool
}

const (
	mistake    = "A client's mistake"
	stricter   = "Two more mistakes"
	nulls      = "Nulls"
	identity   = "Server metadata"
	generating = "Generate"
)

var differences = []difference{
	{mistake, false, statuses("500 400", `"Internal" "InvalidArgument"`)},
	{stricter, false, statuses("200 400")},
	{nulls, false, statuses("500 200")},
	{"Error text", true, func(_ request, path string, gantry, triton leaves) bool {
		isText := strings.HasSuffix(path, ".error") || strings.HasSuffix(path, ".error_message")
		return isText && len(gantry[path]) > len(`""`) && len(triton[path]) > len(`""`) ||
			strings.HasSuffix(path, ".reason") && triton[path] == `"unloaded"` && strings.Contains(gantry[path], "unloaded") ||
			path == ".type" && triton[".status"] != "200" && gantry[path] == `"application/json"`
	}},
	{"Health", true, func(r request, path string, _, triton leaves) bool {
		isHealth := r.method == "GET" && (strings.HasSuffix(r.target, "/ready") || strings.HasSuffix(r.target, "/live"))
		return isHealth && triton[path] == ""
	}},
	{identity, false, func(_ request, path string, _, _ leaves) bool {
		return path == ".body.name" || path == ".body.version" || strings.HasPrefix(path, ".body.extensions.")
	}},
	{"Config", true, func(_ request, path string, gantry, triton leaves) bool {
		return strings.HasSuffix(path, ".max_inflight_requests") && gantry[path] == "0" && triton[path] == "" ||
			strings.HasSuffix(path, ".model_transaction_policy.decoupled") && gantry[path] == "" && triton[path] == "false"
	}},
	{"Statistics", true, func(_ request, path string, gantry, triton leaves) bool {
		return measured.MatchString(path) && gantry[path] != "" && triton[path] != ""
	}},
	{generating, false, statuses("200 400", "400 500", "400 200")},
}

var measured = regexp.MustCompile(`^\.body\.model_stats\..*\.(ns|last_inference|fail\.count)$`)

// statuses allows any answer with one of the given pairs of statuses, Triton's first.
func statuses(pairs ...string) func(request, string, leaves, leaves) bool {
	return func(_ request, _ string, gantry, triton leaves) bool {
		for _, pair := range pairs {
			if pair == triton[".status"]+" "+gantry[".status"] {
				return true
			}
		}
		return false
	}
}
