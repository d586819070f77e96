// Package taglist lists every value that the box offers, and where each output offers it.
package taglist

import (
	"cmp"
	"path"

	"gantry/appliance/internal/config"
	"gantry/appliance/internal/feed"
	"gantry/appliance/internal/modbus"
	"gantry/appliance/internal/publish"
	"gantry/appliance/internal/sparkplug"
)

// The values of Row.Protocol.
const (
	MQTT      = "mqtt"
	Sparkplug = "sparkplug"
	Modbus    = "modbus"
)

// Row is one value in one output.
type Row struct {
	// Camera is "" for a value of the box.
	Protocol, Camera string
	// Path is the value's place under its camera or the box. Where the feed has a tag of that path, it holds the live value.
	Path string
	// Field is a place in the topic's JSON, or a metric's name. Modbus has neither it nor Topic.
	Topic, Field string
	// Address and Words are for Modbus alone.
	Address, Words    int
	Type, Description string
}

// Tag names the value, alike in every output. It never starts with a user's text, so no spreadsheet changes it.
func (r Row) Tag() string {
	if r.Camera == "" {
		return "box/" + r.Path
	}
	return "cameras/" + r.Camera + "/" + r.Path
}

// Rows lists the outputs that the config turns on, and contacts nothing.
func Rows(c *config.Config) []Row {
	cameras := c.FeedCameras()
	var rows []Row
	if c.MQTT != nil {
		rows = append(rows, mqttRows(*c.MQTT, cameras)...)
	}
	if c.Sparkplug != nil {
		rows = append(rows, sparkplugRows(*c.Sparkplug, cameras)...)
	}
	if c.Modbus != nil {
		rows = append(rows, modbusRows(cameras)...)
	}
	return rows
}

var jsonTypes = map[feed.TagType]string{feed.Bool: "boolean", feed.Int: "integer", feed.Float: "number", feed.Text: "text"}

func mqttRows(c publish.Config, cameras []feed.Camera) []Row {
	var rows []Row
	for _, topic := range publish.Topics(c, cameras) {
		// These two topics hold the feed's tags. The others reuse field names, such as quality, for other values.
		folder := path.Base(topic.Name) + "/"
		if folder == "state/" || folder == "box/" {
			folder = ""
		}
		for _, field := range topic.Fields {
			rows = append(rows, Row{
				Protocol: MQTT, Camera: topic.Camera, Path: folder + field.Path,
				Topic: topic.Name, Field: field.Path, Type: jsonTypes[field.Type], Description: field.Description,
			})
		}
	}
	return rows
}

func sparkplugRows(c sparkplug.Config, cameras []feed.Camera) []Row {
	var rows []Row
	for _, m := range sparkplug.Metrics(c, cameras) {
		rows = append(rows, Row{
			Protocol: Sparkplug, Camera: m.Camera, Path: cmp.Or(m.Path, m.Name),
			Topic: m.Topic, Field: m.Name, Type: m.Type, Description: m.Description,
		})
	}
	return rows
}

var registerTypes = map[int]string{1: "uint16", 2: "uint32"}

func modbusRows(cameras []feed.Camera) []Row {
	var rows []Row
	add := func(camera string, registers []modbus.Register) {
		for _, r := range registers {
			rows = append(rows, Row{
				Protocol: Modbus, Camera: camera, Path: r.Path,
				Address: r.Address, Words: r.Words, Type: registerTypes[r.Words], Description: r.Description,
			})
		}
	}
	var blank modbus.Snapshot
	add("", blank.BoxRegisters())
	for i := range cameras {
		add(cameras[i].Name, blank.CameraRegisters(cameras[i].Blank()))
	}
	return rows
}
