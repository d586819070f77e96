package edit

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var lineEnd = regexp.MustCompile(`\r\r\n|\r\n|\r|\n`)

// text is a file, with whatever line ends it has. Offsets are in bytes.
type text string

// splice puts new text in the place of the bytes from start to end.
type splice struct {
	start, end int
	with       string
}

// apply returns false if two splices overlap.
func (t text) apply(splices []splice) (text, bool) {
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	var out strings.Builder
	done := 0
	for _, s := range splices {
		if s.start < done || s.end < s.start {
			return t, false
		}
		out.WriteString(string(t[done:s.start]) + s.with)
		done = s.end
	}
	return text(out.String()) + t[done:], true
}

func (t text) newline() string { return cmp.Or(lineEnd.FindString(string(t)), "\n") }

func (t text) lineStart(at int) int { return strings.LastIndexAny(string(t[:at]), "\r\n") + 1 }

func (t text) lineEnd(at int) int {
	if rest := strings.IndexAny(string(t[at:]), "\r\n"); rest >= 0 {
		return at + rest
	}
	return len(t)
}

// previousEnd is where the line above ends, or 0.
func (t text) previousEnd(at int) int {
	start := t.lineStart(at)
	for _, end := range []string{"\r\r\n", "\r\n", "\r", "\n"} {
		if strings.HasSuffix(string(t[:start]), end) {
			return start - len(end)
		}
	}
	return 0
}

// column counts as the reader does, which drops invisible marks at the start of a line.
func (t text) column(at int) int {
	return len([]rune(strings.TrimLeftFunc(string(t[t.lineStart(at):at]), invisible)))
}

func (t text) startsLine(at int) bool { return t.skipBlanks(t.lineStart(at)) >= at }

func (t text) endsLine(at int) bool {
	at = t.skipBlanks(at)
	return at == t.lineEnd(at) || t[at] == '#'
}

func (t text) skipBlanks(at int) int {
	end := t.lineEnd(at)
	return end - len(strings.TrimLeftFunc(string(t[at:end]), unseen))
}

// next passes over blanks, line ends and comments.
func (t text) next(at int) int {
	for {
		if at = len(t) - len(strings.TrimLeftFunc(string(t[at:]), unseen)); at == len(t) || t[at] != '#' {
			return at
		}
		at = t.lineEnd(at)
	}
}

// blockEnd is the end of the line, or of the comments below it that are indented beyond the column and so belong to it.
func (t text) blockEnd(at, column int) int {
	for end := t.lineEnd(at); ; {
		below := len(t) - len(strings.TrimLeftFunc(string(t[end:]), unseen))
		if below == len(t) || t[below] != '#' || t.column(below) <= column {
			return end
		}
		end = t.lineEnd(below)
	}
}

// headStart is the start of the line, or of the comments right above it in the same column.
func (t text) headStart(at int) int {
	for start := t.lineStart(at); ; {
		above := t.skipBlanks(t.lineStart(t.previousEnd(start)))
		if start == 0 || t[above] != '#' || t.column(above) != t.column(at) {
			return start
		}
		start = t.lineStart(above)
	}
}

func invisible(c rune) bool { return unicode.Is(unicode.Cf, c) }
func unseen(c rune) bool    { return unicode.IsSpace(c) || invisible(c) }
