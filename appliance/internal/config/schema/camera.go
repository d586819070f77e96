package schema

import "gantry/appliance/internal/evidence"

// cameraKeys are those that camera_defaults has too.
func cameraKeys() properties {
	return properties{
		"title":       text.means("A name for display."),
		"url":         text.means("rtsp://, rtsps://, http:// or https://, or the path of a USB camera or a video file."),
		"transport":   choice("tcp", "udp").means("How RTSP carries the video.").byDefault("tcp"),
		"ca_file":     text.means("A PEM or DER file of the authorities to trust for https:// and rtsps://."),
		"fingerprint": text.means("The SHA-256 of the one certificate to trust."),
		"skip_verify": toggle.means("Trusts any certificate.").byDefault(false),
		"color_range": choice("auto", "full", "limited").means("For a camera whose video states the wrong range.").byDefault("auto"),
		"model": oneOrMany(text).byDefault("yolov8s").
			means("A model's name, or a list. yolov8s:2 pins a version, and none leaves only classifiers."),
		"classes": oneOrMany(text).means("The labels to report and count, in any case. By default all."),
		"confidence": either(confidence, node{"type": "object", "additionalProperties": confidence}).
			means("The score that a box must exceed, or a map by label. By default the model's."),
		"iou": number(node{"exclusiveMinimum": 0, "maximum": 1}).means("The overlap above which the weaker of two boxes is dropped."),
		"fps": number(node{"minimum": 0, "maximum": 1000}).means("The most frames analysed each second; 0 for every frame.").byDefault(5),

		"picture_timeout": duration.means("After this long with no picture, the camera is offline and is connected anew.").byDefault("4s"),
		"max_result_age":  duration.means("An older result is stale. By default 5s, or more at a low fps."),
		"max_frame_age":   duration.means("A frame that has waited longer is dropped and not analysed."),
		"priority":        choice("low", "normal", "high").means("Under overload, low is shed first and high last.").byDefault("normal"),
		"motion_gate": either(toggle, section(properties{
			"threshold": number(node{"minimum": 1, "maximum": 255}).means("The least change in brightness that counts, in levels of 255.").byDefault(6),
			"refresh":   duration.means("The longest time for which a result is used again.").byDefault("10s"),
		}).with("type", "object")).means("Skips the models on a picture that has not changed.").byDefault(false),

		"checks":         checks(),
		"evidence":       cameraEvidence(),
		"modbus_address": modbusAddress,
		"classifiers": listOf(section(properties{
			"name":           name.means("Its name in tags. By default the model's."),
			"model":          text.means("The classifier's name in the repository."),
			"zone":           text.means("The zone to look at. By default the whole picture."),
			"confidence":     confidence.means("The score that a reading needs."),
			"modbus_address": modbusAddress,
		}, "model")).means("Classifiers to run on the picture or on a zone."),
	}.and(login(), sizes(), counting())
}

func checks() node {
	severity := either(choice("bad", "warn", "off"), node{"const": false}) // YAML 1.1 reads off as false
	return either(severity, section(properties{
		"frozen":  severity.means("The picture has stopped changing."),
		"covered": severity.means("Something hides the view."),
		"dark":    severity.means("The picture is too dark."),
		"blurred": severity.means("The picture is out of focus."),
		"moved":   severity.means("The camera points elsewhere."),
	})).means("bad, warn or off for all the picture checks, or a map of them.").byDefault("bad")
}

func cameraEvidence() node {
	return either(toggle, section(properties{
		"events":   oneOrMany(choice(evidence.Kinds()...)).means("The kinds of event that get evidence."),
		"snapshot": toggle.means("Keeps a picture of each event.").byDefault(true),
		"clip":     toggle.means("Keeps a video around each event.").byDefault(false),
		"before":   duration.means("How long before the event a clip starts, up to 5m."),
		"after":    duration.means("How long after the event a clip ends, up to 5m."),
	})).means("true for snapshots of events, or a map.").byDefault(false)
}

func sizes() properties {
	return properties{
		"min_size": number(node{"minimum": 0, "exclusiveMaximum": 1}).means("A smaller box is ignored. It is an area, as a fraction of the picture's."),
		"max_size": number(node{"exclusiveMinimum": 0, "maximum": 1}).means("A larger box is ignored. It is an area, as a fraction of the picture's."),
	}
}

func counting() properties {
	tag := properties{"name": name.means("Its name in tags and events."), "modbus_address": modbusAddress}
	objects := properties{
		"classes": oneOrMany(text).means("The labels that it applies to. By default all of the camera's."),
		"anchor":  choice("bottom", "center", "centre").means("The point of a box that says where the object is."),
	}
	filter := properties{"confidence": confidence.means("The score that an object needs to count here.")}.and(tag, objects, sizes())
	delays := properties{
		"on_delay":  duration.means("How long its condition must hold before it turns on."),
		"off_delay": duration.means("How long its condition must be gone before it turns off."),
	}
	return properties{
		"zones": listOf(section(properties{
			"polygon": polygon,
			"dwell":   duration.means("An object that stays this long raises an event."),
		}.and(filter, delays), "name", "polygon")).means("Areas in which objects are counted."),
		"lines": listOf(section(properties{
			"from": point.means("One end, as [x, y] in fractions of the picture."),
			"to":   point.means("The other end. Facing it, a crossing from left to right is in."),
		}.and(filter), "name", "from", "to")).means("Lines at which crossings are counted."),
		"masks": listOf(section(properties{
			"name": text.means("A note for whoever reads this file."), "polygon": polygon,
		}.and(objects), "polygon")).means("Areas in which objects are ignored."),
		"rules": listOf(section(properties{
			"zone":     text.means("The zone in which it applies. By default the whole picture."),
			"class":    text.means("The label of what should have something on it, such as person."),
			"without":  text.means("The label of what is missing from it, such as helmet."),
			"together": pairOf(text).means("Two labels that should not be there at once."),
		}.and(tag, delays), "name").with("oneOf", []node{needs("class", "without"), needs("together")})).
			means("Conditions that raise an alarm."),
	}
}
