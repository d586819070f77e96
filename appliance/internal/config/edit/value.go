package edit

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"gantry/appliance/internal/config"
)

var (
	// word needs no quotes in any YAML reader, unless it is a keyword.
	word    = regexp.MustCompile(`^[A-Za-z][\w-]*( [A-Za-z0-9][\w-]*)*$`)
	keyword = regexp.MustCompile(`(?i)^(?:y|n|yes|no|on|off|true|false|null)$`)
	// bare is what was read without quotes, and can be written so again within brackets.
	bare = regexp.MustCompile(`^(?:~|[-+]?[\w.][\w./+-]*(?: [\w.][\w./+-]*)*)$`)
)

// value is what the file should say.
type value struct {
	form           config.Form
	key, text      string
	quoted, absent bool
	// number takes any spelling of it, so that 0.50 is left alone.
	number bool
	items  []*value
	// places has, for each item of a list, its index in the file or isNew. Nil leaves that to be worked out.
	places []int
	// standIns are set in a map to keep out a key that it would otherwise get from a merge.
	standIns []*value
}

const isNew = -1

func valueOf(s *config.Setting) *value {
	v := &value{form: s.Form, key: s.Key, text: s.Text, quoted: s.Quoted, absent: s.Absent}
	for _, item := range s.Items {
		v.items = append(v.items, valueOf(item))
	}
	return v
}

func (v *value) clone() *value {
	c := *v
	c.items = nil
	for _, item := range v.items {
		c.items = append(c.items, item.clone())
	}
	return &c
}

func textValue(text string) *value {
	return &value{form: config.Scalar, text: text, quoted: !word.MatchString(text) || keyword.MatchString(text)}
}

func numberValue(n float64) *value {
	return &value{form: config.Scalar, text: strconv.FormatFloat(n, 'f', -1, 64), number: true}
}

func listOf[T any](items []T, each func(T) *value) *value {
	list := &value{form: config.List}
	for _, item := range items {
		list.items = append(list.items, each(item))
	}
	return list
}

// get returns nil if the key or the map is missing.
func (v *value) get(key string) *value {
	if v != nil && v.form == config.Map {
		if i := slices.IndexFunc(v.items, func(item *value) bool { return item.key == key }); i >= 0 {
			return v.items[i]
		}
	}
	return nil
}

func (v *value) set(key string, item *value) {
	item.key = key
	if old := v.get(key); old != nil {
		*old = *item
	} else {
		v.items = append(v.items, item)
	}
}

func (v *value) remove(key string) {
	v.items = slices.DeleteFunc(v.items, func(item *value) bool { return item.key == key })
}

func settingOf(s *config.Setting, key string) *config.Setting {
	if i := slices.IndexFunc(s.Items, func(item *config.Setting) bool { return item.Key == key }); i >= 0 {
		return s.Items[i]
	}
	return nil
}

// matches reports whether the file says just this, in any order of keys.
func (v *value) matches(s *config.Setting) bool {
	switch {
	case s == nil || s.Form != v.form || s.Absent != v.absent || len(s.Items) != len(v.items):
		return false
	case v.number:
		n, err := strconv.ParseFloat(s.Text, 64)
		return err == nil && numberValue(n).text == v.text
	}
	for i, item := range v.items {
		other := s.Items[i]
		if other.Key != item.key && v.form == config.Map {
			other = settingOf(s, item.key)
		}
		if !item.matches(other) {
			return false
		}
	}
	return s.Text == v.text
}

// flow writes the value on one line.
func (v *value) flow() string {
	parts := make([]string, len(v.items))
	for i, item := range v.items {
		if parts[i] = item.flow(); v.form == config.Map {
			parts[i] = item.label() + " " + parts[i]
		}
	}
	switch {
	case v.form == config.List:
		return "[" + strings.Join(parts, ", ") + "]"
	case v.form == config.Map:
		return "{" + strings.Join(parts, ", ") + "}"
	case !v.quoted && bare.MatchString(v.text):
		return v.text
	case strings.ContainsFunc(v.text, func(c rune) bool { return !unicode.IsPrint(c) }):
		return strconv.Quote(v.text) // YAML has all of Go's escapes
	}
	return "'" + strings.ReplaceAll(v.text, "'", "''") + "'"
}

func (v *value) label() string { return textValue(v.key).flow() + ":" }

// isTable is true of a list that reads best with a line for each item.
func (v *value) isTable() bool {
	return v.form == config.List && len(v.items) > 0 && v.items[0].form == config.Map
}
