package editor

import (
	"cmp"
	"net/http"
	"path/filepath"
	"strings"

	"gantry/appliance/internal/config/edit"
	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/sources"
)

type listing struct {
	Revision string              `json:"revision"`
	Writable bool                `json:"writable"`
	WhyNot   string              `json:"why_not"`
	Models   map[string][]string `json:"models"`
	Cameras  []camera            `json:"cameras"`
	// DefaultLogin says that camera_defaults has one.
	DefaultLogin bool `json:"default_login"`
}

type camera struct {
	Name    string   `json:"name"`
	Title   string   `json:"title"`
	Address string   `json:"address"`
	Models  []string `json:"models"`
	// Labels are those that its shapes may count.
	Labels []string `json:"labels"`
	edit.Shapes
}

func (e *Editor) list(w http.ResponseWriter, _ *http.Request) {
	now := e.lookBetweenSaves()
	answer := listing{Revision: now.revision, Writable: true, Models: now.running.Models.Detectors(), Cameras: []camera{}}
	answer.DefaultLogin = now.running.DefaultSource.Username != "" || now.running.DefaultSource.Password != ""
	if err := cmp.Or(now.locked, now.stale); err != nil {
		answer.Writable, answer.WhyNot = false, err.Error()
	}
	for _, c := range now.running.Cameras {
		answer.Cameras = append(answer.Cameras, camera{
			Name: c.Name, Title: c.Title, Address: address(c.Source.URL), Models: append([]string{}, c.Models...),
			Labels: append([]string{}, c.Feed.Labels...), Shapes: edit.ShapesOf(c),
		})
	}
	reply.JSON(w, http.StatusOK, answer)
}

// address leaves out the login, and the folders of a video file.
func address(url string) string {
	if !sources.IsLive(url) {
		return filepath.Base(url)
	}
	masked := sources.Redact(url)
	scheme, rest, _ := strings.Cut(masked, "://")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && sources.Login(url) != nil {
		return scheme + "://" + rest[at+1:]
	}
	return masked
}
