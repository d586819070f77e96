package config

import (
	"regexp"
	"strings"
	"unicode"

	"gantry/internal/textfile"
)

const typographicQuotes = "“”„‘’‚«»´"

var (
	// layout is the part of a line where a blank can only be meant as a space: indentation, and around a key.
	layout = regexp.MustCompile(`^[-\p{Zs}\t]*(\w+[\p{Zs}\t]*:[\p{Zs}\t]+)?`)
	// quotedText is a value in quotes, with what comes before it.
	quotedText = regexp.MustCompile(`(?:^|[:,\[{-])[\p{Zs}\t]*('(?:[^']|'')*'|"(?:[^"\\]|\\.)*")`)
	// typesetDash is what a word processor makes of the hyphen that starts a list's entry.
	typesetDash = regexp.MustCompile(`^[‐‑‒–—−•]\s`)
	// typesetSpaces are the spaces of manuals and web pages.
	typesetSpaces = strings.NewReplacer("\u00a0", " ", "\u2007", " ", "\u2009", " ", "\u202f", " ")
)

// tidy undoes what pasting from a web page or a manual adds, and reports what cannot be undone without guessing.
func (r *reader) tidy(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		line = strings.TrimRightFunc(strings.TrimLeftFunc(line, invisible), unicode.IsSpace)
		line = plainSpaces(line)
		content := strings.TrimLeftFunc(line, unicode.IsSpace)
		switch {
		case strings.ContainsFunc(line, func(c rune) bool { return c < ' ' && c != '\t' }):
			r.faults.add(i+1, "", textfile.NotText)
			return ""
		case strings.HasPrefix(content, "```"):
			r.faults.add(i+1, "", "this line is Markdown, copied along with the settings; remove it")
		case strings.HasPrefix(content, "#"):
			line = ""
		case strings.Contains(line[:len(line)-len(content)], "\t"):
			r.faults.add(i+1, "", "indented with a tab; YAML takes only spaces")
		case typesetDash.MatchString(content):
			r.faults.add(i+1, "", "starts with a typographic dash or a bullet; type it as -")
		}
		start := layout.FindString(line)
		lines[i] = strings.Map(plainSpace, start) + line[len(start):]
	}
	return strings.Join(lines, "\n") + "\n"
}

// plainSpaces leaves what is in quotes as it is.
func plainSpaces(line string) string {
	if typesetSpaces.Replace(line) == line {
		return line
	}
	var plain strings.Builder
	done := 0
	for _, match := range quotedText.FindAllStringSubmatchIndex(line, -1) {
		plain.WriteString(typesetSpaces.Replace(line[done:match[2]]) + line[match[2]:match[3]])
		done = match[3]
	}
	return plain.String() + typesetSpaces.Replace(line[done:])
}

func plainSpace(c rune) rune {
	if unicode.IsSpace(c) {
		return ' '
	}
	return c
}
