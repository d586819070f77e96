package pbtxt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// span is a range of bytes in a config's text.
type span struct{ from, to int }

// firstOnLine matches what follows a { whose first field is on a later line. Its groups are up to that line, and its indent.
var firstOnLine = regexp.MustCompile(`^((?:[ \t]*(?:#.*)?\n)+)([ \t]*)\w`)

// Set gives a value to the field at a path, as Outline.Line takes it, and leaves all other text as it is.
// The field may be missing, but what holds it must be there.
func Set(text, value string, path ...string) (string, error) {
	holder, fields, err := locate(text, path)
	if err != nil {
		return "", err
	}
	setting := path[len(path)-1] + ": " + value
	switch at := holder.text.from + 1; {
	case len(fields) > 0:
		last := fields[len(fields)-1].text // any before it are zeros, which it replaces
		return text[:last.from] + value + text[last.to:], nil
	case len(path) == 1:
		return Append(text, setting), nil
	case len(holder.fields) == 0 && at+1 == holder.text.to:
		return text[:at] + " " + setting + " " + text[at:], nil
	default:
		if match := firstOnLine.FindStringSubmatch(text[at:]); match != nil {
			at += strings.IndexByte(match[1], '\n') + 1
			return text[:at] + match[2] + setting + "\n" + text[at:], nil
		}
		return text[:at] + " " + setting + " " + strings.TrimLeft(text[at:], " "), nil
	}
}

// Append adds a line.
func Append(text, line string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + line + "\n"
}

// Remove takes out every mention of the field at a path, and any line which that leaves empty.
func Remove(text string, path ...string) (string, error) {
	_, fields, err := locate(text, path)
	if err != nil {
		return "", err
	}
	fields = slices.CompactFunc(fields, func(a, b *Outline) bool { return a.whole == b.whole }) // the items of one list
	for _, field := range slices.Backward(fields) {
		before, after := text[:field.whole.from], strings.TrimLeft(text[field.whole.to:], " \t")
		if bare := strings.TrimRight(before, " \t"); strings.HasSuffix(bare, "\n") && strings.HasPrefix(after, "\n") {
			before, after = bare, after[1:]
		}
		text = before + after
	}
	return text, nil
}

func locate(text string, path []string) (holder *Outline, fields []*Outline, err error) {
	_, outline, err := Parse(text)
	if err != nil {
		return nil, nil, err
	}
	holders, name := []*Outline{outline}, path[len(path)-1]
	for _, step := range path[:len(path)-1] {
		if holders = follow(holders, step); len(holders) == 0 {
			return nil, nil, fmt.Errorf("the config has no %s to hold %s", step, name)
		}
	}
	return holders[0], slices.DeleteFunc(slices.Clone(holders[0].fields), func(o *Outline) bool { return o.name != name }), nil
}
