package config

import (
	"net/url"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a minimal system has no zone files

	"gantry/appliance/internal/evidence"
	"gantry/appliance/internal/feed"
)

var timeZones shared[time.Location]

func (r *reader) shifts(section *value) feed.Shifts {
	shifts := feed.Shifts{Location: time.Local}
	if r.section(section, keys{
		"times": func(v *value) {
			for _, item := range r.each(v) {
				shifts.Times = append(shifts.Times, r.timeOfDay(item))
			}
		},
		"time_zone": func(v *value) {
			var err error
			if shifts.Location, err = timeZones.get(r.text(v), time.LoadLocation); err != nil {
				r.fault(v, "%s is not a known time zone; write one such as Europe/Berlin or America/Chicago", shown(v.text))
			}
		},
	}) && section.get("times") == nil {
		r.fault(section, "needs the times at which since_reset is cleared, such as 'times: [06:00, 14:00, 22:00]'")
	}
	slices.Sort(shifts.Times)
	shifts.Times = slices.Compact(shifts.Times)
	return shifts
}

func (r *reader) timeOfDay(v *value) time.Duration {
	given := r.text(v)
	text := strings.Replace(squeeze(given), "24:00", "00:00", 1)
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3pm"} {
		if t, err := time.Parse(layout, text); err == nil {
			return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute + time.Duration(t.Second())*time.Second
		}
	}
	if given != "" {
		r.fault(v, "found %s, expected a time of day such as 06:00 or 22:30", shown(given))
	}
	return 0
}

func (r *reader) evidenceStore(section *value, config *evidence.Config) {
	r.section(section, keys{
		"max_size": func(v *value) { config.MaxBytes = r.size(v) },
		"max_age":  func(v *value) { config.MaxAge = r.duration(v, time.Minute, 3650*day, "from 1m to 3650d, such as 30d") },
		"url": func(v *value) {
			config.URL = strings.TrimRight(r.text(v), "/")
			u, err := url.Parse(config.URL)
			if config.URL != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" ||
				u.User != nil || strings.ContainsAny(config.URL, "?# ")) {
				r.fault(v, "expected this box's HTTP port as its users reach it, with no login, such as http://box3:8000")
			}
		},
	})
}

// cameraEvidence returns nil for none.
func (r *reader) cameraEvidence(v *value) *evidence.CameraConfig {
	config := &evidence.CameraConfig{Snapshot: true}
	margin := func(v *value) time.Duration {
		// To the recorder, zero means the default.
		return max(time.Nanosecond, r.duration(v, 0, evidence.LongestWindow, "from 0 to 5m, such as 5s"))
	}
	if v.kind == scalar {
		config.Snapshot = r.boolean(v)
	} else {
		r.section(v, keys{
			"events": func(v *value) {
				for _, item := range r.each(v) {
					config.Events = append(config.Events, r.choice(item, evidence.Kinds()...))
				}
			},
			"snapshot": func(v *value) { config.Snapshot = r.boolean(v) },
			"clip":     func(v *value) { config.Clip = r.boolean(v) },
			"before":   func(v *value) { config.Before = margin(v) },
			"after":    func(v *value) { config.After = margin(v) },
		})
	}
	if !config.Snapshot && !config.Clip {
		return nil
	}
	return config
}
