package config

import (
	"slices"
	"strings"
)

type kind int

const (
	empty kind = iota
	scalar
	list
	mapping
	// broken has been reported already.
	broken
)

// value is a YAML node with its aliases resolved. A scalar keeps the text that was typed: 007 and no are not
// a number and a boolean until a key asks for one.
type value struct {
	kind kind
	line int
	// name is the key that holds it, and path the way there from the top.
	name, path string
	text       string
	quoted     bool
	// comment is what follows an unquoted scalar on its line, from the blanks before the #.
	comment string
	// folded is true of a scalar that YAML has joined from several lines.
	folded bool
	anchor *anchor
	// items are a list's elements, or a mapping's values.
	items []*value
}

// get returns a mapping's value for a key, or nil.
func (v *value) get(name string) *value {
	if i := slices.IndexFunc(v.items, func(item *value) bool { return item.name == name }); i >= 0 {
		return v.items[i]
	}
	return nil
}

// absent reports whether a section or list was left empty.
func (v *value) absent() bool {
	return v.kind == empty || v.kind == scalar && !v.quoted && (v.text == "~" || strings.EqualFold(v.text, "null"))
}

// size counts as maxValues does.
func (v *value) size() int {
	size := 1 + len(v.text)/bytesPerValue
	for _, item := range v.items {
		size += item.size()
	}
	return size
}
