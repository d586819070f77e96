package config

import (
	"os"
	"regexp"
	"strings"

	"gantry/appliance/internal/sources"
	"gantry/capture/file"
	"gantry/pipeline/decode"
)

const (
	maxCameras = 4096
	minFPS     = 0.001
	maxFPS     = 1000
)

// loginInURL matches a URL that has a login of its own.
var loginInURL = regexp.MustCompile(`^\s*\w+://[^/]*@`)

// draft is a camera, with the values that can be judged only once all its keys are known.
type draft struct {
	Camera
	url             *value
	models, classes []*value
	// confidences are named by their labels.
	confidences []*value
}

func (r *reader) cameras(root *value, models *catalogue) []Camera {
	base := draft{Camera: cameraDefaults()}
	if v := root.get("camera_defaults"); v != nil {
		r.cameraKeys(v, &base)
		if name := v.get("name"); name != nil {
			r.fault(name, "each camera needs a name of its own; move the key to an entry of cameras")
		}
	}
	entries := root.get("cameras")
	switch {
	case entries == nil || entries.absent():
		return nil
	case entries.kind != list:
		r.fault(entries, "expected a list; start each camera with '- name: '")
		return nil
	case len(entries.items) > maxCameras:
		r.fault(entries, "has %d entries, and the limit is %d", len(entries.items), maxCameras)
		return nil
	}
	var cameras []Camera
	lines := map[string]int{}
	for _, entry := range entries.items {
		camera := base
		if url := entry.get("url"); url != nil && loginInURL.MatchString(url.text) {
			camera.Source.Username, camera.Source.Password = "", defaultPassword(url.text, base.Source.Password)
		}
		if !r.cameraKeys(entry, &camera) {
			continue
		}
		name := entry.get("name")
		switch first, taken := lines[camera.Name]; {
		case name == nil:
			r.fault(entry, "needs a name, which identifies the camera in topics")
		case taken && camera.Name != "":
			r.fault(name, "the camera on line %d is called %s too; give each its own name", first, shown(camera.Name))
		default:
			lines[camera.Name] = name.line
		}
		r.source(entry, &camera)
		r.labels(&camera, models.labels(entry, &camera))
		cameras = append(cameras, camera.Camera)
	}
	return cameras
}

// cameraKeys replaces the slices of the draft and never changes them, as they may be shared with the defaults.
func (r *reader) cameraKeys(section *value, c *draft) bool {
	return r.section(section, r.loginKeys(section, &c.Source.Username, &c.Source.Password, keys{
		"name":        func(v *value) { c.Name = r.name(v) },
		"title":       func(v *value) { c.Title = r.text(v) },
		"url":         func(v *value) { c.url, c.Source.URL = v, r.text(v) },
		"transport":   func(v *value) { c.Source.Transport = r.choice(v, "tcp", "udp") },
		"color_range": func(v *value) { c.ColorRange = r.colorRange(v) },
		"model":       func(v *value) { c.models = r.each(v) },
		"classes": func(v *value) {
			if c.classes = v.items; v.kind != list {
				c.classes = []*value{v}
			}
		},
		"confidence": func(v *value) {
			if c.confidences = v.items; v.kind != mapping {
				c.Confidence, c.confidences = r.confidence(v), nil
			}
		},
		"iou": func(v *value) { c.IoU = r.iou(v) },
		"fps": func(v *value) {
			c.FPS = r.number(v, func(n float64) bool { return n == 0 || n >= minFPS && n <= maxFPS },
				"a number from 0.001 to 1000, or 0 for every frame")
		},
		"picture_timeout": func(v *value) { c.PictureTimeout = r.duration(v) },
		"max_result_age":  func(v *value) { c.MaxResultAge = r.duration(v) },
	}), "zones", "lines", "modbus_address")
}

// defaultPassword lets the password in camera_defaults complete a URL that names only a user.
func defaultPassword(url, password string) string {
	if strings.Count(loginInURL.FindString(url), ":") > 1 {
		return ""
	}
	return password
}

func (r *reader) colorRange(v *value) decode.Range {
	const asStated = "auto"
	if choice := r.choice(v, asStated, string(decode.FullRange), string(decode.LimitedRange)); choice != asStated {
		return decode.Range(choice)
	}
	return ""
}

func (r *reader) source(entry *value, c *draft) {
	if c.url == nil {
		r.fault(entry, "needs a url, such as rtsp://192.0.2.10/stream1")
	}
	if c.Source.URL == "" {
		return
	}
	source, err := sources.Open(c.Source, nil)
	if err != nil {
		r.fault(c.url, "%v", err)
		return
	}
	if video, ok := source.(*file.Source); ok {
		c.Source.URL = r.resolve(c.url, video.Path)
		if info, err := os.Stat(c.Source.URL); err != nil || !info.Mode().IsRegular() {
			r.fault(c.url, "%s is no video file that can be found from %s; a camera's URL starts with rtsp:// or http://",
				shown(video.Path), r.dir)
		}
	}
	if c.FPS > 0 && c.MaxResultAge > 0 && c.MaxResultAge.Seconds() <= 1/c.FPS {
		r.fault(entry, "max_result_age %v is no longer than the time between frames at fps %g, so it would keep going stale; raise one",
			c.MaxResultAge, c.FPS)
	}
}

// labels fills in the classes and confidences as the models spell them. Known is nil if a model is at fault.
func (r *reader) labels(c *draft, known []string) {
	for _, v := range c.classes {
		if text := r.text(v); text != "" {
			c.Classes = append(c.Classes, r.label(v, text, known))
		}
	}
	for _, v := range c.confidences {
		if c.LabelConfidence == nil {
			c.LabelConfidence = map[string]float32{}
		}
		label := r.label(v, v.name, known)
		if _, repeated := c.LabelConfidence[label]; repeated {
			r.fault(v, "%s is in this map twice; remove one", shown(label))
		}
		c.LabelConfidence[label] = r.confidence(v)
	}
}
