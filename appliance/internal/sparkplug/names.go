package sparkplug

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"gantry/appliance/internal/feed"
)

var (
	// labelInPath splits a path around its label, which comes from a model and so is the one part that may hold "/".
	labelInPath = regexp.MustCompile(`(?s)^(counts/|zones/[^/]*/by_label/)(.*)()$|^(lines/[^/]*/by_label/)(.*)(/in|/out)$`)
	likeEscape  = regexp.MustCompile(`^_x[0-9A-F]{2}`)
)

// MetricName is the name under which a tag's path is published. Different paths get different names.
func MetricName(path string) string {
	parts := labelInPath.FindStringSubmatch(path)
	if parts == nil {
		return escapeLevels(path)
	}
	// Only one of the two alternatives has matched.
	return escapeLevels(parts[1]+parts[4]) + escape(parts[2]+parts[5]) + parts[3] + parts[6]
}

func escapeLevels(path string) string {
	levels := strings.Split(path, "/")
	for i, level := range levels {
		levels[i] = escape(level)
	}
	return strings.Join(levels, "/")
}

// escape writes each byte of a character that hosts refuse in tag names as _xHH_.
func escape(name string) string {
	var out strings.Builder
	for i := 0; i < len(name); {
		c, size := utf8.DecodeRuneInString(name[i:])
		var plain bool
		switch c {
		case '_':
			plain = !likeEscape.MatchString(name[i:])
		case '-':
			plain = i > 0
		case ' ':
			plain = i > 0 && i < len(name)-1
		default:
			plain = unicode.In(c, unicode.Letter, unicode.Digit, unicode.Mark)
		}
		if plain {
			out.WriteRune(c)
		} else {
			for _, b := range []byte(name[i : i+size]) {
				fmt.Fprintf(&out, "_x%02X_", b)
			}
		}
		i += size
	}
	return out.String()
}

// caseTwins finds cameras that differ only by case, and for each camera the first two tags that do.
func caseTwins(views []feed.View) [][2]string {
	var twins [][2]string
	seen := map[string]string{}
	isTwin := func(name string) bool {
		first, found := seen[strings.ToLower(name)]
		if found {
			twins = append(twins, [2]string{first, name})
		}
		seen[strings.ToLower(name)] = name
		return found
	}
	for _, view := range views {
		if isTwin(view.Camera.Name) {
			continue
		}
		for _, tag := range view.Tags() {
			if isTwin(view.Camera.Name + "/" + tag.Path) {
				break
			}
		}
	}
	return twins
}
