package sparkplug

import "gantry/appliance/internal/feed"

var typeNames = map[uint32]string{typeInt64: "Int64", typeDouble: "Double", typeBoolean: "Boolean", typeString: "String"}

// Listed describes one published metric.
type Listed struct {
	// Camera is empty for a metric of the node, even one that is about a camera.
	Camera string
	// Topic is the metric's NDATA or DDATA topic.
	Topic, Name string
	// Path is that of the feed's tag. It is empty for other metrics, and for the node's copies of a camera's tags.
	Path              string
	Type, Description string
}

// Metrics lists what the births hold: the node's metrics, and then each camera's.
func Metrics(config Config, cameras []feed.Camera) []Listed {
	list := func(camera, topic string, metrics []metric) (listed []Listed) {
		for _, m := range metrics {
			listed = append(listed, Listed{camera, topic, m.name, m.path, typeNames[m.datatype], m.description})
		}
		return listed
	}
	var copies []metric
	var ofDevices []Listed
	for _, camera := range cameras {
		view := camera.Blank()
		own, onNode := newCameraNames(camera.Name).metrics(view.Tags(), view.State.Quality)
		for _, m := range onNode {
			m.path, m.description = "", "Camera "+camera.Name+", also while it is lost: "+m.description
			copies = append(copies, m)
		}
		ofDevices = append(ofDevices, list(camera.Name, config.topic("DDATA", camera.Name), deviceBirth(config, &camera, own))...)
	}
	return append(list("", config.topic("NDATA", ""), nodeBirth(0, feed.BoxView{}, copies)), ofDevices...)
}
