package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gantry/internal/spelling"
)

const (
	maxNameBytes = 128
	// maxEntries is for the tokens, and for each of a camera's zones, lines, masks, rules and classifiers.
	maxEntries = 256
)

var variable = regexp.MustCompile(`\$\{\w+(:?-[^}]*)?\}`)

var wordsForOn, wordsForOff = []string{"true", "yes", "on"}, []string{"false", "no", "off"}

// reader turns values into settings. After a fault a method returns the zero value, so that reading can go on.
type reader struct {
	// dir is what relative paths start from.
	dir    string
	faults *Faults
	notes  Notes
	// checking passes over credentials that this user may not read.
	checking bool
	// reported counts faults, also the repeats that faults folds.
	reported  int
	advised   int
	addresses map[blockOwner]*value
	// rulesOnly leaves out what only a running box needs: cameras' addresses, secrets and outputs.
	rulesOnly bool
	// serving holds the labels of the models that run, by the name that cameras give them.
	serving map[string][]string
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

// advice is spelling.Advice, within bounds: its time grows with the word's length and the number known.
func (r *reader) advice(typed string, known []string, kinds string) string {
	if r.advised++; r.advised > maxFaults || len(typed) > maxNameBytes {
		return "check its spelling"
	}
	return spelling.Advice(typed, known, kinds)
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
		case strings.HasPrefix(item.name, "-"):
			r.faults.add(item.line, v.path, "put a space after the - that starts a list's entry")
		case !printable(item.name):
			r.faults.add(item.line, v.path, "a key on this line holds an invisible character, which comes with pasting; type it again")
		default:
			r.faults.add(item.line, item.path, "unknown key; "+r.advice(item.name, names, "keys here"))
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
	word := strings.ToLower(r.text(v))
	if slices.Contains(wordsForOn, word) {
		return true
	}
	if word != "" && !slices.Contains(wordsForOff, word) {
		r.fault(v, "%s is neither true nor false", shown(v.text))
	}
	return false
}

func (r *reader) entries(v *value, firstKey string) []*value {
	switch {
	case v == nil || v.absent():
	case v.kind != list:
		r.fault(v, "expected a list; start each entry with '- %s: '", firstKey)
	case len(v.items) > maxEntries:
		r.fault(v, "has %d entries, and the limit is %d", len(v.items), maxEntries)
	default:
		return v.items
	}
	return nil
}

// namedEntries ignores case, as SCADA systems do in tag names.
func (r *reader) namedEntries(v *value, kind string) []*value {
	entries, seen := r.entries(v, "name"), map[string]*value{}
	for _, entry := range entries {
		name := entry.get("name")
		if name == nil {
			if entry.kind == mapping || entry.absent() {
				r.fault(entry, "needs a name, which identifies the %s", kind)
			}
			continue
		}
		if first := seen[strings.ToLower(name.text)]; first != nil && name.text != "" {
			r.fault(name, "the %s on line %d is called %s too; give each its own name", kind, first.line, shown(first.text))
		} else {
			seen[strings.ToLower(name.text)] = name
		}
	}
	return entries
}

func (r *reader) require(entry *value, key, example string) {
	if entry.get(key) == nil {
		r.fault(entry, "needs '%s', such as %[1]s: %s", key, example)
	}
}
