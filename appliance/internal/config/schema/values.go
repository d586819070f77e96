package schema

import (
	"maps"
	"strings"
	"unicode"
)

// node is a schema, and properties are those of an object's keys.
type (
	node       map[string]any
	properties map[string]node
)

func (n node) with(keyword string, value any) node {
	changed := maps.Clone(n)
	changed[keyword] = value
	return changed
}

func (n node) means(description string) node { return n.with("description", description) }
func (n node) byDefault(value any) node      { return n.with("default", value) }

func (p properties) and(others ...properties) properties {
	for _, other := range others {
		maps.Copy(p, other)
	}
	return p
}

// section may be left empty if it requires nothing, as when all its lines are commented out.
func section(keys properties, required ...string) node {
	n := node{"type": []string{"object", "null"}, "properties": keys, "additionalProperties": false}
	if len(required) > 0 {
		n["type"], n["required"] = "object", required
	}
	return n
}

func listOf(item node) node      { return node{"type": []string{"array", "null"}, "items": item} }
func either(forms ...node) node  { return node{"anyOf": forms} }
func oneOrMany(item node) node   { return either(item, node{"type": "array", "items": item}) }
func needs(keys ...string) node  { return node{"required": keys} }
func matching(regex string) node { return node{"type": "string", "pattern": regex} }

func pairOf(item node) node {
	return node{"type": "array", "items": item, "minItems": 2, "maxItems": 2}
}

// choice lists its words for an editor to offer, and takes them in any case.
func choice(words ...string) node {
	return either(node{"enum": words}, matching("^("+anyCase(strings.Join(words, "|"))+")$"))
}

// anyCase stands in for the flag that JSON Schema's patterns lack.
func anyCase(regex string) string {
	var cased strings.Builder
	for _, c := range regex {
		if unicode.IsLower(c) {
			cased.WriteString("[" + string(c) + string(unicode.ToUpper(c)) + "]")
		} else {
			cased.WriteRune(c)
		}
	}
	return cased.String()
}

const decimal = `(\d+\.?\d*|\.\d+)`

// number takes one in quotes too, whose range is left to `gantry check`.
func number(bounds node) node {
	return bounds.with("type", []string{"number", "string"}).with("pattern", `^\s*\+?`+decimal+`([eE][-+]?\d+)?\s*$`)
}

var (
	// text takes what YAML reads as a number or a switch, because Gantry keeps it as it was typed.
	text   = node{"type": []string{"string", "number", "boolean"}}
	name   = text.with("pattern", `^[^/+#]+$`).with("maxLength", 128)
	toggle = either(node{"type": "boolean"}, matching("^("+anyCase("true|yes|on|false|no|off")+")$"))
	listen = either(matching(`^\s*([^/@\s]*:\d{1,5}|`+anyCase("off|no|false")+`)\s*$`), node{"const": false})

	duration = node{"type": []string{"number", "string"}, "minimum": 0, "pattern": `^\s*(` + decimal + `\s*(` +
		anyCase("ns|us|ms|msec|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?") + `)\s*)*(` + decimal + `\s*)?$`}
	size = matching(`^\s*` + decimal + `\s*[kKmMgGtT]([iI]?[bB])?\s*$`)

	confidence = number(node{"exclusiveMinimum": 0, "exclusiveMaximum": 1})
	point      = pairOf(number(node{"minimum": 0, "maximum": 1}))
	polygon    = node{"type": "array", "items": point, "minItems": 3}.
			means("Its corners in order, each as [x, y] in fractions of the picture from the top left.")
	modbusAddress = number(node{"minimum": 0, "maximum": 65535, "multipleOf": 1}).
			means("The first of its Modbus registers, where 0 is the one that a PLC calls 40001. Without it, none are served.")
)

const secretFile = " A relative path is looked for in systemd's credentials, then beside this file."

func login() properties {
	return properties{
		"username":      text.means("The login's name. It replaces the one in the URL."),
		"password":      text.means("The password, best in single quotes. It replaces the one in the URL."),
		"password_file": text.means("A file that holds only the password." + secretFile),
	}
}
