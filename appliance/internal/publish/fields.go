package publish

import (
	"slices"

	"gantry/appliance/internal/feed"
)

func field(path string, kind feed.TagType, description string) feed.Tag {
	return feed.Tag{Path: path, Type: kind, Description: description}
}

var (
	schemaField = field("schema", feed.Int, "The payload's version: 1")
	cameraField = field("camera", feed.Text, "The camera's name")
	timeField   = field("time", feed.Text, "RFC 3339, in UTC")
	epochField  = field("epoch", feed.Text, "Names the store that holds the totals")

	heartbeatFields = []feed.Tag{
		schemaField, timeField,
		field("heartbeat", feed.Int, "Rises with each message on this topic"),
		field("valid_for_s", feed.Float, "Seconds after which the values count as unknown"),
	}
	statusFields = []feed.Tag{
		schemaField,
		field("online", feed.Bool, "The box runs, and its models are loaded"),
		field("version", feed.Text, "Gantry's version, while online"),
		field("engine", feed.Text, "The engine that runs the models, while online"),
		field("precision", feed.Text, "The engine's precision, while online"),
		field("passed_over", feed.Text, "An array of model, engine and reason, if an engine was passed over"),
	}
	eventFields = []feed.Tag{
		schemaField,
		field("id", feed.Text, "Unique to the event, and the same in a repeat"),
		epochField,
		field("seq", feed.Int, "1, 2, 3... for each camera and epoch"),
		timeField, cameraField,
		field("kind", feed.Text, "line_crossed, zone_entered, zone_left, zone_dwell, rule_raised, rule_cleared, quality_changed, totals_reset or gap"),
		field("line", feed.Text, "The line crossed or reset"),
		field("direction", feed.Text, "line_crossed: in or out"),
		field("total", feed.Int, "line_crossed: the line's total in that direction"),
		field("zone", feed.Text, "The zone, if the event has one"),
		field("rule", feed.Text, "The rule raised or cleared"),
		field("label", feed.Text, "The object's class"),
		field("track", feed.Int, "The object's track"),
		field("box", feed.Text, "The object's box: an array of x1, y1, x2, y2 in pixels"),
		field("dwell_s", feed.Float, "Seconds that the object has spent in the zone"),
		field("quality", feed.Text, "quality_changed: the new quality"),
		field("reason", feed.Text, "quality_changed: the new reason"),
		field("reason_code", feed.Int, "quality_changed: the new reason as a number"),
		field("previous_quality", feed.Text, "quality_changed: the quality before"),
		field("previous_reason", feed.Text, "quality_changed: the reason before"),
		field("skipped", feed.Int, "quality_changed: changes of a flapping camera that got no event"),
		field("unclean", feed.Bool, "quality_changed: it stands for a crash or a power cut"),
		field("by", feed.Text, "totals_reset: mqtt, sparkplug, local or shift"),
		field("cleared/in", feed.Int, "totals_reset: what since_reset held, in"),
		field("cleared/out", feed.Int, "totals_reset: what since_reset held, out"),
		field("from", feed.Int, "gap: the first seq lost"),
		field("to", feed.Int, "gap: the last seq lost"),
		field("count", feed.Int, "gap: the number of events lost"),
		field("reader", feed.Text, "gap: the output that lost them, mqtt or sparkplug"),
		field("lost_epoch", feed.Text, "gap: their epoch, if it is an earlier one"),
		field("evidence/snapshot", feed.Text, "Address of the plain picture"),
		field("evidence/annotated", feed.Text, "Address of the annotated picture"),
		field("evidence/clip", feed.Text, "Address of the clip"),
	}
	detectionsFields = []feed.Tag{
		schemaField, cameraField,
		field("frame", feed.Int, "Numbers the analysed frames from 1"),
		timeField,
		field("width", feed.Int, "The picture's width in pixels"),
		field("height", feed.Int, "The picture's height in pixels"),
		field("model", feed.Text, "The camera's models, joined by commas"),
		field("latency_ms", feed.Float, "From the picture's arrival to its result"),
		field("detections", feed.Text, "An array of label, class_id, score, box and track, best first"),
	}
	commandFields = []feed.Tag{
		schemaField,
		field("command", feed.Text, "reset_totals or accept_view"),
		field("token", feed.Text, "The token of mqtt.commands"),
		field("line", feed.Text, "reset_totals: one line; leave it out for all"),
		field("id", feed.Text, "Optional text or number; a repeat with the same one is done once"),
	}
	answerFields = []feed.Tag{
		schemaField, cameraField, timeField,
		field("id", feed.Text, "The command's id, if it had one"),
		field("command", feed.Text, "reset_totals or accept_view"),
		field("ok", feed.Bool, "The command was done"),
		field("repeat", feed.Bool, "It had been done before, and was not done again"),
		field("error", feed.Text, "Why not, unless ok"),
	}
)

func boxFields() []feed.Tag {
	return slices.Concat(heartbeatFields, []feed.Tag{epochField}, feed.BoxView{}.Tags())
}

func stateFields(camera *feed.Camera) []feed.Tag {
	names := []feed.Tag{cameraField}
	if camera.Title != "" {
		names = append(names, field("title", feed.Text, "The camera's title"))
	}
	return slices.Concat(heartbeatFields, names, camera.Blank().Tags())
}
