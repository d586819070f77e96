package editor

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gantry/appliance/internal/config"
	"gantry/internal/textfile"
)

// placeInCamera splits a fault's key into the camera, the shape and the rest.
var placeInCamera = regexp.MustCompile(`^(cameras\[\d+\])(?:\.(zone|line|mask)s\[(\d+)\])?\.?(.*)$`)

// refusal is the answer to a save that changed nothing.
type refusal struct {
	status int
	Text   string   `json:"error"`
	Faults []string `json:"faults,omitempty"`
}

func refuse(status int, why string, faults []string) *refusal {
	return &refusal{status, "Not saved: " + why, faults}
}

func conflict() *refusal {
	return refuse(http.StatusConflict, "the config has changed, or Gantry has restarted, since this page read it; load it again", nil)
}

func busy() *refusal {
	return refuse(http.StatusServiceUnavailable, "Gantry is starting, reloading or stopping; try again shortly", nil)
}

func linesOf(err error) []string { return strings.Split(err.Error(), "\n") }

// describe names shapes rather than lines, as the content is in no file that the user could open. Faults never hold a password.
func describe(err error, path string, content []byte) (texts []string) {
	faults, ok := errors.AsType[*config.Faults](err)
	if !ok {
		return linesOf(err)
	}
	names, _ := config.Outline(path, textfile.Decode(content)) // without them, shapes go by number
	for _, fault := range faults.List {
		parts := []string{fault.Key}
		if match := placeInCamera.FindStringSubmatch(fault.Key); match != nil {
			camera, kind, index, rest := match[1], match[2], match[3], match[4]
			parts = []string{fmt.Sprintf("camera %.128q", names[camera+".name"])}
			if kind != "" {
				parts = []string{shapeName(kind, index, names[fmt.Sprintf("%s.%ss[%s].name", camera, kind, index)])}
			}
			parts = append(parts, rest)
		}
		texts = append(texts, strings.Join(slices.DeleteFunc(append(parts, fault.Problem), func(part string) bool { return part == "" }), ": "))
	}
	return texts
}

func shapeName(kind, index, name string) string {
	if name != "" {
		return fmt.Sprintf("%s %.128q", kind, name)
	}
	number, _ := strconv.Atoi(index) // digits
	return fmt.Sprint(kind, " ", number+1)
}
