package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"gantry/appliance/internal/v2client"
	"gantry/internal/testenv"
	"gantry/internal/testmodel"
)

// The arguments run as they are, but for the repository's path, and loopback with free ports.
func TestTheServingRuntimesArgumentsServe(t *testing.T) {
	t.Parallel()
	read := func(name string) []byte {
		return must(os.ReadFile(filepath.Join(testenv.Root(), "appliance", "packaging", name)))(t)
	}
	var runtime struct {
		Spec struct {
			Annotations map[string]string
			Containers  []struct {
				Args  []string
				Probe struct {
					Get struct {
						Path string
						Port int
					} `yaml:"httpGet"`
				} `yaml:"readinessProbe"`
			}
		}
	}
	check(t, yaml.Unmarshal(read("servingruntime.yaml"), &runtime))
	container := runtime.Spec.Containers[0]
	var command []string
	check(t, json.Unmarshal(regexp.MustCompile(`(?m)^CMD (.*)`).FindSubmatch(read("Containerfile"))[1], &command))
	if !slices.Equal(command, container.Args) || !slices.Contains(command, fmt.Sprint("--http-port=", container.Probe.Get.Port)) ||
		!slices.Contains(command, "--metrics-port="+runtime.Spec.Annotations["prometheus.kserve.io/port"]) {
		t.Errorf("the image runs %v, which does not match the runtime's %+v", command, runtime.Spec)
	}

	models := t.TempDir()
	testmodel.Install(t, models, "add", 1, testmodel.AddConstant(1, 1), "")
	for i, arg := range container.Args {
		arg = strings.NewReplacer("/mnt/models", models, "0.0.0.0", "127.0.0.1").Replace(arg)
		container.Args[i] = regexp.MustCompile(`-port=\d+`).ReplaceAllString(arg, "-port=0")
	}
	pod := ready(prepare(t, append(container.Args, "--engine", engine)...))
	probe, err := http.Get("http://" + pod.address("http") + container.Probe.Get.Path)
	check(t, err)
	if probe.Body.Close(); probe.StatusCode != http.StatusOK || !strings.Contains(pod.metrics(), "nv_inference_count") {
		t.Errorf("the probe got %s", probe.Status)
	}
	for _, protocol := range []string{"http", "grpc"} {
		client := must(v2client.Dial(protocol+"://"+pod.address(protocol), v2client.Options{Host: "add.plant.example"}))(t)
		check(t, client.ModelReady(t.Context(), v2client.Model{Name: "add"}))
		client.Close()
	}
	pod.stop()
}
