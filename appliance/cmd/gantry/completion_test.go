package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

// `make package-test` types into zsh and fish.
func TestBashCompletesTheRealCommandLine(t *testing.T) {
	var script strings.Builder
	if err := writeCompletion(&script, "bash", kong.Must(&commandLine{}, kong.Name("gantry")).Model); err != nil {
		t.Fatal(err)
	}
	script.WriteString(`COMP_WORDS=(gantry "$@") COMP_CWORD=$#; _gantry; printf %s "${COMPREPLY[*]}"`)
	for typed, want := range map[string]string{
		"ru":                             "run runtime",
		"--v":                            "--version",
		"model ":                         "add",
		"--log-level debug model a":      "add",
		"model add --rep":                "--repository",
		"run --log-level ":               "debug info warn error",
		"run --log-level = w":            "warn",
		"simulate --auth =":              "basic digest",
		"command a":                      "accept-view",
		"serve --model-rep":              "--model-repository",
		"serve --model-control-mode = p": "poll",
		"check --config ":                "", // which leaves bash to offer files
		"detect ":                        "",
	} {
		command := exec.Command("bash", append([]string{"-s", "--"}, strings.Split(typed, " ")...)...)
		command.Stdin = strings.NewReader(script.String())
		if got, err := command.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("gantry %s: got %q and %v, want %q", typed, got, err, want)
		}
	}
}
