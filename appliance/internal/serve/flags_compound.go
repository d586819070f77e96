package serve

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"gantry/appliance/internal/kserve"
	"gantry/appliance/internal/s3mirror"
	"gantry/pipeline/infer"
)

var urlScheme = regexp.MustCompile(`^[a-zA-Z0-9]+://`)

func (s *Settings) addRepository(place string) error {
	if s3mirror.IsURL(place) {
		if err := s3mirror.Check(place); err != nil {
			return err
		}
	} else if scheme := urlScheme.FindString(place); scheme != "" {
		return fmt.Errorf("%s is not supported; give a folder, or s3://bucket/path", scheme)
	}
	if !slices.Contains(s.repositories, place) {
		s.repositories = append(s.repositories, place)
	}
	return nil
}

func (s *Settings) addModel(name string) error {
	if !slices.Contains(s.models.Load, name) {
		s.models.Load = append(s.models.Load, name)
	}
	return nil
}

func (s *Settings) setConfigName(name string) error {
	if strings.ContainsAny(name, "/ \t") {
		return fmt.Errorf("found %q, expected the NAME of configs/NAME.pbtxt, with no space or slash", name)
	}
	s.models.ConfigName = name
	return nil
}

// strictConfig gives way to --disable-auto-complete-config in either order, as in Triton.
func (s *Settings) strictConfig() value {
	return whenBool(func(on bool) error {
		if !s.given["disable-auto-complete-config"] {
			s.models.NoAutoComplete = on
		}
		return nil
	})
}

func unsupportedServer(name string) flag {
	const reason = "only the KServe ports are served"
	return flag{name, whenBool(func(on bool) error {
		if on {
			return errors.New(reason + "; leave this flag out")
		}
		return nil
	}), reason}
}

// restrictions refuses whatever it does not understand, as that would leave a call open. No error repeats the secret.
func restrictions(to *[]kserve.Restriction) value {
	var given []string
	return value{"APIS:KEY=VALUE", func(text string) (err error) {
		left, _, _ := strings.Cut(text, "=")
		if _, key, _ := strings.Cut(left, ":"); !httpguts.ValidHeaderFieldName(key) {
			return errors.New("expected APIS:KEY=VALUE with a header's name as KEY, such as model-repository,statistics:admin-key=SECRET")
		}
		given = append(given, text)
		*to, err = kserve.ParseRestrictions(given)
		return err
	}}
}

func (s *Settings) configureBackend(text string) error {
	backend, key, setting, err := scopedSetting(text)
	if err != nil {
		return err
	}
	backends := []string{"onnxruntime", "tensorrt"}
	switch {
	case slices.Contains(backends, backend):
		backends = []string{backend}
	case backend == "python":
		s.ignore("backend-config="+backend+","+key, "that backend has only --python and --python-timeout-secs")
		return nil
	case backend != "":
		s.ignore("backend-config="+backend+","+key, "there is no such backend")
		return nil
	}
	for _, name := range backends {
		if s.models.BackendSettings[name] == nil {
			s.models.BackendSettings[name] = map[string]string{}
		}
		// A backend's own setting outranks one for all, in either order.
		if backend != "" || !s.given["backend-config="+name+","+key] {
			s.models.BackendSettings[name][key] = setting
		}
	}
	s.given["backend-config="+backend+","+key] = true
	return nil
}

func (s *Settings) configureCache(text string) error {
	cache, key, setting, err := scopedSetting(text)
	switch {
	case err != nil:
		return err
	case cache == "redis":
		s.ignore("cache-config=redis", "the only cache is local,size=BYTES")
		return nil
	case cache != "local" || key != "size":
		return errors.New("expected local,size=BYTES")
	}
	return byteCount(&s.cacheBytes).set(setting)
}

func (s *Settings) configureMetrics(text string) error {
	_, key, setting, err := scopedSetting(text)
	if err != nil {
		return err
	}
	const reason = "latencies are kept as sums; divide them by nv_inference_request_success"
	switch key {
	case "counter_latencies":
		return negated(&s.figures.NoLatencies).set(setting)
	case "summary_latencies", "histogram_latencies":
		on, err := parseBool(setting)
		if on {
			s.ignore("metrics-config="+key, reason)
		}
		return err
	case "summary_quantiles":
		s.ignore("metrics-config="+key, reason)
	default:
		s.ignore("metrics-config="+key, "there is no such setting")
	}
	return nil
}

func (s *Settings) addResource(text string) error {
	parts := strings.Split(text, ":")
	if len(parts) < 2 || len(parts) > 3 || parts[0] == "" {
		return fmt.Errorf("found %q, expected NAME:COUNT or NAME:COUNT:GPU", text)
	}
	resource := infer.Resource{Name: parts[0], Device: -1}
	err := integer(&resource.Count, 0, math.MaxInt32).set(parts[1])
	if err == nil && len(parts) == 3 {
		err = integer(&resource.Device, 0, math.MaxInt32).set(parts[2])
	}
	s.resources = append(s.resources, resource)
	return err
}
