package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"gantry/internal/spelling"
	"gantry/internal/textfile"
)

const (
	maxNameBytes     = 128
	maxPasswordBytes = 8 << 10
)

// decimal leaves out the forms that strconv would take and nobody means: NaN, Inf and hexadecimal.
var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

var variable = regexp.MustCompile(`\$\{\w+(:?-[^}]*)?\}`)

// reader turns values into settings. After a fault a method returns the zero value, so that reading can go on.
type reader struct {
	// dir is what relative paths start from.
	dir    string
	faults *Faults
}

// keys says what to do with each key of a section.
type keys map[string]func(*value)

func (r *reader) fault(v *value, format string, args ...any) {
	if v.kind != broken {
		r.faults.add(v.line, v.path, fmt.Sprintf(format, args...))
	}
}

// section reads a mapping, and reports whether it was one. The keys of unbuilt are refused as such.
func (r *reader) section(v *value, known keys, unbuilt ...string) bool {
	names := slices.Sorted(maps.Keys(known))
	if v.kind != mapping && !v.absent() {
		r.fault(v, "expected 'key: value' lines, with a space after the colon; the keys are %s", strings.Join(names, ", "))
		return false
	}
	for _, item := range v.items {
		switch read := known[item.name]; {
		case read != nil:
			read(item)
		case slices.Contains(unbuilt, item.name):
			r.fault(item, "this version of Gantry does not support %s yet; remove the key", item.name)
		case strings.ContainsAny(item.name, ":@="):
			r.faults.add(item.line, v.path, "cannot read a key on this line; put a space after its colon")
		default:
			r.faults.add(item.line, item.path, "unknown key; "+spelling.Advice(item.name, names, "keys here"))
		}
	}
	return true
}

// text returns "" only after a fault. It never quotes the value.
func (r *reader) text(v *value) string {
	switch {
	case v.kind == list || v.kind == mapping:
		r.fault(v, "expected one value, not a list or a map; %s", quoteAdvice)
	case v.text == "":
		r.fault(v, "has no value; give one or remove the key, and quote a value that starts with #")
	case !v.quoted && variable.MatchString(v.text):
		r.fault(v, "Gantry does not fill in ${...} from the environment; write the value, use password_file for a secret, "+
			"or put it in single quotes if it is meant as it stands")
	default:
		if v.kind == scalar {
			return v.text
		}
	}
	return ""
}

// textOrNone also takes a pair of quotes with nothing between them.
func (r *reader) textOrNone(v *value) string {
	if v.quoted && v.text == "" {
		return ""
	}
	return r.text(v)
}

// each returns a list's values, or a lone value as a list of one.
func (r *reader) each(v *value) []*value {
	if v.kind != list {
		return []*value{v}
	}
	if len(v.items) == 0 {
		r.fault(v, "the list is empty; add an entry or remove the key")
	}
	return v.items
}

// name reads what becomes one level of a topic.
func (r *reader) name(v *value) string {
	name := r.text(v)
	switch {
	case strings.ContainsAny(name, "/+#"):
		r.fault(v, "%s holds /, + or #, which have a meaning in MQTT topics; use - or _ instead", shown(name))
	case !printable(name) || name != strings.TrimSpace(name):
		r.fault(v, "%s holds an invisible character, or a space at one end; type it again", shown(name))
	case len(name) > maxNameBytes:
		r.fault(v, "is %d bytes long, and the limit is %d", len(name), maxNameBytes)
	case name == "." || name == "..":
		r.fault(v, "%s cannot be a name; use letters or digits", shown(name))
	default:
		return name
	}
	return ""
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) })
}

func (r *reader) choice(v *value, choices ...string) string {
	text := strings.ToLower(r.text(v))
	if text != "" && !slices.Contains(choices, text) {
		r.fault(v, "%s is not one of %s", shown(v.text), strings.Join(choices, ", "))
		return ""
	}
	return text
}

func (r *reader) boolean(v *value) bool {
	switch strings.ToLower(r.text(v)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off", "":
	default:
		r.fault(v, "%s is neither true nor false", shown(v.text))
	}
	return false
}

// number reads a number for which valid holds. Expected describes those.
func (r *reader) number(v *value, valid func(float64) bool, expected string) float64 {
	given := r.text(v)
	text := strings.TrimSpace(given)
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case given == "": // reported by text
	case decimal.MatchString(strings.Replace(text, ",", ".", 1)) && strings.Contains(text, ","):
		r.fault(v, "%s has a comma; write decimals with a point, as in 0.5", shown(text))
	case err != nil || !decimal.MatchString(text) || !valid(number):
		r.fault(v, "found %s, expected %s", shown(text), expected)
	default:
		return number
	}
	return 0
}

// confidence refuses 1: no score exceeds it, so the camera would be good and for ever empty.
func (r *reader) confidence(v *value) float32 {
	return float32(r.number(v, func(n float64) bool { return float32(n) > 0 && float32(n) < 1 },
		"a number above 0 and below 1, such as 0.25 for 25%"))
}

func (r *reader) iou(v *value) float32 {
	return float32(r.number(v, func(n float64) bool { return float32(n) > 0 && n <= 1 },
		"a number above 0 and up to 1, such as 0.45 for 45%"))
}

// duration reads 5s, 500ms or a bare number of seconds.
func (r *reader) duration(v *value) time.Duration {
	const shortest, longest = 100 * time.Millisecond, time.Hour
	given := r.text(v)
	text := strings.ToLower(strings.ReplaceAll(given, " ", ""))
	duration, err := time.ParseDuration(text)
	if seconds, bare := strconv.ParseFloat(text, 64); bare == nil && decimal.MatchString(text) {
		duration, err = time.Duration(math.Min(seconds, 1e6)*float64(time.Second)), nil
	}
	if given != "" && (err != nil || duration < shortest || duration > longest) {
		r.fault(v, "found %s, expected a time from 100ms to 1h, such as 5s", shown(v.text))
		return 0
	}
	return duration
}

func (r *reader) path(v *value) string { return r.resolve(v, r.text(v)) }

func (r *reader) resolve(v *value, path string) string {
	switch {
	case path == "":
		return ""
	case path == "~" || strings.HasPrefix(path, "~/"):
		home, err := os.UserHomeDir()
		if err != nil {
			r.fault(v, "this user has no home folder for ~ to stand for; give the whole path")
			return ""
		}
		return filepath.Join(home, path[1:])
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(r.dir, path)
}

// file returns the text of the file that v names. A fault leaves the name out: it may be the password itself,
// typed under password_file.
func (r *reader) file(v *value, limit int64) string {
	path := r.path(v)
	if path == "" {
		return ""
	}
	text, err := textfile.Read(path, limit)
	var failure *fs.PathError
	switch {
	case errors.As(err, &failure):
		r.fault(v, "cannot read that file: %v; a relative path starts from %s", failure.Err, r.dir)
	case err != nil:
		r.fault(v, "%v", err)
	case strings.TrimSpace(text) == "":
		r.fault(v, "%s is empty", path)
	default:
		return text
	}
	return ""
}

// loginKeys adds username, password and password_file to the keys of a section.
func (r *reader) loginKeys(section *value, username, password *string, others keys) keys {
	others["username"] = func(v *value) { *username = r.textOrNone(v) }
	others["password"] = func(v *value) { *password = r.textOrNone(v) }
	others["password_file"] = func(v *value) {
		if both := section.get("password"); both != nil {
			r.fault(v, "password is set too, on line %d; keep one", both.line)
		}
		if *password = strings.TrimRight(r.file(v, maxPasswordBytes), "\n"); strings.Contains(*password, "\n") {
			r.fault(v, "that file has several lines; it should hold only the password")
		}
	}
	return others
}
