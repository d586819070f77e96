package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gantry/internal/spelling"
	"gantry/internal/textfile"
)

const (
	maxNameBytes     = 128
	maxPasswordBytes = 8 << 10
)

var variable = regexp.MustCompile(`\$\{\w+(:?-[^}]*)?\}`)

// reader turns values into settings. After a fault a method returns the zero value, so that reading can go on.
type reader struct {
	// dir is what relative paths start from.
	dir    string
	faults *Faults
	// reported counts faults, also the repeats that faults folds.
	reported  int
	addresses map[blockOwner]*value
	// rulesOnly leaves out what only a running box needs: cameras' addresses, secrets and outputs.
	rulesOnly bool
	// labels stand in for every model's if they are not nil, and any other that the file names is added to them.
	labels []string
}

// keys says what to do with each key of a section.
type keys map[string]func(*value)

func (r *reader) fault(v *value, format string, args ...any) {
	r.reported++
	if v.kind != broken {
		r.faults.add(v.line, v.path, fmt.Sprintf(format, args...))
	}
}

// section reads a mapping, and reports whether it was one.
func (r *reader) section(v *value, known keys) bool {
	names := slices.Sorted(maps.Keys(known))
	if v.kind != mapping && !v.absent() {
		r.fault(v, "expected 'key: value' lines, with a space after the colon; the keys are %s", strings.Join(names, ", "))
		return false
	}
	for _, item := range v.items {
		switch read := known[item.name]; {
		case read != nil:
			read(item)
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

// listed is each for a list that may be empty.
func listed(v *value) []*value {
	if v.kind != list {
		return []*value{v}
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
	return r.secretKeys(section, "password", password, others)
}

// secretKeys adds KEY and KEY_file to the keys of a section.
func (r *reader) secretKeys(section *value, key string, secret *string, others keys) keys {
	others[key] = func(v *value) { *secret = r.textOrNone(v) }
	others[key+"_file"] = func(v *value) {
		if both := section.get(key); both != nil {
			r.fault(v, "%s is set too, on line %d; keep one", key, both.line)
		}
		if r.rulesOnly {
			return
		}
		if *secret = strings.TrimRight(r.file(v, maxPasswordBytes), "\n"); strings.Contains(*secret, "\n") {
			r.fault(v, "that file has several lines; it should hold only the %s", key)
		}
	}
	return others
}
