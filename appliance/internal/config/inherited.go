package config

import "gantry/appliance/internal/sources"

// SourceAt is the source of a camera that sets only this URL, and takes the rest from camera_defaults.
func (c *Config) SourceAt(url string) sources.Config {
	camera := draft{Camera: Camera{Source: c.DefaultSource}}
	camera.yieldToURL(url)
	camera.Source.URL = url
	return camera.Source
}
