package kserve

import (
	"crypto/subtle"
	"fmt"
	"slices"
	"strings"

	"gantry/pipeline/infer"
)

// Triton's names for the groups of calls that can be restricted.
const (
	apiHealth       = "health"
	apiMetadata     = "metadata"
	apiInference    = "inference"
	apiSharedMemory = "shared-memory"
	apiModelConfig  = "model-config"
	apiRepository   = "model-repository"
	apiStatistics   = "statistics"
	apiTrace        = "trace"
	apiLogging      = "logging"
)

var allAPIs = []string{
	apiHealth, apiMetadata, apiInference, apiSharedMemory, apiModelConfig, apiRepository, apiStatistics, apiTrace, apiLogging,
}

// Restriction opens some groups of calls only to requests that have the header Key with this Value.
// Over gRPC the header's name is triton-grpc-protocol- and then Key.
type Restriction struct {
	APIs       []string
	Key, Value string
}

// ParseRestrictions reads one protocol's flags, each API[,API...]:KEY=VALUE. Its errors leave the value out.
func ParseRestrictions(flags []string) ([]Restriction, error) {
	var list []Restriction
	seen := map[string]bool{}
	for _, flag := range flags {
		apis, header, _ := strings.Cut(flag, ":")
		key, value, _ := strings.Cut(header, "=")
		if key == "" || value == "" {
			return nil, fmt.Errorf("a restriction is written API[,API...]:KEY=VALUE, such as %s:admin-key=secret", apiRepository)
		}
		r := Restriction{APIs: strings.Split(apis, ","), Key: key, Value: value}
		for _, api := range r.APIs {
			if !slices.Contains(allAPIs, api) {
				return nil, fmt.Errorf("unknown restricted API %q; choose from %s", api, strings.Join(allAPIs, ", "))
			}
			if seen[api] {
				return nil, fmt.Errorf("API %q is restricted twice; give each one key", api)
			}
			seen[api] = true
		}
		list = append(list, r)
	}
	return list, nil
}

func withGRPCPrefix(list []Restriction) []Restriction {
	list = slices.Clone(list)
	for i := range list {
		list[i].Key = "triton-grpc-protocol-" + strings.ToLower(list[i].Key)
	}
	return list
}

// permit refuses a call of a restricted group that lacks its header. header returns a header's values.
func (s *service) permit(api string, header func(name string) []string) error {
	for _, r := range s.restricted {
		matches := func(value string) bool { return subtle.ConstantTimeCompare([]byte(value), []byte(r.Value)) == 1 }
		if slices.Contains(r.APIs, api) && !slices.ContainsFunc(header(r.Key), matches) {
			kind := "API"
			if s == s.rpc {
				kind = "protocol"
			}
			return infer.Errorf(errRestricted, "This %s is restricted, expecting header '%s'", kind, r.Key)
		}
	}
	return nil
}
