package publish

import "gantry/appliance/internal/feed"

// The last level of each of a camera's topics.
const (
	stateLevel      = "state"
	eventsLevel     = "events"
	detectionsLevel = "detections"
	commandLevel    = "command"
	answerLevel     = "answer"
)

func statusTopic(prefix string) string { return prefix + "/status" }

func boxTopic(prefix string) string { return prefix + "/box" }

func cameraTopic(prefix, camera, level string) string {
	return prefix + "/cameras/" + camera + "/" + level
}

// Topic is one that Gantry writes or reads.
type Topic struct {
	// Camera is "" for a topic of the box.
	Name, Camera, Description string
	Retained                  bool
	// Fields are those of its JSON, with "/" between the keys of a path. Their values mean nothing.
	Fields []feed.Tag
}

// Topics lists those that the config uses, for an integrator.
func Topics(config Config, cameras []feed.Camera) []Topic {
	topics := []Topic{
		{Name: statusTopic(config.Prefix), Description: "Whether the box is online; also the will", Retained: true, Fields: statusFields},
		{Name: boxTopic(config.Prefix), Description: "The box's own tags", Retained: true, Fields: boxFields()},
	}
	for _, camera := range cameras {
		add := func(level, description string, fields []feed.Tag) {
			topics = append(topics, Topic{
				Name: cameraTopic(config.Prefix, camera.Name, level), Camera: camera.Name, Description: description,
				Retained: level == stateLevel, Fields: fields,
			})
		}
		add(stateLevel, "Quality, counts, zones, lines and rules", stateFields(&camera))
		add(eventsLevel, "Events in order, at QoS 1, stored until acknowledged", eventFields)
		if config.Detections {
			add(detectionsLevel, "The boxes of each analysed frame, at QoS 0", detectionsFields)
		}
		if config.CommandToken != "" {
			add(commandLevel, "Commands, which Gantry reads", commandFields)
			add(answerLevel, "What became of each command", answerFields)
		}
	}
	return topics
}
