package config

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"time"

	"gantry/appliance/internal/sources"
	"gantry/capture/file"
)

// fastestPoll spares a camera that answers at once, when fps sets no cap.
const fastestPoll = time.Second / 30

var secureURL = regexp.MustCompile(`(?i)^\s*(?:https|rtsps)://`)

func (r *reader) source(entry *value, c *draft) {
	if c.url == nil {
		r.fault(entry, "needs a url, such as rtsp://192.0.2.10/stream1")
	}
	if c.Source.URL == "" {
		return
	}
	c.Source.Interval = pollInterval(c.FPS, c.PictureTimeout)
	source, err := sources.Open(c.Source, nil)
	if err != nil {
		r.fault(c.url, "%v", err)
		return
	}
	r.checkTrustIsUsed(entry, c.Source)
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

// pollInterval is the time between requests for a still picture. At a low fps it is a whole fraction of the frame's
// period, so that a sound camera is heard from twice in each timeout, and a dead one is noticed as soon as any other.
func pollInterval(fps float64, pictureTimeout time.Duration) time.Duration {
	if fps == 0 || pictureTimeout == 0 {
		return fastestPoll
	}
	period, longest := time.Duration(float64(time.Second)/fps), pictureTimeout/2
	return max(period/((period+longest-1)/longest), fastestPoll)
}

// trustKeys adds the ways to trust a camera's certificate. Any one of them replaces all those of camera_defaults.
func (r *reader) trustKeys(trust *sources.Trust, others keys) keys {
	var own sources.Trust
	for name, read := range map[string]func(*value){
		"ca_file":     func(v *value) { own.CAFile = r.resolve(v, r.textOrNone(v)) },
		"fingerprint": func(v *value) { own.Fingerprint = r.textOrNone(v) },
		"skip_verify": func(v *value) { own.SkipVerify = r.boolean(v) },
	} {
		others[name] = func(v *value) {
			if read(v); r.rulesOnly {
				return
			}
			if err := own.Check(); err != nil {
				r.fault(v, "%s", strings.TrimPrefix(err.Error(), name+": "))
				own = sources.Trust{} // or it would be reported again at the url
			}
			*trust = own
		}
	}
	return others
}

// checkTrustIsUsed passes over camera_defaults, which may serve cameras of both kinds.
func (r *reader) checkTrustIsUsed(entry *value, source sources.Config) {
	if source.Trust == (sources.Trust{}) || secureURL.MatchString(source.URL) {
		return
	}
	if v := cmp.Or(entry.get("ca_file"), entry.get("fingerprint"), entry.get("skip_verify")); v != nil {
		r.fault(v, "would not be used, and the connection would be plain text; start the url with https:// or rtsps://")
	}
}
