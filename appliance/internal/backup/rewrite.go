package backup

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// anyKey finds a key at the start of a line, or the brace of a file that is one flow map.
var anyKey = regexp.MustCompile(`(?m)^[ \t]*(?:\{|["']?\w+["']?[ \t]*:)`)

// with returns the site with those settings, and its comments and layout as they were. Each edit of the text is only a
// guess, and is kept if the parser finds that it has changed nothing else.
func (s site) with(wanted map[string]string) (site, error) {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		for _, edited := range s.edits(key, strconv.Quote(wanted[key])) {
			if s.settings[key] == wanted[key] {
				break
			}
			if tried, err := parseSite(s.path, []byte(edited())); err == nil && tried.settings[key] == wanted[key] && s.becomes(tried, wanted) {
				s = tried
			}
		}
		if s.settings[key] != wanted[key] {
			return s, fmt.Errorf("cannot set %s to %s in the archive's config; restore to the paths that the old box had", key, wanted[key])
		}
	}
	return s, nil
}

// becomes reports whether every difference is a wanted one.
func (s site) becomes(next site, wanted map[string]string) bool {
	for key, value := range next.settings {
		if want, ok := wanted[key]; value != s.settings[key] && (!ok || value != want) {
			return false
		}
	}
	return len(next.settings) >= len(s.settings)
}

// edits lists the ways that the text might be changed to give the key that value.
func (s site) edits(key, value string) (edits []func() string) {
	splice := func(from, to int, text string) {
		edits = append(edits, func() string { return s.text[:from] + text + s.text[to:] })
	}
	old, present := s.settings[key]
	if !present {
		if at := anyKey.FindStringIndex(s.text); at != nil {
			found := s.text[at[0]:at[1]]
			splice(at[0], at[0], found[:len(found)-len(strings.TrimLeft(found, " \t"))]+key+": "+value+"\n")
			splice(at[1], at[1], key+": "+value+", ")
		}
		return edits
	}
	forms := []string{strconv.Quote(old), "'" + strings.ReplaceAll(old, "'", "''") + "'", old}
	for i, form := range forms {
		forms[i] = regexp.QuoteMeta(form)
	}
	written := regexp.MustCompile(`(?:` + strings.Join(forms, "|") + `)`)
	// Many cameras may name one file, and then a single edit serves them all.
	afterKey := regexp.MustCompile(`(\b` + regexp.QuoteMeta(key[strings.LastIndex(key, ".")+1:]) + `:[ \t]+)` + written.String())
	edits = append(edits, func() string { return afterKey.ReplaceAllString(s.text, "${1}"+strings.ReplaceAll(value, "$", "$$")) })
	for _, at := range written.FindAllStringIndex(s.text, -1) {
		splice(at[0], at[1], value)
	}
	return edits
}
