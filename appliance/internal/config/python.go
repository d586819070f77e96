package config

import (
	"slices"
	"strings"
	"time"

	"gantry/appliance/internal/python"
)

// interpreter leaves a bare name to be found on PATH. One that is missing fails its models, and not the cameras with them.
func (r *reader) interpreter(v *value) string {
	switch given := r.text(v); {
	case slices.Contains([]string{"off", "false", "no"}, strings.ToLower(given)):
		return ""
	case slices.Contains([]string{"on", "true", "yes"}, strings.ToLower(given)):
		r.fault(v, "found %s, expected an interpreter that has NumPy, such as /usr/bin/python3, or off", shown(given))
		return ""
	case strings.Contains(given, "/"):
		return r.resolve(v, given)
	default:
		return given
	}
}

func (r *reader) pythonTimeout(v *value) time.Duration {
	return r.duration(v, 100*time.Millisecond, python.MaxTimeout, "from 100ms to 100s, such as 30s")
}
