package edit

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/sources"
)

const (
	camerasKey  = "cameras"
	defaultsKey = "camera_defaults"
)

// Camera is a new one. What is empty is left to camera_defaults, but for the login.
type Camera struct {
	Name        string `json:"name"`
	Title       string `json:"title"`
	URL         string `json:"url"`
	Username    string `json:"username"`
	Password    string `json:"password"`
	Fingerprint string `json:"fingerprint"`
	Model       string `json:"model"`
	// DefaultLogin allows the login of camera_defaults to be sent to the address.
	DefaultLogin bool `json:"default_login"`
}

// AddCamera returns the content of the running config's file with one more camera. The caller checks that with config.Parse.
func AddCamera(running *config.Config, content []byte, camera Camera) ([]byte, error) {
	camera.URL = strings.TrimSpace(camera.URL)
	if err := camera.check(running); err != nil {
		return nil, err
	}
	entry, withheld := &value{form: config.Map}, camera.withheld(running)
	for _, pair := range [][2]string{
		{"name", camera.Name}, {"title", camera.Title}, {"url", camera.URL}, {"username", camera.Username},
		{"password", camera.Password}, {"fingerprint", camera.Fingerprint}, {"model", camera.Model},
	} {
		if key, typed := pair[0], pair[1]; typed != "" || withheld[key] {
			item := textValue(typed)
			item.quoted = item.quoted || key == "password" // whoever changes it later will keep the quotes
			entry.set(key, item)
		}
	}
	return rewrite(running.Path, content, func(root *value) error {
		cameras := &value{form: config.List, items: append(itemsOf(root.get(camerasKey)), entry)}
		root.set(camerasKey, cameras)
		return nil
	})
}

// withheld has the keys that must be written even if empty, or the camera would be sent those of camera_defaults.
func (c Camera) withheld(running *config.Config) map[string]bool {
	if usb := strings.HasPrefix(c.URL, "/"); usb || c.DefaultLogin {
		return nil
	}
	inherited := running.SourceAt(c.URL)
	return map[string]bool{"username": inherited.Username != "", "password": inherited.Password != ""}
}

func (c Camera) check(running *config.Config) error {
	switch {
	case c.Name == "":
		return errors.New("the camera needs a name, which identifies it in topics")
	case slices.ContainsFunc(running.Cameras, func(other config.Camera) bool { return strings.EqualFold(other.Name, c.Name) }):
		return fmt.Errorf("there is a camera called %q already; give this one another name", c.Name)
	case !sources.IsLive(c.URL), strings.HasPrefix(c.URL, "/") && path.Clean(c.URL) != c.URL:
		return errors.New("the address must start with rtsp://, rtsps://, http:// or https://, or be a USB camera's such as /dev/video0; " +
			"a video file can be added only in the config file")
	}
	return nil
}

// itemsOf returns none for a list that is missing or left empty.
func itemsOf(list *value) []*value {
	if list == nil {
		return nil
	}
	return list.items
}
