package python

import (
	"embed"
	"encoding/json"
)

var (
	//go:embed host/gantry_boot.py
	bootSource string
	//go:embed host/*.py
	hostFiles embed.FS
)

// hostModules are in an order in which each finds those that it imports.
var hostModules = []string{
	"gantry_errors", "gantry_tensor", "gantry_link", "gantry_response", "gantry_request", "gantry_config", "gantry_report",
	"gantry_import", "triton_python_backend_utils", "gantry_host",
}

// hostSources is the line that the boot program reads first.
func hostSources() ([]byte, error) {
	var sources [][2]string
	for _, name := range hostModules {
		source, err := hostFiles.ReadFile("host/" + name + ".py")
		if err != nil {
			return nil, err
		}
		sources = append(sources, [2]string{name, string(source)})
	}
	line, err := json.Marshal(sources)
	return append(line, '\n'), err
}
