package config

import (
	"slices"

	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/sources"
	"gantry/pipeline"
	"gantry/pipeline/decode"
)

const (
	maxCameras = 4096
	// maxInherited bounds camera_defaults, which is read anew for each camera.
	maxInherited = 2 * maxValues
	minFPS       = 0.001
	maxFPS       = 1000
)

// draft is a camera, with the values that can be judged only once all its keys are known.
type draft struct {
	Camera
	url             *value
	models, classes []*value
	// confidences are named by their labels.
	confidences                []*value
	zones, lines, masks, rules *value
	address, classifiers       *value
	// classifierModels are those of models that turn out to be classifiers.
	classifierModels []*value
}

func (r *reader) cameras(root *value, models *catalogue, defaultSource *sources.Config) []Camera {
	base := draft{Camera: cameraDefaults()}
	if v := root.get("camera_defaults"); v != nil {
		r.cameraKeys(v, &base)
		if name := v.get("name"); name != nil {
			r.fault(name, "each camera needs a name of its own; move the key to an entry of cameras")
		}
	}
	*defaultSource = base.Source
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
	if v := root.get("camera_defaults"); v != nil && v.size()*len(entries.items) > maxInherited {
		r.fault(v, "filled in for each of the %d cameras, it has over %d values; move its zones and lines to the cameras that use them",
			len(entries.items), maxInherited)
		return nil
	}
	var cameras []Camera
	lines := map[string]int{}
	for _, entry := range entries.items {
		camera := base
		if url := entry.get("url"); url != nil {
			camera.yieldToURL(url.text)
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
		if !r.rulesOnly {
			r.source(entry, &camera)
		}
		known := models.labels(entry, &camera)
		r.cameraLabels(&camera, known)
		r.checkSizes(entry, camera.Counting.MinSize, camera.Counting.MaxSize)
		r.noteAddress(camera.Name, modbus.KindCamera, "", camera.address)
		counting := countingReader{r, &camera, known}
		counting.read()
		counting.classifiers(models)
		if len(camera.Models) == 0 {
			counting.withoutDetector(entry)
		}
		if r.labels != nil {
			known = r.labels
		}
		camera.complete(known)
		cameras = append(cameras, camera.Camera)
	}
	return cameras
}

// cameraKeys replaces the slices of the draft and never changes them, as they may be shared with the defaults.
func (r *reader) cameraKeys(section *value, c *draft) bool {
	known := keys{
		"name":        func(v *value) { c.Name = r.name(v) },
		"title":       func(v *value) { c.Title = r.text(v) },
		"url":         func(v *value) { c.url, c.Source.URL = v, r.url(v) },
		"transport":   func(v *value) { c.Source.Transport = r.choice(v, "tcp", "udp") },
		"color_range": func(v *value) { c.ColorRange = r.colorRange(v) },
		"model":       func(v *value) { c.models = append([]*value{}, listed(v)...) },
		"classes":     func(v *value) { c.classes = listed(v) },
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
		"picture_timeout": func(v *value) { c.PictureTimeout = r.timeout(v) },
		"max_result_age":  func(v *value) { c.MaxResultAge = r.timeout(v) },
		"zones":           func(v *value) { c.zones = v },
		"lines":           func(v *value) { c.lines = v },
		"masks":           func(v *value) { c.masks = v },
		"rules":           func(v *value) { c.rules = v },
		"classifiers":     func(v *value) { c.classifiers = v },
		"checks":          func(v *value) { r.checks(v, &c.View) },
		"evidence":        func(v *value) { c.Evidence = r.cameraEvidence(v) },
		"modbus_address":  func(v *value) { c.address, c.Feed.ModbusAddress = v, r.modbusAddress(v) },
	}
	known = r.sizeKeys(&c.Counting.MinSize, &c.Counting.MaxSize, known)
	known = r.overloadKeys(&c.Camera, known)
	known = r.loginKeys(section, &c.Source.Username, &c.Source.Password, known)
	return r.section(section, r.trustKeys(&c.Source.Trust, known))
}

// checks takes one severity for all, or a map that changes only the checks that it names.
func (r *reader) checks(section *value, view *pipeline.ViewConfig) {
	known := keys{}
	for name, severity := range map[string]*pipeline.Severity{
		"frozen": &view.Frozen, "covered": &view.Covered, "dark": &view.Dark, "blurred": &view.Blurred, "moved": &view.Moved,
	} {
		known[name] = func(v *value) {
			*severity = pipeline.Severity(r.choice(v, string(pipeline.Fail), string(pipeline.Warn), string(pipeline.Ignore)))
		}
		if section.kind == scalar {
			known[name](section)
		}
	}
	if section.kind != scalar {
		r.section(section, known)
	}
}

// complete fills in what follows from the camera's other settings.
func (c *draft) complete(known []string) {
	for _, label := range known {
		if label != "" && !slices.Contains(c.ModelLabels, label) {
			c.ModelLabels = append(c.ModelLabels, label)
		}
	}
	c.Feed.Name, c.Feed.Title, c.Feed.Labels = c.Name, c.Title, c.Classes
	if len(c.Classes) == 0 {
		c.Feed.Labels, c.Feed.LabelsFromModel = c.ModelLabels, true
	}
	for _, parts := range [][]feed.Part{c.Feed.Zones, c.Feed.Lines} {
		for i := range parts {
			if len(parts[i].Labels) == 0 {
				parts[i].Labels, parts[i].LabelsFromModel = c.Feed.Labels, c.Feed.LabelsFromModel
			}
		}
	}
	if c.Evidence != nil {
		own := *c.Evidence // may be that of camera_defaults
		own.Counting, c.Evidence = c.Counting, &own
	}
}

// yieldToURL drops the login of camera_defaults for one in a camera's URL. Its password still completes a lone username.
func (c *draft) yieldToURL(address string) {
	if login := sources.Login(address); login != nil {
		c.Source.Username = ""
		if _, has := login.Password(); has {
			c.Source.Password = ""
		}
	}
}

func (r *reader) colorRange(v *value) decode.Range {
	const asStated = "auto"
	if choice := r.choice(v, asStated, string(decode.FullRange), string(decode.LimitedRange)); choice != asStated {
		return decode.Range(choice)
	}
	return ""
}

// cameraLabels fills in the classes and confidences as the models spell them. Known is nil if a model is at fault.
func (r *reader) cameraLabels(c *draft, known []string) {
	for _, v := range c.classes {
		if text := r.text(v); text != "" {
			if label := r.label(v, text, known); !slices.Contains(c.Classes, label) {
				c.Classes = append(c.Classes, label)
			}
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
